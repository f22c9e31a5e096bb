package framing

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/base/textfile"
	"github.com/sluice/sluice/internal/contract"
)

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
	// IsSpaced is set if a space follows each of the header's separators. Spaces before a cell are then no part of it.
	IsSpaced bool `json:"spaced,omitempty"`
	// End is where the rows begin.
	End int64 `json:"-"`

	// known has its names and the contract's, plainly, by which a second header shows. It is nil if files have no header.
	known map[string]bool
	// begins has the bytes that such a header can begin with.
	begins [256]bool
}

func (h *Header) String() string {
	text, _ := json.Marshal(h) // it holds only strings
	return string(text)
}

var withoutGaps = strings.NewReplacer(" ", "", "_", "", "-", "")

// IsSameName reports whether a header's name is a key but for case and gaps, as "Order ID" is order_id.
func IsSameName(key, name string) bool {
	return plainly(key) == plainly(name)
}

func plainly(name string) string { return strings.ToLower(withoutGaps.Replace(name)) }

const (
	// titleRows is how far down a header may stand, within headerBytes.
	titleRows, headerBytes = 50, 256 << 10
	separators             = ",;\t|"
)

// readRowsHeader reads the start of a decoded input. It also returns what it has read.
// An input that is live is read no further than needed.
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
	var rows []*Header
	at, most := 0, 0
	if d.Keys == nil {
		rows = firstRows(text, best.Separator[0])
		at = firstFull(rows)
	}
	for _, separator := range cmp.Or(d.Separator, best.Separator+separators) {
		own := firstRows(text, byte(separator))
		for i, h := range own {
			if score := d.score(h.Names); score > most {
				rows, at, most = own, i, score
			}
		}
	}
	if rows == nil || d.Keys != nil && !d.standsOut(rows, at) {
		return nil, &Unreadable{fmt.Sprintf("none of its first rows is plainly its one header, with keys of the contract such as %s; "+
			"if it has none, add `csv: {header: false}`, and if it has several, split it",
			strings.Join(d.Keys[:min(len(d.Keys), 3)], ", "))}
	}
	rows[at].End += best.End
	rows[at].knowNames(d.Keys)
	return rows[at], nil
}

// standsOut reports whether a row is a header, and all above it a title. Else it may be data, or begin a second file.
func (d Dialect) standsOut(rows []*Header, at int) bool {
	names, alike := rows[at].Names, 0
	isFull := d.score(names) >= min(len(names), len(d.Keys))
	for _, h := range rows[:at] {
		if len(h.Names) >= len(names) {
			alike++
		}
		if len(h.Names) > 1 && 2*d.score(h.Names) > len(h.Names) || len(h.Names) == 1 && at > 1 && d.score(h.Names) == 1 {
			return false
		}
	}
	return isFull && alike <= 1 || alike == 0 && at < len(rows)-1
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

// firstFull returns the index of the first row that is as long as most are, which a title is not.
func firstFull(rows []*Header) int {
	counts, usual := map[int]int{}, 0
	for _, h := range rows {
		if counts[len(h.Names)]++; counts[len(h.Names)] >= counts[usual] {
			usual = len(h.Names)
		}
	}
	return slices.IndexFunc(rows, func(h *Header) bool { return len(h.Names) >= usual })
}

// firstRows returns each as if it were the header.
func firstRows(text []byte, separator byte) (rows []*Header) {
	cutter := &rowCutter{separator: separator}
	for at := 0; at < len(text) && len(rows) < titleRows; {
		cutter.begin(text[at:])
		n, _ := cutter.end(text[at:])
		row := cutter.trim(text[at : at+n])
		at += n
		names := namesIn(row, separator)
		if len(names) > 0 {
			rows = append(rows, &Header{Separator: string(separator), Names: names, IsSpaced: isSpaced(row, separator), End: int64(at)})
		}
	}
	return rows
}

func isSpaced(row []byte, separator byte) bool {
	n := bytes.Count(row, []byte{separator, ' '})
	return n > 0 && n == bytes.Count(row, []byte{separator}) && !unicode.IsSpace(rune(separator))
}

func namesIn(row []byte, separator byte) []string {
	reader := csv.NewReader(bytes.NewReader(row))
	reader.Comma, reader.LazyQuotes, reader.TrimLeadingSpace = rune(separator), true, isSpaced(row, separator)
	names, _ := reader.Read() // a row that it cannot read has none
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
	}
	for len(names) > 0 && names[len(names)-1] == "" {
		names = names[:len(names)-1]
	}
	return names
}

func (h *Header) knowNames(keys []string) {
	h.known = map[string]bool{}
	for _, name := range slices.Concat(h.Names, keys) {
		for _, spelling := range []string{name, plainly(name), strings.ToUpper(name)} {
			h.begins[(spelling + h.Separator)[0]] = true
		}
		h.known[plainly(name)] = true
	}
}

var errSecondHeader = &Unreadable{"it has a second header, with other columns than the first; split it there"}

// isRow reports false for the header and all above it, for its repeats, as in files that were joined, and for empty rows.
func (h *Header) isRow(record []byte, offset int64) (bool, error) {
	hasValue := slices.ContainsFunc(record, func(b byte) bool { return b > ' ' && (b != '"' || len(h.Names) == 1) && b != h.Separator[0] })
	if offset < h.End || !hasValue {
		return false, nil
	}
	record = bytes.TrimPrefix(record, []byte(jsonscan.BOM))
	first, _, _ := bytes.Cut(record, []byte(h.Separator))
	first = bytes.Trim(first, `" `)
	if isName := len(first) > 0 && h.begins[first[0]] && h.hasName(first) || len(first) == 0 && h.known[""]; !isName {
		return true, nil
	}
	names, known := namesIn(record, h.Separator[0]), 0
	for _, name := range names {
		if name != "" && h.known[plainly(name)] {
			known++
		}
	}
	if slices.EqualFunc(names, h.Names, IsSameName) {
		return false, nil
	} else if known > 1 && 2*known > len(names) {
		return false, errSecondHeader
	}
	return true, nil
}

// hasName is asked of many rows, so it allocates nothing for ASCII.
func (h *Header) hasName(cell []byte) bool {
	var room [64]byte
	plain := room[:0]
	for _, b := range cell {
		if b >= utf8.RuneSelf {
			return h.known[plainly(string(cell))]
		} else if b != ' ' && b != '_' && b != '-' {
			plain = append(plain, byte(unicode.ToLower(rune(b))))
		}
	}
	return h.known[string(plain)]
}
