package archive

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
)

const (
	hasTime = 1 << iota
	hasKey
	hasHeaders
	isOversize
	isDatum
	isSkipped
	isJSON
	hasErased
)

func appendBytes[Text string | []byte](out []byte, text Text) []byte {
	return append(binary.AppendVarint(out, int64(len(text))), text...)
}

func flagIf(condition bool, flag int64) int64 {
	if condition {
		return flag
	}
	return 0
}

func appendRecord(out, payload []byte, offset int64, d *batch.Detail) []byte {
	if d == nil {
		return appendBytes(binary.AppendVarint(append(out, 0), offset), payload)
	}
	if d.Oversize != nil {
		payload = d.Oversize.Preview
	}
	flags := flagIf(!d.SourceTime.IsZero(), hasTime) | flagIf(d.HasKey,
		hasKey) | flagIf(len(d.Headers) > 0, hasHeaders) | flagIf(d.Oversize != nil, isOversize) |
		flagIf(d.WriterSchema != "", isDatum) | flagIf(d.Skip, isSkipped) | flagIf(d.IsJSON, isJSON) | flagIf(len(d.Past) > 0, hasErased)
	out = appendBytes(binary.AppendVarint(binary.AppendVarint(out, flags), offset), payload)
	if flags&hasTime != 0 {
		out = binary.AppendVarint(out, d.SourceTime.UnixMicro())
	}
	if flags&hasKey != 0 {
		out = appendBytes(out, d.Key)
	}
	if flags&hasHeaders != 0 {
		out = binary.AppendVarint(out, int64(len(d.Headers)))
		for _, h := range d.Headers {
			out = appendBytes(binary.AppendVarint(appendBytes(out, h.Key), flagIf(h.IsNull, 1)), h.Value)
		}
	}
	if flags&isOversize != 0 {
		out = appendBytes(appendBytes(out, d.Oversize.Ref), d.Oversize.Digest[:])
	}
	if flags&isDatum != 0 {
		out = appendBytes(appendBytes(out, d.WriterSchema), d.Damage)
	}
	if flags&hasErased != 0 { // which is the only past that a record is stored with
		out = binary.AppendVarint(out, int64(len(d.Past)))
		for _, erased := range d.Past {
			out = binary.AppendVarint(out, int64(erased.EventIndex))
		}
	}
	return out
}

func appendRecords(out []byte, b *batch.Records) []byte {
	for _, r := range b.Items {
		var detail *batch.Detail
		if r.Detail != 0 {
			detail = &b.Details[r.Detail-1]
		}
		out = appendRecord(out, b.Payload(r), r.Offset, detail)
	}
	return out
}

// recordReader decodes the records of one frame after the other.
type recordReader struct {
	rest []byte
	// isBroken is set once the rest turns out to be no record.
	isBroken bool
	// schema is the last record's, which the next most likely shares.
	schema string
}

func (r *recordReader) number() int64 {
	n, size := binary.Varint(r.rest)
	if size <= 0 {
		r.isBroken = true
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// bytes returns a part of the frame.
func (r *recordReader) bytes() []byte {
	size := r.number()
	if size < 0 || size > int64(len(r.rest)) {
		r.isBroken = true
		return nil
	}
	text := r.rest[:size]
	r.rest = r.rest[size:]
	return text
}

func (r *recordReader) copied() []byte { return append([]byte(nil), r.bytes()...) }

// next adds a record to a batch. It reports false at the end of the frame.
func (r *recordReader) next(b *batch.Records) bool {
	if len(r.rest) == 0 {
		return false
	}
	flags := r.number()
	offset := r.number()
	payload := r.bytes()
	var detail *batch.Detail
	if flags != 0 {
		detail = r.detail(flags)
	}
	if r.isBroken {
		return false
	}
	if flags&isOversize != 0 {
		detail.Oversize.Preview, payload = slices.Clone(payload), nil
	}
	b.Add(payload, batch.Origin{}, offset, detail)
	return true
}

func (r *recordReader) detail(flags int64) *batch.Detail {
	d := &batch.Detail{Skip: flags&isSkipped != 0, IsJSON: flags&isJSON != 0}
	if flags&hasTime != 0 {
		d.SourceTime = time.UnixMicro(r.number()).UTC()
	}
	if d.HasKey = flags&hasKey != 0; d.HasKey {
		d.Key = r.copied()
	}
	if flags&hasHeaders != 0 {
		for n := r.number(); n > 0 && !r.isBroken; n-- {
			d.Headers = append(d.Headers, failure.Header{Key: string(r.bytes()), IsNull: r.number() == 1, Value: r.copied()})
		}
	}
	if flags&isOversize != 0 {
		d.Oversize = &batch.Oversize{Ref: string(r.bytes())}
		copy(d.Oversize.Digest[:], r.bytes())
	}
	if flags&isDatum != 0 {
		if schema := r.bytes(); string(schema) != r.schema {
			r.schema = string(schema)
		}
		d.WriterSchema, d.Damage = r.schema, string(r.bytes())
	}
	if flags&hasErased != 0 {
		for n := r.number(); n > 0 && !r.isBroken; n-- {
			d.Past = append(d.Past, batch.ErasedEvent(int(r.number())))
		}
	}
	return d
}
