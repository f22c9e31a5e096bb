// Package archive keeps what comes from a source that cannot be read again (HTTP,
// Pub/Sub, a pipe), so that it can be ingested as a file is, and copies of topics.
//
// Each receiver has a folder of segments, numbered from 0 without a gap, which to
// the ledger are the positions of one source. Only an erasure changes a segment.
// In an object store it is uploaded whole. On a disk it grows as N.segment.open, under a
// lock, and is then renamed. Whoever can take the lock of one knows that its
// receiver is dead, and finishes it; so a record is safe once its frame is synced.
//
// A segment is the line "sluice-archive 1", the line of its source's name, and then
// zstd frames, each of whole records. frame.go describes the skippable frames between
// them, which let a reader get past damage. A record is these fields, where a number
// is a varint and bytes have their length before them as one:
//
//	flags, offset, payload
//	if flags&1: source time, in microseconds
//	if flags&2: key
//	if flags&4: number of headers; for each its name, 1 if it is null or else 0, and its value
//	if flags&8: the URI and the digest of an oversize record, whose payload is only its start
//	if flags&16: the Avro writer's schema, and what is damaged about the record, if anything
//	if flags&32: nothing; the record is a tombstone or was erased, and counts as skipped
//	if flags&64: nothing; an erasure has rewritten the payload, as JSON and after any repair
//	if flags&128: number of erased events in its envelope's array; for each its index, where null now stands
//
// The offset of a Pub/Sub message is its id, or a hash of that, and its source_key the subscription.
package archive

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"strings"
	"unicode"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/source/framing"
)

// FormatVersion is stamped on each segment.
const FormatVersion = 1

const (
	signature = "sluice-archive %d\n"
	// maxHeaderBytes is above the header of any source, with its copy.
	maxHeaderBytes = 4 << 10
	// unknownSource stands for a name that damage has destroyed.
	unknownSource = "archive"
)

// header returns a segment's first two lines, and a copy of them with a checksum.
func header(source string) []byte {
	lines := fmt.Appendf(nil, signature+"%s\n", FormatVersion, source)
	return append(lines, headerCopy(lines)...)
}

func headerCopy(lines []byte) []byte {
	checksum := binary.LittleEndian.AppendUint32(nil, crc32.ChecksumIEEE(lines))
	return appendSkippable(nil, headerMagic, append(checksum, lines...))
}

// parseHeader returns the source that a segment's first bytes name, and where its frames begin.
func parseHeader(head []byte) (source string, size int, err error) {
	lines, size := headerLines(head)
	first, rest, _ := strings.Cut(string(lines), "\n")
	var version int
	if _, err := fmt.Sscanf(first+"\n", signature, &version); err == nil && version > FormatVersion {
		why := fmt.Sprintf("it has archive format version %d, and this sluice reads up to %d; upgrade sluice", version, FormatVersion)
		return "", 0, &framing.Unreadable{Why: why}
	}
	source = strings.TrimSuffix(rest, "\n")
	if source == "" || strings.ContainsFunc(source, unicode.IsControl) {
		source = unknownSource
	}
	return source, size, nil
}

// headerLines trusts a sound copy over the lines themselves. Older segments have no copy.
func headerLines(head []byte) (lines []byte, size int) {
	if at := bytes.Index(head, []byte(headerMagic)); at > 0 {
		const overhead = skippableBytes + crc32.Size
		if end := 2*at + overhead; end <= len(head) && bytes.Equal(head[at:end], headerCopy(head[at+overhead:end])) {
			return head[at+overhead : end], end
		}
	}
	if at := bytes.Index(head, []byte(frameMark)); at > 0 &&
		!bytes.ContainsAny(head[:at], "\x18") && bytes.Count(head[:at], []byte("\n")) < 2 {
		return head[:at], at // damage has taken a line's end
	}
	for line := range bytes.Lines(head) {
		isSecond := size > 0
		size += len(line)
		if isSecond && line[len(line)-1] == '\n' {
			lines = head[:size]
			if damaged := headerCopy(lines); resembles(head[size:min(len(head), size+len(damaged))], damaged) {
				size += len(damaged)
			}
			return lines, size
		}
	}
	return head, 0
}

// scan reads a segment. It hands visit one record at a time, in a batch that is good until it returns,
// and skip each stretch that is damaged. An error of the storage is never taken for damage.
func scan(file io.Reader, visit func(source string, one *batch.Records) error, skip func(piece)) error {
	frames := newFrameReader(file)
	defer frames.close()
	source, err := frames.readHeader()
	if err != nil {
		return err
	}
	var records recordReader
	var one batch.Records
	for p, more := frames.next(); more; p, more = frames.next() {
		for records.rest = p.records; records.next(&one); one.Next() {
			if err := visit(source, &one); err != nil {
				return err
			}
		}
		if p.records == nil || records.isBroken {
			records.isBroken = false
			skip(p)
		}
	}
	return frames.err
}

// each visits the sound records of the segment or copy at a URI. If it has passed over damage, it then returns a *Damage.
func each(storage lake.Storage, uri string, visit func(source string, one *batch.Records) error) error {
	return eachOrSkip(storage, uri, visit, func([]byte) {})
}

// eachOrSkip is each, and also hands skip the damaged bytes, in their turn.
func eachOrSkip(storage lake.Storage, uri string, visit func(source string, one *batch.Records) error, skip func([]byte)) error {
	file, err := storage.Open(uri)
	if err != nil {
		return err
	}
	defer file.Close()
	var damage Damage
	err = scan(file, func(source string, one *batch.Records) error {
		damage.noteSound(one)
		return visit(source, one)
	}, func(p piece) {
		damage.noteDamaged(p)
		skip(p.stored)
	})
	isEmptied := damage.sound == 0 && strings.HasSuffix(uri, segmentSuffix) // only a copy is ever written empty
	if err == nil && (damage.stretches > 0 || isEmptied) {
		return &damage
	}
	return err
}
