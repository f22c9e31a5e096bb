package parser

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/avro"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/debezium"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/expr"
	"github.com/sluice/sluice/internal/parser/format"
	"github.com/sluice/sluice/internal/parser/format/registry"
	"github.com/sluice/sluice/internal/parser/value"
)

// mirror turns Debezium's changes into events, and has their tables follow their schemas.
type mirror struct {
	reader *debezium.Reader
	// keys decodes the records' keys. One of its own keeps the type of the value in hand.
	keys decode.Decoder
	key  []byte
	// change is the one in hand, or nil.
	change *debezium.Change
}

func (p *Parser) newMirror() (m *mirror, err error) {
	m = &mirror{reader: debezium.NewReader()}
	m.keys, err = format.NewDecoder(p.contract, p.options)
	return m, err
}

// notAChange is the skip of a message that changes no row.
const notAChange = "not a change"

// readChange returns the row of the change in hand. If it has none, the change is skipped or has the diagnosis.
func (p *Parser) readChange(ctx context.Context, data []byte) (row []byte, diagnosis *failure.Diagnosis) {
	m, record := p.mirror, debezium.Record{Value: data, Key: p.detail.Key}
	m.change = nil
	if typed, isTyped := p.writerType().(interface{ Avro() avro.Type }); isTyped {
		record.Writer = new(typed.Avro())
	}
	if len(record.Key) > 0 && m.keys.NeedsDecoding(record.Key) && !jsonscan.Valid(record.Key) {
		key, diagnosis, outage := m.keys.AppendJSON(ctx, m.key[:0], record.Key, p.source(), registry.MetaOfKey(&p.detail.Meta))
		if outage != nil {
			p.aborted.Abort = fault.From(outage)
			p.skip("")
			return nil, nil
		} else if diagnosis != nil {
			first := diagnosis.Problems[0]
			return nil, failure.Diagnose(diagnosis.Type, failure.Problem{Code: first.Code, Path: "meta.key", Message: first.Message})
		}
		m.key, record.Key = key, key
	}
	change, syntax, problem := m.reader.Read(record)
	switch m.change = change; {
	case syntax != nil:
		return nil, p.problems.ofFault(failure.ParseError, data, syntax.Fault, syntax.Position)
	case problem != nil:
		return nil, failure.Diagnose(failure.SchemaViolation, *problem)
	case len(change.Op) == 0:
		p.skip(notAChange)
		return nil, nil
	case len(record.Key) > 0 && len(change.Table.Key) == 0:
		return nil, refusal(failure.CodeFormat, "meta.key", "expected an object of the key's columns; set key.converter as value.converter")
	}
	return change.Row, nil
}

func refusal(code, path, message string) *failure.Diagnosis {
	return failure.Diagnose(failure.SchemaViolation, failure.Problem{Code: code, Path: path, Message: message})
}

// changeMeta is metaBytes for what a change says beside its row.
func (p *Parser) changeMeta(name string) (raw []byte, lack *value.Mismatch) {
	c := p.mirror.change
	if c == nil || c.Table == nil || len(c.Op) == 0 {
		return nil, missing
	}
	switch name {
	case contract.MetaRoute:
		p.scratch = p.contract.Mirror.AppendValue(p.scratch[:0], c.Table.DB, c.Table.Schema, c.Table.Name)
		raw = p.scratch
	case contract.OpColumn:
		raw = c.Op
	case contract.TimeColumn:
		p.scratch = c.Time.AppendFormat(p.scratch[:0], time.RFC3339Nano)
		raw = p.scratch
	case contract.PositionColumn:
		raw = c.Position
	case contract.UnavailableColumn:
		raw = c.Unavailable
	}
	if len(raw) == 0 {
		return nil, missing
	}
	return raw, nil
}

// fit is what one version of a database's table needs of a fact table.
type fit struct {
	// needs has the columns to add or widen.
	needs []contract.Addition
	// conflicts has, by their keys in the row, those whose new type cannot be followed.
	conflicts map[string]failure.Problem
	refusal   *failure.Diagnosis
	// isNew is set if the fact table has yet to learn the table's name or key.
	isNew bool
}

