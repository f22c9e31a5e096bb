package framing

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/base/textfile"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
)

// Rows is the framing of CSV. A contract's format chooses it, not a flag.
const Rows Framing = "csv"

// Dialect is what a contract says of its CSV.
type Dialect struct {
	// Separator is empty if each file is to tell. Names is set if files have no header.
	Separator string
	Names     []string
	// Keys are those that the contract reads, by which a header is told from a title.
	Keys []string
}

// DialectOf returns a contract's.
func DialectOf(c *contract.Contract) (d Dialect) {
	for _, f := range c.AllFields() {
		for _, path := range f.From {
			if len(path) > 0 && !slices.Contains(d.Keys, path[0].Key) {
				d.Keys = append(d.Keys, path[0].Key)
			}
		}
	}
	if c.CSV != nil {
		d.Separator, d.Names = c.CSV.Separator, c.CSV.Header
	}
	return d
}

// Header says how to read the rows of one file. Each row carries its JSON, so that a dead letter needs no file.
type Header struct {
	Separator string   `json:"separator"`
	Names     []string `json:"names"`
	// End is where the rows begin, and Row is the header's own text.
	End int64  `json:"-"`
	Row string `json:"-"`
}

func (h *Header) String() string {
	text, _ := json.Marshal(h) // it holds only strings
	return string(text)
}

var withoutGaps = strings.NewReplacer(" ", "", "_", "", "-", "")

// IsSameName reports whether a header's name is a key but for case and gaps, as "Order ID" is order_id.
func IsSameName(key, name string) bool {
	return strings.EqualFold(withoutGaps.Replace(key), withoutGaps.Replace(name))
}

const (
	// titleRows is how far down a header may stand, within headerBytes.
	titleRows, headerBytes = 50, 256 << 10
	separators             = ",;\t|"
)

// readRowsHeader reads the start of a decoded input. It also returns what it has read. An input that is live is read no further than needed.
func readRowsHeader(input io.Reader, d Dialect, isLive bool) (header *Header, read []byte, err error) {
	for room := make([]byte, 16<<10); len(read) < headerBytes && err == nil; {
		var n int
		n, err = input.Read(room)
		if read = append(read, room[:n]...); isLive && bytes.Count(read, []byte("\n")) > 1 {
			if header, lack := d.headerOf(read); lack == nil {
				return header, read, nil
			}
		}
	}
	if err != nil && err != io.EOF { //nolint:errorlint // only a reader's own end is no failure
		return nil, nil, err
	}
	header, err = d.headerOf(read)
	return header, read, err
}

// headerOf takes the row and the separator that give the most of the contract's keys.
func (d Dialect) headerOf(start []byte) (*Header, error) {
	if kind := byMagic(start); kind != "" {
		return nil, &Unreadable{"it is " + kind + ", not CSV; save it as that"}
	}
	text := bytes.TrimPrefix(start, []byte(jsonscan.BOM))
	usual, _ := textfile.CSV(text)
	best := &Header{Separator: cmp.Or(d.Separator, string(usual.Comma)), Names: d.Names, End: int64(len(start) - len(text))}
	if d.Names != nil || len(bytes.TrimSpace(text)) == 0 {
		return best, nil
	}
	var found *Header
	if d.Keys == nil {
		found = firstFull(firstRows(text, best.Separator[0]))
	}
	most := 0
	for _, separator := range cmp.Or(d.Separator, best.Separator+separators) {
		for _, h := range firstRows(text, byte(separator)) {
			if score := d.score(h.Names); score > most {
				found, most = h, score
			}
		}
	}
	if found == nil {
		return nil, &Unreadable{fmt.Sprintf("none of its first rows is a header with a key of the contract, such as %s; "+
			"if it has no header, add `csv: {header: false}`", strings.Join(d.Keys[:min(len(d.Keys), 3)], ", "))}
	}
	found.End += best.End
	return found, nil
}

// score counts the contract's keys in a row.
func (d Dialect) score(names []string) (n int) {
	for _, key := range d.Keys {
		if slices.ContainsFunc(names, func(name string) bool { return IsSameName(key, name) }) {
			n++
		}
	}
	return n
}

// firstFull returns the first row that is as long as most are, which a title is not. It is nil if there is none.
func firstFull(rows []*Header) *Header {
	counts, usual := map[int]int{}, 0
	for _, h := range rows {
		if counts[len(h.Names)]++; counts[len(h.Names)] >= counts[usual] {
			usual = len(h.Names)
		}
	}
	if i := slices.IndexFunc(rows, func(h *Header) bool { return len(h.Names) >= usual }); i >= 0 {
		return rows[i]
	}
	return nil
}

// firstRows returns each as if it were the header.
func firstRows(text []byte, separator byte) (rows []*Header) {
	cutter := &rowCutter{separator: separator}
	for at := 0; at < len(text) && len(rows) < titleRows; {
		cutter.begin(text[at:])
		n, _ := cutter.end(text[at:])
		row := cutter.trim(text[at : at+n])
		at += n
		reader := csv.NewReader(bytes.NewReader(row))
		reader.Comma, reader.LazyQuotes = rune(separator), true
		names, _ := reader.Read() // a row that it cannot read has none
		for i := range names {
			names[i] = strings.TrimSpace(names[i])
		}
		for len(names) > 0 && names[len(names)-1] == "" {
			names = names[:len(names)-1]
		}
		if len(names) > 0 {
			rows = append(rows, &Header{Separator: string(separator), Names: names, End: int64(at), Row: string(row)})
		}
	}
	return rows
}

// rowCutter ends a row at a line end outside quotes. A quote opens only at the start of a cell.
type rowCutter struct {
	separator byte
	isQuoted  bool
	// last is the latest byte outside quotes, or the quote that closed them.
	last       byte
	mayBeTwice bool
}

func (c *rowCutter) begin(data []byte) (int, bool) {
	*c = rowCutter{separator: c.separator, last: c.separator}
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

// isRow reports false for the header and all above it, for its repeats, as in files that were joined, and for empty rows.
func (h *Header) isRow(record []byte, offset int64) bool {
	isEmpty := !slices.ContainsFunc(record, func(b byte) bool { return b > ' ' && b != '"' && b != h.Separator[0] })
	return offset >= h.End && !isEmpty && (h.Row == "" || string(bytes.TrimPrefix(record, []byte(jsonscan.BOM))) != h.Row)
}

// CutRows returns the rows of a whole text, and the header that they carry.
func CutRows(text []byte, d Dialect) (rows iter.Seq[[]byte], header string, err error) {
	h, err := d.headerOf(text[:min(len(text), headerBytes)])
	if err != nil {
		return nil, "", err
	}
	return func(yield func([]byte) bool) {
		cutter := &rowCutter{separator: h.Separator[0]}
		for at, n := h.End, 0; at < int64(len(text)); at += int64(n) {
			cutter.begin(text[at:])
			n, _ = cutter.end(text[at:])
			if row := cutter.trim(text[at:][:n]); h.isRow(row, at) && !yield(row) {
				return
			}
		}
	}, h.String(), nil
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
