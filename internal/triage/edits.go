package triage

import (
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/column"
	"github.com/sluice/sluice/internal/schemas/contract"
	"github.com/sluice/sluice/internal/schemas/failure"
	"github.com/sluice/sluice/internal/value"
)

// Edit is a line of the contract as it should be.
type Edit struct {
	// Line is that of the field whose YAML this replaces. It is 0 for a key of the contract itself.
	Line int    `json:"line"`
	YAML string `json:"yaml"`
}

// edit changes the field at a trail or, with none, the contract itself as yaml says.
type edit struct {
	trail []int
	field func(*contract.Field)

	root func(*contract.Contract)
	yaml string
}

func (e *edit) applyTo(c *contract.Contract) *contract.Contract {
	edited := *c
	if e.root != nil {
		e.root(&edited)
		return &edited
	}
	edited.Fields = slices.Clone(c.Fields)
	f := &edited.Fields[e.trail[0]]
	for _, i := range e.trail[1:] {
		if f.Of != nil {
			f.Of = new(*f.Of)
			f = f.Of
		} else {
			f.Fields = slices.Clone(f.Fields)
			f = &f.Fields[i]
		}
	}
	e.field(f)
	return &edited
}

func spellEdits(p *plan) (edits []Edit) {
	for _, s := range p.steps {
		if s.edit == nil {
			continue
		}
		e := Edit{YAML: s.edit.yaml}
		if s.edit.root == nil {
			f := &p.contract.Fields[s.edit.trail[0]]
			for _, i := range s.edit.trail[1:] {
				f = &innerFields(f)[i]
			}
			e = Edit{Line: f.Line, YAML: f.YAML()}
		}
		if !slices.Contains(edits, e) {
			edits = append(edits, e)
		}
	}
	return edits
}

// mostMebibytes is the highest max_record_bytes that a contract may have.
const mostMebibytes = 512

// editSteps are for data that may be right as it is. Each is a change that Iceberg can make to a table.
func editSteps(f *flaw) []step {
	ofField := func(cause string, change func(*contract.Field)) []step {
		return []step{{kind: contractEdit, cause: f.name() + cause, edit: &edit{trail: f.site.trail, field: change}}}
	}
	ofContract := func(cause, yaml string, change func(*contract.Contract)) []step {
		return []step{{kind: contractEdit, cause: cause, edit: &edit{root: change, yaml: yaml}}}
	}
	field := f.site.field
	switch {
	case f.errorType == failure.SizeViolation:
		largest := slices.MaxFunc(f.occurrences, func(a, b occurrence) int { return len(a.Text) - len(b.Text) })
		mebibytes := min(1<<bits.Len(uint(max(len(largest.Text), f.contract.MaxRecordBytes)>>20)), mostMebibytes)
		return ofContract("records may be that large", fmt.Sprintf("max_record_bytes: %dMiB", mebibytes), func(c *contract.Contract) { c.MaxRecordBytes = mebibytes << 20 })
	case f.errorType == failure.SchemaViolation && f.Code == failure.CodeUnknownField:
		return ofContract("events may have keys that no field reads", "unknown: keep", func(c *contract.Contract) { c.Unknown = contract.Keep })
	case field == nil:
	case (f.Code == failure.CodeMissing || f.Code == failure.CodeNull) && slices.ContainsFunc(f.occurrences, f.isMostlyThere):
		if f.strays() != nil { // the value is there, and would land as null
			return nil
		}
		return ofField(" may have no value", func(f *contract.Field) { f.Optional = true })
	case f.Code == failure.CodePrecision && field.Type == contract.Decimal:
		return ofField(" may be rounded (half_even, or half_up)", func(f *contract.Field) { f.Round = "half_even" })
	case f.Code == failure.CodeRange && field.Type == contract.Int:
		return ofField(" needs a wider type", func(f *contract.Field) { f.Type = contract.Long })
	case f.Code == failure.CodeRange && field.Type == contract.Decimal && field.Precision < 38:
		wider := func(precision int) []step {
			return ofField(" needs a wider type", func(f *contract.Field) { f.Precision = max(f.Precision, precision) })
		}
		return append(wider(column.MaxIntDigits), wider(38)...)
	case f.Message == value.NoOffset.Message:
		return ofField(" needs a zone (that of the producer's clock, which may not be UTC)", func(f *contract.Field) { f.Zone = "UTC" })
	case f.isOf(contract.Timestamp) && field.Layout == "" && slices.ContainsFunc(f.texts(), isDate):
		return ofField(" may be a date alone, for its midnight", func(f *contract.Field) { f.Layout = "%Y-%m-%d" })
	}
	return nil
}

func isDate(text string) bool {
	_, err := time.Parse(time.DateOnly, text)
	return err == nil
}

// isMostlyThere tells an event that lacks a value from one of another kind, which no `optional` should let in.
func (f *flaw) isMostlyThere(o occurrence) bool {
	if f.site.field.Meta != "" || f.site.field.From == nil {
		return true
	}
	present, required := 0, 0
	for i := range f.site.siblings {
		sibling := &f.site.siblings[i]
		if hasValue(f.scopeOf(o), sibling) {
			present++
		} else if sibling.From != nil && !sibling.Optional && sibling.Default == "" {
			required++
		}
	}
	return present >= required || f.Code == failure.CodeNull
}
