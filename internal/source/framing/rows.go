package framing

import (
	"bytes"
	"iter"

	"github.com/sluice/sluice/internal/batch"
)

// Rows is the framing of CSV. A contract's format chooses it, not a flag.
const Rows Framing = "csv"

// rowCutter ends a row at a line end outside quotes. A quote opens only at the start of a cell.
type rowCutter struct {
	separator byte
	isSpaced  bool
	isQuoted  bool
	// last is the latest byte outside quotes, or the quote that closed them.
	last       byte
	mayBeTwice bool
}

func (h *Header) newCutter() *rowCutter {
	return &rowCutter{separator: h.Separator[0], isSpaced: h.IsSpaced}
}

func (c *rowCutter) begin(data []byte) (int, bool) {
	*c = rowCutter{separator: c.separator, isSpaced: c.isSpaced, last: c.separator}
	return 0, len(data) > 0
}

func (c *rowCutter) end(data []byte) (int, bool) {
	if i := bytes.IndexByte(data[:min(len(data), 1024)], '\n'); i >= 0 && !c.isQuoted &&
		bytes.IndexByte(data[:i], '"') < 0 && bytes.IndexByte(data[:max(i-1, 0)], '\r') < 0 {
		return i + 1, true
	}
	for i, b := range data {
		switch {
		case c.isQuoted:
			c.isQuoted, c.mayBeTwice = b != '"', b == '"'
			continue
		case b == ' ' && c.isSpaced && c.last == c.separator:
			continue
		case b == '"' && (c.mayBeTwice || c.last == c.separator):
			c.isQuoted = true
		case b == '\n' || b == '\r': // the \n after an \r is an empty row
			return i + 1, true
		}
		c.last, c.mayBeTwice = b, false
	}
	return len(data), false
}

func (*rowCutter) trim(record []byte) []byte { return lineCutter{}.trim(record) }

// CutRows returns the rows of a whole text, and the header that they carry.
func CutRows(text []byte, d Dialect) (rows iter.Seq[[]byte], header string, err error) {
	h, err := d.headerOf(text[:min(len(text), headerBytes)])
	if err != nil {
		return nil, "", err
	}
	each := func(yield func([]byte) bool) error {
		cutter := h.newCutter()
		for at, n := h.End, 0; at < int64(len(text)); at += int64(n) {
			cutter.begin(text[at:])
			n, _ = cutter.end(text[at:])
			row := cutter.trim(text[at:][:n])
			if isRow, err := h.isRow(row, at); err != nil || isRow && !yield(row) {
				return err
			}
		}
		return nil
	}
	if err := each(func([]byte) bool { return true }); err != nil {
		return nil, "", err
	}
	return func(yield func([]byte) bool) { _ = each(yield) }, h.String(), nil
}

// describe gives some records of a batch what they need to be decoded.
func describe(b *batch.Records, items []batch.Record, schema string) {
	var shared int32
	for i := range items {
		switch {
		case items[i].Detail != 0: // it is oversize
			b.Details[items[i].Detail-1].WriterSchema = schema
			continue
		case shared == 0:
			b.Details = append(b.Details, batch.Detail{})
			shared = int32(len(b.Details))
			b.Details[shared-1].WriterSchema = schema
		}
		items[i].Detail = shared
	}
}
