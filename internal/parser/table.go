package parser

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/conform"
	"github.com/sluice/sluice/internal/parser/debezium"
	"github.com/sluice/sluice/internal/parser/expr"
	"github.com/sluice/sluice/internal/parser/repair"
	"github.com/sluice/sluice/schemas"
)

// table gathers a batch's facts for one fact table. Its routes append to the same columns.
type table struct {
	name    string
	state   TableState
	grown   *contract.Contract
	fields  []iceberg.NestedField
	columns []*column.Vector
	rows    int
	routes  map[*contract.Route]*route
	deduper *deduper // nil unless duplicates are skipped
	// asked has the paths for which a column was requested since the state last changed.
	asked map[string]bool
	// fits has what each version of a mirrored table needs of it.
	fits map[*debezium.Table]*fit
	// isFull is set once no column can be added.
	isFull bool
	// pass is the last that had an event for it, and place its index among that batch's tables.
	pass  int
	place int32
}

// route is the contract of one route, compiled for the columns of its table. A contract without routes is one route.
type route struct {
	*table
	spec *contract.Contract
	// top finds the fields that are read from the event, and read has their columns.
	top  *level
	read []*column.Vector
	// visible is the table's columns as expressions see them, with values in the place of their hashes.
	visible []*column.Vector
	hashes  []hashedColumn
	unread  *shape // nil if unknown keys are ignored
	// adds is set if the route asks for columns.
	adds bool

	schemas *conform.Validator // nil without json_schema
	lookups []*lookup
	floors  []floor
	rules   *expr.Rules
	// ruleProblems has, for each rule, the problem for each result but True.
	ruleProblems [][expr.Unevaluable + 1]failure.Problem
	repairs      []*repair.Program
	driftRoot    *driftNode
}

func newTable(c *contract.Contract, state TableState) *table {
	t := &table{
		name: c.Tables.Facts, state: state, grown: c.With(state.Added), routes: map[*contract.Route]*route{}, asked: map[string]bool{},
	}
	t.fields = schemas.Facts(t.grown).Fields
	t.columns = column.ForFields(t.fields)
	t.isFull = t.grown.Overflows && t.grown.RoomForColumns() <= 0
	return t
}

// tableFor returns a table as it is known, and keeps it the same for the rest of the pass.
func (p *Parser) tableFor(name string, state TableState) *table {
	t := p.tables[name]
	if t == nil || t.pass != p.pass && (t.state.Added != state.Added || !slices.Equal(t.state.Partition, state.Partition)) {
		earlier := t
		t = newTable(p.contract.ForTable(name), state)
		if p.tables[name] = t; earlier != nil {
			t.deduper = earlier.deduper
		}
	}
	if t.pass != p.pass {
		t.pass, p.touched = p.pass, append(p.touched, t)
	}
	return t
}

// routeInto returns a route, which is nil for a contract without any, as it is compiled for a table.
func (p *Parser) routeInto(t *table, listed *contract.Route) (r *route, err error) {
	if r = t.routes[listed]; r != nil {
		return r, nil
	}
	spec := p.contract
	if listed != nil {
		spec = spec.ForRoute(listed, t.name)
	}
	if r, err = p.compile(spec.With(t.state.Added), t); err == nil {
		t.routes[listed] = r
	}
	return r, err
}

func (p *Parser) compile(c *contract.Contract, t *table) (r *route, err error) {
	r = &route{table: t, spec: c, adds: c.Unknown == contract.Add}
	r.compileHashes()
	r.read = slices.Concat(r.visible[:len(c.EventFields())], t.columns[len(c.Fields):][:len(c.Added)])
	if r.top, err = p.newLevelIn(p.finderFor(c), c.ReadFields()); err != nil {
		return nil, err
	}
	if err = r.compileComputations(); err != nil {
		return nil, err
	}
	switch c.Unknown {
	case contract.Ignore:
	case contract.Reject:
		r.unread = p.withRouteKey(shapeOf(c.ReadFields()))
	default:
		r.unread = shapeOf(c.ReadFields())
	}
	if r.adds {
		r.top.noteOthers([]*shape{r.unread})
	}
	if err = p.compileLookups(r); err != nil {
		return nil, err
	}
	if r.schemas, err = p.validatorOf(c); err != nil {
		return nil, err
	}
	if err = r.compileRules(); err != nil {
		return nil, err
	}
	if c.Partition != nil {
		r.addFloors(c.Partition)
	} else {
		r.addFloors(t.state.Partition)
	}
	r.repairs, err = p.compileRepairs(c.Repairs)
	return r, err
}

func (r *route) compileRules() (err error) {
	for _, rule := range r.spec.Rules {
		text := strings.Join(strings.Fields(rule.Text), " ")
		r.ruleProblems = append(r.ruleProblems, [...]failure.Problem{
			expr.False: {Code: rule.Name, Path: "$", Message: fmt.Sprintf("the rule %s expects %s", rule.Name, text)},
			expr.Unevaluable: {
				Code: rule.Name,
				Path: "$", Message: fmt.Sprintf("the rule %s met a null, an absent key or a value that it cannot use: %s", rule.Name, text),
			},
		})
	}
	if current := r.spec.Current; current != nil && current.Deleted != nil { // so that a mistake in it shows before anything lands
		own := *r.spec
		own.Rules = []contract.Expression{*current.Deleted}
		if _, err := expr.NewRules(&own, r.visible); err != nil {
			return err
		}
	}
	r.rules, err = expr.NewRules(r.spec, r.visible)
	return err
}

// validatorOf and compileRepairs let routes share what is slow to compile.
func (p *Parser) validatorOf(c *contract.Contract) (v *conform.Validator, err error) {
	if v = p.validators[c.JSONSchema]; v == nil {
		v, err = conform.New(c, conform.Options{Run: p.options.Run, RetryFor: p.options.RetryFor})
		p.validators[c.JSONSchema] = v
	}
	return v, err
}

func (p *Parser) compileRepairs(repairs []contract.Expression) (programs []*repair.Program, err error) {
	for _, r := range repairs {
		if p.programs[r.Text] == nil {
			if p.programs[r.Text], err = (repair.Repair{JQ: r.Text}).Compile(); err != nil {
				return nil, p.contract.Errorf(r.Line, "in the repair %s: %v", r.Name, err)
			}
		}
		programs = append(programs, p.programs[r.Text])
	}
	return programs, nil
}

// emptyTables takes the last pass's rows out. A table that had none since gives its memory back, or each of hundreds would keep a batch's.
func (p *Parser) emptyTables() {
	for _, t := range p.earlierTouched {
		if t.pass != p.pass {
			column.Release(t.columns)
		}
	}
	for _, t := range p.touched {
		t.rows = 0
		column.Truncate(t.columns, 0)
	}
	p.earlierTouched, p.touched, p.pass = p.touched, p.earlierTouched[:0], p.pass+1
	p.facts.Tables, p.facts.Order, p.filled = p.facts.Tables[:0], p.facts.Order[:0], p.filled[:0]
}

// ContractOf returns the contract whose columns a table's rows of the last batch have.
func (p *Parser) ContractOf(table string) *contract.Contract { return p.tables[table].grown }

// RowJSON spells the n-th fact of the last batch as an object.
func (p *Parser) RowJSON(n int) []byte {
	rows, row := p.facts.At(n)
	return column.AppendRowJSON(nil, p.tables[rows.Table].fields, rows.Columns, row)
}
