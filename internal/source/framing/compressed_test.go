package framing

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
)

func TestAFailedReadIsNeverTakenForDamage(t *testing.T) {
	line := []byte(`{"a":1}` + "\n")
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write(line)
	encoder, encoderErr := zstd.NewWriter(nil)
	if err := errors.Join(err, w.Close(), encoderErr); err != nil {
		t.Fatal(err)
	}
	parallel := encoder.EncodeAll(line, []byte("\x50"+zstdSkippable+"\x04\x00\x00\x00size"))
	for format, one := range map[string][]byte{"gzip": zipped.Bytes(), "zstd": encoder.EncodeAll(line, nil), "pzstd": parallel} {
		file := slices.Concat(one, one)
		for at := range len(file) {
			decoded, err := Decode(io.MultiReader(bytes.NewReader(file[:at]), iotest.ErrReader(syscall.ECONNRESET)), Auto)
			if err == nil {
				_, err = io.ReadAll(decoded)
				decoded.Close()
			}
			if !errors.Is(err, syscall.ECONNRESET) {
				t.Errorf("after %d bytes of %s the error is %v", at, format, err)
			}
		}
	}
}
