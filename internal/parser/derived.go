package parser

import (
	"bytes"
	"encoding/hex"
	"hash"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/expr"
	"github.com/sluice/sluice/internal/parser/value"
	"github.com/sluice/sluice/schemas"
)

// This file fills the columns with `compute` and `hash`.

// Hasher gives the values of a field with `hash`. It is for one goroutine.
type Hasher struct {
	mac       hash.Hash
	clearType iceberg.Type
	text      []byte
}

// NewHasher fails without the field's secret.
func NewHasher(f *contract.Field) (*Hasher, error) {
	mac, err := f.NewHash()
	return &Hasher{mac: mac, clearType: schemas.TypeOf(f.Clear())}, err
}

// Append hashes a value's text: its bytes or, for a number or a time, how a row's JSON spells it. So 17 and "17" are one long.
func (h *Hasher) Append(out, values *column.Vector, row int) {
	if values.IsNull(row) {
		out.AppendNull()
		return
	}
	h.mac.Reset()
	if values.Kind == column.Bytes || values.Kind == column.Constant {
		h.mac.Write(values.Bytes(row))
	} else {
		h.text = values.AppendJSON(h.text[:0], h.clearType, row)
		h.mac.Write(bytes.Trim(h.text, `"`))
	}
	h.text = h.mac.Sum(h.text[:0])
	out.Data = hex.AppendEncode(out.Data, h.text)
	out.EndBytes()
}

// hashedColumn keeps its values in the clear beside it, row for row, for rules, lookups and later columns to read.
type hashedColumn struct {
	*Hasher
	// lack is why there is no Hasher. It fails only a run that has a value to hash.
	lack        error
	values, out *column.Vector
}

// compileHashes sets the route's visible columns.
func (r *route) compileHashes() {
	r.visible = slices.Clone(r.columns)
	for i := range r.spec.Fields {
		if f := &r.spec.Fields[i]; f.HashWith != "" {
			h := hashedColumn{values: column.For(schemas.TypeOf(f.Clear())), out: r.columns[i]}
			h.Hasher, h.lack = NewHasher(f)
			r.hashes, r.visible[i] = append(r.hashes, h), h.values
		}
	}
}

func (r *route) compileComputations() error {
	for i, f := range r.spec.EventFields() {
		if f.Compute == "" {
			continue
		}
		computation, err := expr.NewComputation(r.spec, i, r.visible)
		if err != nil {
			return err
		}
		r.top.fields[i].computation = computation
		if r.spec.Unknown != contract.Add { // which takes a key with a place for one that has a column
			computation.FindWith(r.top.finder.Root)
		} else if f.Private {
			placePaths(r.top.finder.Root, f.ComputedFrom())
		}
	}
	return nil
}

// placePaths lets a scan tell the keys beside some paths from the paths' own.
func placePaths(root *jsonscan.Place, paths []contract.Path) {
	for _, path := range paths {
		place := root
		for _, step := range path {
			place = place.Key(step.Key)
		}
	}
}

// alignHashes comes before each event, since rows are taken back, and other routes add some.
func (p *Parser) alignHashes() {
	for _, h := range p.hashes {
		if lacking := p.rows - h.values.Len(); lacking > 0 {
			h.values.AppendNulls(lacking)
		}
		h.values.Truncate(p.rows)
	}
}

func (p *Parser) appendHashes() {
	for _, h := range p.hashes {
		if h.lack != nil {
			p.aborted.Abort = fault.From(h.lack)
			h.out.AppendNull()
		} else {
			h.Append(h.out, h.values, p.rows)
		}
	}
}

// CEL's own error is left out, since it may quote a value.
var notComputed = &value.Mismatch{
	Code: failure.CodeCompute, Message: "the expression met a null, an absent key or a value that it cannot use",
}

func (p *Parser) convertComputed(f *field, data []byte, event jsonscan.Value, out *column.Vector) {
	if p.problems.any() || p.isPartial() { // an earlier column may have no value
		out.AppendNull()
		return
	}
	var ok bool
	switch f.computed, ok = f.computation.AppendJSON(f.computed[:0], data, event, p.rows); {
	case !ok:
		p.problems.add(f.computedPath, notComputed)
	case f.computed[0] == 'n' && f.Default != "":
		p.convertDefault(f, out, f.computedPath)
	case f.computed[0] == 'n':
		p.convertLack(f, out, f.computedPath, null)
	default:
		p.convertValue(f, f.computed, jsonscan.ValueAt(f.computed, 0), out, f.computedPath)
	}
}
