package decode

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
)

// This file undoes what producers do to a single record: compression, base64, and putting several objects in it.

// A record may inflate to inflationFactor times its size. So a batch's memory stays in step with its bytes.
const inflationFactor = 200

// maxZstdWindow is what the highest levels of zstd ask for without a special option.
const maxZstdWindow = 128 << 20

// CompressionOf names the format that a record begins like, or returns "".
func CompressionOf(record []byte) string {
	switch {
	case bytes.HasPrefix(record, []byte("\x1f\x8b\x08")):
		return "gzip"
	case bytes.HasPrefix(record, []byte("\x28\xb5\x2f\xfd")):
		return "zstd"
	case len(record) > 2 && record[0] == 0x78 && bytes.IndexByte([]byte("\x01\x5e\x9c\xda"), record[1]) >= 0:
		return "zlib"
	}
	return ""
}

// Inflater decompresses records of up to MaxBytes. It keeps its readers, whose buffers are far larger than most records.
type Inflater struct {
	MaxBytes int
	input    bytes.Reader
	gzip     gzip.Reader
	zlib     io.ReadCloser
	zstd     *zstd.Decoder
}

func (f *Inflater) open(format string) (r io.Reader, err error) {
	switch {
	case format == "gzip":
		return &f.gzip, f.gzip.Reset(&f.input)
	case format == "zlib" && f.zlib == nil:
		f.zlib, err = zlib.NewReader(&f.input)
		return f.zlib, err
	case format == "zlib":
		return f.zlib, f.zlib.(zlib.Resetter).Reset(&f.input, nil)
	case f.zstd == nil: // with a concurrency of one it starts no goroutine, and needs no Close
		f.zstd, err = zstd.NewReader(&f.input, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		return f.zstd, err
	}
	return f.zstd, f.zstd.Reset(&f.input)
}

// Inflate returns the content of a record that CompressionOf knows.
func (f *Inflater) Inflate(record []byte) ([]byte, *failure.Diagnosis) {
	format, limit := CompressionOf(record), min(inflationFactor*len(record), f.MaxBytes)
	f.input.Reset(record)
	content, size := new(bytes.Buffer), int64(0)
	r, err := f.open(format)
	if err == nil {
		size, err = content.ReadFrom(io.LimitReader(r, int64(limit)+1))
	}
	switch {
	case size > int64(f.MaxBytes):
		message := fmt.Sprintf("the record is %s of more than max_record_bytes (%d)", format, f.MaxBytes)
		return nil, Diagnose(failure.SizeViolation, failure.CodeSize, message)
	case size > int64(limit):
		return nil, Diagnose(failure.ParseError, failure.CodeSize,
			fmt.Sprintf("the record is %s of more than %d times its size", format, inflationFactor))
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, DiagnoseCause("compression", "the record is "+format+" that is cut short")
	case err != nil:
		return nil, DiagnoseCause("compression", "the record begins like "+format+", but does not decompress")
	}
	return content.Bytes(), nil
}

// AppendEvent appends the JSON object that an event out of an envelope holds in base64, compressed or not.
// That is how Avro's bytes, Pub/Sub's push and Kinesis carry one. It is false for any other text.
func (f *Inflater) AppendEvent(out, text []byte) (_ []byte, ok bool) {
	if len(text) == 0 || text[0] == '{' {
		return out, false
	}
	encoding := base64.RawStdEncoding
	if bytes.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	event, err := encoding.AppendDecode(nil, bytes.TrimRight(text, "="))
	if err == nil && CompressionOf(event) != "" {
		event, _ = f.Inflate(event) // the dead letter then has the text as it came
	}
	if start := jsonscan.SkipSpace(event, 0); err != nil || start == len(event) || event[start] != '{' {
		return out, false
	}
	return append(out, event...), true
}

// eachObject visits the objects of a text that has nothing else, but for white space, commas and the
// separators of a JSON sequence. It returns their number, or 0 if the text has anything else.
func eachObject(text []byte, visit func(object []byte)) (count int) {
	text = bytes.TrimPrefix(text, []byte(jsonscan.BOM))
	for ; ; count++ {
		text = bytes.TrimLeft(text, " \t\r\n,\x1e")
		if len(text) == 0 {
			return count
		}
		end, ok := jsonscan.Skip(text, 0)
		if !ok || text[0] != '{' {
			return 0
		}
		visit(text[:end])
		text = text[end:]
	}
}

// HasSeveralObjects reports whether a text is two or more JSON objects, one after the other.
func HasSeveralObjects(text []byte) bool { return eachObject(text, func([]byte) {}) > 1 }

// AppendAsArray appends an array of the objects of a text for which HasSeveralObjects holds.
func AppendAsArray(out, text []byte) []byte {
	out = append(out, '[')
	eachObject(text, func(object []byte) { out = append(append(out, object...), ',') })
	out[len(out)-1] = ']'
	return out
}
