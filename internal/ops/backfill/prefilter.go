package backfill

import (
	"bytes"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/value"
	"github.com/sluice/sluice/schemas"
)

// prefilter guesses from its text, without parsing it, that a record is out of the range. That halves the time of a short backfill.
// A wrong guess leaves a row without its event, and then all records are parsed. It is for one goroutine.
type prefilter struct {
	key     []byte
	convert value.Converter
	times   *column.Vector
	rows    *rows
}

// prefiltersOf returns one for each key that has given the range's column, or nil if that has come from anywhere else.
func (p *pairing) prefiltersOf() (all []prefilter) {
	known := map[string]bool{}
	for _, reading := range p.identity.Readings {
		for _, r := range p.tables {
			own := reading.Contract.ForTable(r.Name)
			if own == nil {
				continue
			} else if r.time < 0 || own.Format != contract.JSONFormat {
				return nil
			}
			at := contract.IndexOf(own.Fields, r.fields[r.time].Name)
			if at < 0 || len(own.Fields[at].From) != 1 || len(own.Fields[at].From[0]) == 0 {
				return nil
			}
			f := &own.Fields[at]
			if convert, err := value.For(f); err == nil && !known[f.YAML()] {
				known[f.YAML()] = true
				all = append(all, prefilter{[]byte(f.From[0][len(f.From[0])-1].Key + `":`), convert, column.For(schemas.TypeOf(f)), r})
			}
		}
	}
	return all
}

// rulesOut reports whether the key is in a text, and each time with a time outside the range.
func (g *prefilter) rulesOut(text []byte) (isOut bool) {
	for {
		_, rest, hasKey := bytes.Cut(text, g.key)
		if !hasKey {
			return isOut
		}
		text = bytes.TrimLeft(rest, " ")
		kind, end := jsonscan.Number, 0
		if rest, isString := bytes.CutPrefix(text, []byte(`"`)); isString {
			kind, text, end = jsonscan.String, rest, bytes.IndexByte(rest, '"')
		} else {
			for end < len(text) && text[end]-'0' < 10 {
				end++
			}
		}
		g.times.Truncate(0)
		if end <= 0 || g.convert(g.times, kind, text[:end]) != nil || g.rows.holds(g.times, 0) {
			return false
		}
		isOut = true
	}
}
