package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/cespare/xxhash/v2"
)

// Pages have zstd's checksums, but Parquet has none for the footer. There a changed bit could make a
// column read as all null, and a replay would then write that down. So the footer has one of its own.

const (
	sealKey    = "sluice.footer.xxh64"
	sealDigits = 16
	// afterSeal is what follows the digits: the end of their pair, and created_by. A program
	// that carries the pair over into a file of its own does not write this.
	afterSeal = "\x00\x18" + string(rune(len(createdBy))) + createdBy
)

// seal writes the footer's fields 5 and 6, with room for the digits.
func (t *thrift) seal() {
	t.list(5, thriftStruct, 1, func(int) {
		t.structure(func() {
			t.binary(1, sealKey)
			t.binary(2, string(make([]byte, sealDigits)))
		})
	})
	t.binary(6, createdBy)
}

// sealOf returns the place of a footer's digits and what they should be, or nil if it has none.
func sealOf(footer []byte) (place, digits []byte) {
	end := bytes.LastIndex(footer, []byte(afterSeal))
	start := end - sealDigits
	if start < 2 || !bytes.HasSuffix(footer[:start-2], []byte(sealKey)) {
		return nil, nil
	}
	return footer[start:end], fmt.Appendf(nil, "%016x", xxhash.Sum64(footer[:start])^xxhash.Sum64(footer[end:]))
}

var (
	errNoFooter      = errors.New("it is not Parquet, or is cut short")
	errDamagedFooter = errors.New("its footer is damaged")
)

func readFooter(in io.ReaderAt, size int64) ([]byte, error) {
	var tail [4 + len(magic)]byte
	end := size - int64(len(tail))
	if end < int64(len(magic)) {
		return nil, errNoFooter
	}
	if n, err := in.ReadAt(tail[:], end); n < len(tail) {
		return nil, err
	}
	length := int64(binary.LittleEndian.Uint32(tail[:]))
	if string(tail[4:]) != magic || length == 0 || length > end-int64(len(magic)) {
		return nil, errNoFooter
	}
	footer := make([]byte, length)
	if n, err := in.ReadAt(footer, end-length); n < len(footer) {
		return nil, err
	}
	return footer, nil
}

// parseFooter also reports whether this package wrote it.
func parseFooter(footer []byte) (meta *metadata.FileMetaData, isOwn bool, err error) {
	place, digits := sealOf(footer)
	if !bytes.Equal(place, digits) {
		return nil, false, errDamagedFooter
	}
	defer func() {
		if failure := recover(); failure != nil { // arrow-go trusts the schema
			err = fmt.Errorf("%w: %v", errDamagedFooter, failure)
		}
	}()
	if meta, err = metadata.NewFileMetaData(footer, nil); err != nil {
		return nil, false, fmt.Errorf("%w: %w", errDamagedFooter, err)
	}
	return meta, place != nil, nil
}
