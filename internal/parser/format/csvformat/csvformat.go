// Package csvformat is the format `csv`. A row is an object of strings under its header's names.
package csvformat

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/source/framing"
)

// Framing returns that of CSV files.
func Framing(chosen framing.Framing) (framing.Framing, error) {
	if chosen != framing.Auto && chosen != "" {
		return chosen, fault.Usagef("CSV is cut into rows; --framing %s does not apply", chosen)
	}
	return framing.Rows, nil
}

// New returns a contract's decoder.
func New(c *contract.Contract, _ decode.Options) (decode.Decoder, error) {
	return &decoder{
		dialect: framing.DialectOf(c), null: cmp.Or(c.CSV, &contract.CSV{}).Null, buffer: bufio.NewReader(nil), typesByKey: typesOf(c),
	}, nil
}

type decoder struct {
	dialect framing.Dialect
	null    string
	// header is that of the last row, which the next most likely shares. keys has the start of each column's member.
	header    *string
	separator byte
	isSpaced  bool
	keys      [][]byte
	// types has that of each column's field, and typesByKey those of all keys that fields agree on.
	types      []contract.Type
	typesByKey map[string]contract.Type
	// wellQuoted matches a row whose quoted cells are all closed.
	wellQuoted *regexp.Regexp
	cells      [][]byte
	buffer     *bufio.Reader
}

func (*decoder) NeedsDecoding([]byte) bool { return true }
func (*decoder) IsEncoded([]byte) bool     { return true }

// use takes a file's header. A row of a topic has none, and goes by the contract alone.
func (d *decoder) use(text string) {
	header := framing.Header{Separator: cmp.Or(d.dialect.Separator, ","), Names: d.dialect.Names}
	_ = json.Unmarshal([]byte(text), &header) // it is empty, or framing has written it
	if d.separator != header.Separator[0] || d.isSpaced != header.IsSpaced {
		d.wellQuoted = wellQuoted(header)
	}
	d.header, d.separator, d.isSpaced, d.keys, d.types = &text, header.Separator[0], header.IsSpaced, nil, nil
	for i, name := range header.Names {
		isIt := func(key string) bool { return framing.IsSameName(key, name) && !slices.Contains(header.Names, key) }
		if at := slices.IndexFunc(d.dialect.Keys, isIt); at >= 0 && !slices.Contains(d.dialect.Keys, name) {
			name = d.dialect.Keys[at]
		}
		d.types = append(d.types, d.typesByKey[name])
		d.keys = append(d.keys, append(jsonscan.AppendQuoted(nil, []byte(cmp.Or(name, fmt.Sprint("column_", i+1)))), ':'))
	}
}

func wellQuoted(h framing.Header) *regexp.Regexp {
	spaces, notSpace := "", ""
	if h.IsSpaced {
		spaces, notSpace = " *", " "
	}
	return regexp.MustCompile(fmt.Sprintf(`^(%[2]s("([^"]|"")*"|[^"%[3]s\x%02[1]x][^\x%02[1]x]*|)(\x%02[1]x|$))*$`, h.Separator[0], spaces, notSpace))
}

func syntax(message string) *failure.Diagnosis { return decode.DiagnoseCause(message, message) }

func (d *decoder) AppendJSON(_ context.Context, out, record []byte, _ string, meta *failure.Meta) ([]byte, *failure.Diagnosis, error) {
	if d.header == nil || *d.header != meta.WriterSchema {
		d.use(meta.WriterSchema)
	}
	if d.keys == nil {
		return out, syntax("the row has no header; list the columns' names, as in `csv: {header: [id, name]}`"), nil
	}
	if !utf8.Valid(record) {
		return out, decode.NotUTF8, nil
	} else if problem := d.split(record); problem != nil {
		return out, problem, nil
	}
	hasValue := func(cell []byte) bool { return len(cell) > 0 }
	if len(d.cells) < len(d.keys) {
		return out, syntax("the row has fewer cells than the header"), nil
	} else if slices.ContainsFunc(d.cells[len(d.keys):], hasValue) {
		return out, syntax("the row has more cells than the header; a value with the separator in it needs quotes"), nil
	}
	out = append(out, '{')
	for i, key := range d.keys {
		switch cell := d.cells[i]; {
		case len(cell) == 0:
		case string(cell) == d.null:
			out = append(append(jsonscan.AppendComma(out), key...), "null"...)
		default:
			out = appendCell(append(jsonscan.AppendComma(out), key...), cell, d.types[i])
		}
	}
	return append(out, '}'), nil, nil
}

// split leaves only rows with quotes to encoding/csv, which allocates for each.
func (d *decoder) split(row []byte) *failure.Diagnosis {
	d.cells = d.cells[:0]
	isQuoted := false
	for rest := bytes.TrimRight(row, "\r\n"); !isQuoted; {
		if d.isSpaced {
			rest = bytes.TrimLeft(rest, " ")
		}
		isQuoted = len(rest) > 0 && rest[0] == '"'
		end := bytes.IndexByte(rest, d.separator)
		if end < 0 {
			d.cells = append(d.cells, rest)
			break
		}
		d.cells, rest = append(d.cells, rest[:end]), rest[end+1:]
	}
	if !isQuoted {
		return nil
	}
	d.buffer.Reset(bytes.NewReader(row))
	reader := csv.NewReader(d.buffer)
	reader.Comma, reader.TrimLeadingSpace, d.cells = rune(d.separator), d.isSpaced, d.cells[:0]
	cells, err := reader.Read()
	if errors.Is(err, csv.ErrBareQuote) && d.wellQuoted.Match(bytes.TrimRight(row, "\r\n")) { // as in 5" disk, which is plain to read
		lazy := csv.NewReader(bytes.NewReader(row))
		lazy.Comma, lazy.TrimLeadingSpace, lazy.LazyQuotes = reader.Comma, d.isSpaced, true
		cells, err = lazy.Read()
	}
	if err != nil {
		return syntax("a quote is not closed, or is followed by more than the separator; within quotes, write a quote twice")
	}
	for _, cell := range cells {
		d.cells = append(d.cells, []byte(cell))
	}
	return nil
}