// followSchema reports whether the change in hand can be judged. If not, it has the diagnosis or waits for the catalog.
func (p *Parser) followSchema(row []byte, root jsonscan.Value) (isReady bool, diagnosis *failure.Diagnosis) {
	source := p.mirror.change.Table
	f := p.fits[source]
	if f == nil {
		if len(p.fits) > maxProblems || p.fits == nil {
			p.fits = map[*debezium.Table]*fit{}
		}
		f = p.fitOf(source)
		p.fits[source] = f
	}
	if f.refusal != nil {
		return false, f.refusal
	}
	if len(f.conflicts) > 0 {
		for quoted, v := range jsonscan.Members(row, root) {
			key, _ := quoted.Text(row, &p.scratch)
			if problem, isConflict := f.conflicts[string(key)]; isConflict && v.Kind != jsonscan.Null {
				p.problems.list, p.misfitsAdded = append(p.problems.list, problem), true
			}
		}
	}
	if p.problems.any() {
		return false, p.problems.diagnose(failure.SchemaViolation)
	}
	isAsked := !slices.ContainsFunc(f.needs, func(a contract.Addition) bool { return !p.asked[a.Path()] })
	if p.catalog == nil || isAsked && !f.isNew {
		return true, nil
	}
	r := p.request(cmp.Or(p.destination.wanted, p.name))
	p.askForTable(r)
	if r.Origin == "" { // another version waits for the next pass
		r.Origin, r.Key, r.Columns = source.Origin(), source.Key, f.needs
		for _, a := range f.needs {
			r.types[a.Path()] = a.Type
		}
	}
	return false, nil
}

func (p *Parser) fitOf(source *debezium.Table) *fit {
	added := cmp.Or(p.state.Added, &contract.Additions{})
	f := &fit{conflicts: map[string]failure.Problem{}, isNew: added.Origin == "" || added.Key == nil && len(source.Key) > 0}
	isRead := func(key string) bool { return p.spec.Reads("$" + contract.Step{Key: key}.String()) }
	switch isOwn := func(f contract.Field) bool { return f.Meta == "" }; {
	case source.Columns == nil && (!slices.ContainsFunc(p.spec.EventFields(), isOwn) || len(added.Columns) > 0):
		f.refusal = refusal(failure.CodeMissing, "$.schema", "the change has no schema, and so no types; "+
			"set value.converter.schemas.enable=true in the connector, or give the table's `fields` in the contract")
	case source.Columns == nil && slices.ContainsFunc(source.Key, func(key string) bool { return !isRead(key) }):
		f.refusal = refusal(failure.CodeMissing, "meta.key",
			"the contract's fields lack a column of the key: "+strings.Join(source.Key, ", "))
	case added.Origin != "" && added.Origin != source.Origin():
		f.refusal = failure.Diagnose(failure.NoRoute, failure.Problem{Code: failure.CodeTaken, Path: "$.source",
			Message: "the table has the changes of " + added.Origin + "; put {schema} or {db} into `to`, or give this one a route"})
	case added.Key != nil && len(source.Key) > 0 && !slices.Equal(added.Key, source.Key) &&
		(p.spec.Current == nil || p.spec.Current.Key == nil):
		f.refusal = refusal(failure.CodeType, "meta.key", fmt.Sprintf("the table's key was %s, and is now %s; give its route `current: {key: [...]}`",
			strings.Join(added.Key, " and "), strings.Join(source.Key, " and ")))
	}
	known := map[string]*contract.Addition{}
	for i, column := range p.contract.ForTable(cmp.Or(p.name, p.destination.wanted)).ColumnsOf(added.Columns) {
		if column != nil {
			known[added.Columns[i].Path()] = &added.Columns[i]
		}
	}
	var key string
	for _, a := range source.Columns {
		if a.In == "$" {
			key = a.Key
		}
		switch has := known[a.Path()]; {
		case has == nil && !p.spec.Reads(a.Path()), has != nil && a.Widens(has):
			f.needs = append(f.needs, a)
		case has != nil && !takes(has, &a):
			f.conflicts[key] = failure.Problem{Code: failure.CodeType, Path: a.Path(), Message: fmt.Sprintf(
				"the column was %s, and Iceberg cannot change it to %s; give the route a field of a type for both, and rebuild",
				has.Type, a.Type)}
		}
	}
	return f
}

// takes reports whether a column can judge the values of another type by themselves. A whole number or a decimal lands only exactly.
func takes(has, declared *contract.Addition) bool {
	exact := []contract.Type{contract.Int, contract.Long, contract.Decimal}
	return has.Type == declared.Type || slices.Contains(exact, has.Type) && slices.Contains(exact, declared.Type)
}

// isExcused reports whether a rule's result stands only for values that the event in hand need not have.
func (p *Parser) isExcused(result expr.Result) bool {
	return p.isPartial() || result == expr.Unevaluable && p.lacksValues()
}

func (p *Parser) lacksValues() bool {
	return p.mirror != nil && p.mirror.change != nil && len(p.mirror.change.Unavailable) > 0
}

// isPartial reports whether the event in hand only says that rows are gone. It then needs no value but its key, and meets no rule.
func (p *Parser) isPartial() bool {
	return p.event.isTombstone || p.mirror != nil && p.mirror.change != nil && bytes.ContainsAny(p.mirror.change.Op, "dt")
}
