package enrich

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/base/textfile"
	"github.com/sluice/sluice/internal/contract"
)

// rows is a CSV or JSON Lines file, as JSON objects by their key.
type rows struct {
	spec  *contract.Lookup
	byKey map[string][]byte
}

func (r rows) find(key []byte) Answer { return Answer{JSON: r.byKey[string(key)]} }

func readRows(spec *contract.Lookup, data []byte) (table, error) {
	r := rows{spec, map[string][]byte{}}
	if data = textfile.Decode(data); !utf8.Valid(data) {
		return nil, mistakef(spec.Line, "%s is not UTF-8", spec.File)
	}
	if extension := strings.ToLower(filepath.Ext(spec.File)); extension == ".csv" || extension == ".tsv" {
		return r, r.readCSV(data)
	}
	return r, r.readLines(data)
}

func (r rows) flaw(line int, text string) error {
	return mistakef(r.spec.Line, "%s:%d: %s", r.spec.File, line, text)
}

func (r rows) checkColumns(columns []string) error {
	for _, name := range r.spec.Match {
		if !slices.Contains(columns, name) {
			return mistakef(r.spec.Line, "%v (`match` names the key's columns in the file)", noColumn(0, r.spec.File, name, columns))
		}
	}
	return checkColumns(r.spec, r.spec.File, columns)
}

// add spells the key as the parser does. A row that lacks a part of it matches nothing.
func (r rows) add(line int, key []string, object []byte) error {
	if slices.Contains(key, "") {
		return nil
	}
	for i, text := range key {
		switch r.spec.Key[i].Type {
		case contract.Int, contract.Long:
			n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
			if err != nil {
				return r.flaw(line, r.spec.Match[i]+" is not a whole number")
			}
			key[i] = strconv.FormatInt(n, 10)
		case contract.Boolean:
			key[i] = strings.ToLower(text)
		default:
		}
	}
	joined := strings.Join(key, Separator)
	if r.byKey[joined] != nil {
		return r.flaw(line, "an earlier row has the same "+strings.Join(r.spec.Match, " and ")+"; keep one")
	}
	r.byKey[joined] = object
	return nil
}

func newCSVReader(data []byte) *csv.Reader {
	if !bytes.ContainsRune(data, '\n') {
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	reader, _ := textfile.CSV(data)
	reader.LazyQuotes, reader.TrimLeadingSpace = reader.Comma == '\t', reader.Comma != '\t'
	return reader
}

// respell gives a header the contract's spelling of each name that it has only in another case.
func (r rows) respell(header []string) {
	wanted := slices.Clone(r.spec.Match)
	for _, f := range r.spec.Fields {
		for _, path := range f.From {
			if len(path) > 0 {
				wanted = append(wanted, path[0].Key)
			}
		}
	}
	for i := range header {
		header[i] = strings.TrimSpace(header[i])
	}
	for _, name := range wanted {
		isIt := func(has string) bool { return strings.EqualFold(has, name) && !slices.Contains(wanted, has) }
		if i := slices.IndexFunc(header, isIt); i >= 0 && !slices.Contains(header, name) {
			header[i] = name
		}
	}
}

// maxTitleRows is how many rows may stand above the header, as a title or Excel's sep= line does.
const maxTitleRows = 20

// readHeader takes the first row that names the key's columns.
func (r rows) readHeader(reader *csv.Reader) ([]string, error) {
	var widest []string
	reader.FieldsPerRecord = -1
	for range maxTitleRows + 1 {
		row, err := reader.Read()
		if err != nil {
			break
		}
		r.respell(row)
		if !slices.ContainsFunc(r.spec.Match, func(name string) bool { return !slices.Contains(row, name) }) {
			reader.FieldsPerRecord = len(row)
			return row, r.checkColumns(row)
		}
		if len(row) > len(widest) {
			widest = row
		}
	}
	if widest == nil {
		return nil, r.flaw(1, "expected a header with the names of the columns")
	}
	return nil, r.checkColumns(widest)
}

func (r rows) readCSV(data []byte) error {
	reader := newCSVReader(data)
	header, err := r.readHeader(reader)
	if err != nil {
		return err
	}
	var object []byte
	key := make([]string, len(r.spec.Match))
	for reader.ReuseRecord = true; ; {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if flaw, ok := errors.AsType[*csv.ParseError](err); ok {
			if errors.Is(err, csv.ErrFieldCount) && strings.TrimSpace(strings.Join(cells, "")) == "" {
				continue
			}
			return r.flaw(flaw.StartLine, flaw.Err.Error())
		} else if err != nil {
			return err
		}
		line, _ := reader.FieldPos(0)
		// It has swallowed rows.
		if reader.LazyQuotes && slices.ContainsFunc(cells, func(cell string) bool { return strings.Contains(cell, "\n") }) {
			return r.flaw(line, "a cell begins with a quote that its line does not close; put the cell in quotes, and double those in it")
		}
		object = append(object[:0], '{')
		for i, cell := range cells {
			if cells[i] = strings.TrimSpace(cell); cells[i] == "" {
				continue
			}
			if len(object) > 1 {
				object = append(object, ',')
			}
			object = jsonscan.AppendQuoted(append(jsonscan.AppendQuoted(object, []byte(header[i])), ':'), []byte(cells[i]))
		}
		for i, name := range r.spec.Match {
			key[i] = cells[slices.Index(header, name)]
		}
		if err := r.add(line, key, slices.Concat(object, []byte("}"))); err != nil {
			return err
		}
	}
}

func (r rows) readLines(data []byte) error {
	columns, key, number := map[string]json.RawMessage{}, make([]string, len(r.spec.Match)), 0
	for line := range bytes.Lines(data) {
		number++
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var object map[string]json.RawMessage
		if json.Unmarshal(line, &object) != nil || object == nil {
			return r.flaw(number, "expected one JSON object")
		}
		maps.Copy(columns, object)
		for i, name := range r.spec.Match {
			if key[i] = ""; json.Unmarshal(object[name], &key[i]) != nil { // a number or a boolean counts as its text
				key[i] = string(object[name])
			}
		}
		if err := r.add(number, key, line); err != nil {
			return err
		}
	}
	if len(columns) == 0 {
		return nil
	}
	return r.checkColumns(slices.Sorted(maps.Keys(columns)))
}
