package triage

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/value"
)

// Edit is a line of the contract as it should be.
type Edit struct {
	// Line is the line of the field whose YAML this replaces. It is 0 for a key of the contract itself, and for a new line.
	Line int `json:"line"`
	// Under is set for a new line. It has the keys that lead to its place, such as route.to.
	Under string `json:"under,omitempty"`
	YAML  string `json:"yaml"`
}

// edit changes the field at a trail or, with none, the contract itself as spelt says.
type edit struct {
	// route is the index of the route whose field it is, or -1 for one of the contract.
	route int
	trail []int
	field func(*contract.Field)

	// root gets a copy of the contract.
	root  func(*contract.Contract)
	spelt Edit
}

func (e *edit) fieldsIn(c *contract.Contract) *[]contract.Field {
	if e.route < 0 {
		return &c.Fields
	}
	return &c.Routes()[e.route].Fields
}

func (e *edit) applyTo(c *contract.Contract) *contract.Contract {
	edited := c.Copy()
	if e.root != nil {
		e.root(edited)
		return edited
	}
	fields := e.fieldsIn(edited)
	*fields = slices.Clone(*fields)
	f := &(*fields)[e.trail[0]]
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
	return edited
}

func spellEdits(p *plan) (edits []Edit) {
	for _, s := range p.steps {
		if s.edit == nil {
			continue
		}
		e := s.edit.spelt
		if s.edit.root == nil {
			f := &(*s.edit.fieldsIn(p.contract))[s.edit.trail[0]]
			for _, i := range s.edit.trail[1:] {
				f = &f.Parts()[i]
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

// fieldStep changes the field where the contract or a route declares it.
func fieldStep(f *flaw, cause string, change func(*contract.Field)) []step {
	top := f.contract.Fields[f.site.trail[0]]
	e := &edit{route: -1, trail: slices.Clone(f.site.trail), field: change}
	for i, r := range f.whole.Routes() {
		if at := slices.IndexFunc(r.Fields, func(own contract.Field) bool {
			return own.Name == top.Name && own.Line == top.Line
		}); at >= 0 {
			if e.route < 0 || r == f.route() {
				e.route, e.trail[0] = i, at
			}
		}
	}
	return []step{{kind: contractEdit, cause: f.name() + cause, edit: e}}
}

func contractStep(cause, yaml string, change func(*contract.Contract)) []step {
	return []step{{kind: contractEdit, cause: cause, edit: &edit{root: change, spelt: Edit{YAML: yaml}}}}
}

func wideningStep(f *flaw, change func(*contract.Field)) []step {
	steps := fieldStep(f, " needs a wider type", change)
	steps[0].isWidening = true
	return steps
}

// editSteps are for data that may be right as it is. Each is a change that Iceberg can make to a table.
func editSteps(f *flaw) []step {
	field := f.site.field
	switch {
	case f.errorType == failure.SizeViolation:
		largest := slices.MaxFunc(f.occurrences, func(a, b occurrence) int { return len(a.Text) - len(b.Text) })
		mebibytes := min(1<<bits.Len(uint(max(len(largest.Text), f.contract.MaxRecordBytes)>>20)), mostMebibytes)
		return contractStep("records may be that large", fmt.Sprintf("max_record_bytes: %dMiB", mebibytes),
			func(c *contract.Contract) { c.MaxRecordBytes = mebibytes << 20 })
	case f.errorType == failure.SchemaViolation && f.Code == failure.CodeUnknownField:
		return keepingSteps(f)
	case field == nil && f.contract.Unknown == contract.Add && f.Code == failure.CodePrecision && f.path != nil:
		return addedColumnSteps(f)
	case field == nil:
	case field.IsAdded:
		return addedColumnSteps(f)
	case (f.Code == failure.CodeMissing || f.Code == failure.CodeNull) && slices.ContainsFunc(f.occurrences, f.isMostlyThere):
		if f.strays() != nil || f.hasOtherUnit() { // the value is there, and would land as null
			return nil
		}
		return fieldStep(f, " may have no value", func(f *contract.Field) { f.Optional = true })
	case field.Exact && f.Code == failure.CodePrecision:
		return fieldStep(f, " may be rounded to the nearest double", func(f *contract.Field) { f.Exact = false })
	case f.Code == failure.CodePrecision && field.Type == contract.Decimal:
		return fieldStep(f, " may be rounded (half_even, or half_up)", func(f *contract.Field) { f.Round = "half_even" })
	case f.Code == failure.CodePrecision && (field.Type == contract.Int || field.Type == contract.Long):
		return newColumnSteps(f)
	case f.Code == failure.CodeRange && field.Type == contract.Int:
		return wideningStep(f, func(f *contract.Field) { f.Type = contract.Long })
	case f.Code == failure.CodeRange && field.Type == contract.Decimal && field.Precision < 38:
		wider := func(precision int) []step {
			return wideningStep(f, func(f *contract.Field) { f.Precision = max(f.Precision, precision) })
		}
		return append(wider(column.MaxIntDigits), wider(38)...)
	case f.Message == value.NoOffset.Message:
		return fieldStep(f, " needs a zone (that of the producer's clock, which may not be UTC)",
			func(f *contract.Field) { f.Zone = "UTC" })
	case f.isOf(contract.Timestamp) && field.Layout == "" && slices.ContainsFunc(f.texts(), isDate):
		return fieldStep(f, " may be a date alone, for its midnight", func(f *contract.Field) { f.Layout = "%Y-%m-%d" })
	}
	return nil
}

// newColumnSteps are for fractions in a column of whole numbers. Iceberg cannot change that type, so the key gets another column.
func newColumnSteps(f *flaw) (steps []step) {
	field := f.site.field
	name := field.Name + "_decimal"
	isTaken := slices.ContainsFunc(f.site.siblings, func(other contract.Field) bool { return strings.EqualFold(other.Name, name) })
	if field.Name == "" || isTaken || f.contract.Mentions(field.Name) {
		return nil
	}
	scale := 2
	for _, o := range f.occurrences {
		_, fraction, _ := strings.Cut(fmt.Sprint(o.value()), ".")
		scale = max(scale, len(fraction))
	}
	const mostScale = 18
	cause := fmt.Sprintf(" may have a fraction, and needs a new column for that; %s keeps the old rows' values, and gets nulls", field.Name)
	return fieldStep(f, cause, func(f *contract.Field) {
		f.Name, f.Type, f.Precision, f.Scale = name, contract.Decimal, 38, min(scale, mostScale)
	})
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
