package parser

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
)

// Catalog is what a parser knows of the fact tables, and its way to have tables and columns made. It is safe for concurrent use.
type Catalog interface {
	// Known returns what this process knows of a table, and waits for nothing.
	Known(table string) (state TableState, isKnown bool)
	// IsAtLimit reports whether a table would be one too many of those that are made on demand.
	IsAtLimit(table string, most int) bool
	// Prepare looks at some tables, and makes or alters them as asked. Afterwards each is known, or at the limit.
	// A key whose column is not added sets its table's Overflows. An error is no fault of any event.
	Prepare(ctx context.Context, requests []*Request) ([]batch.TableChange, error)
}

// TableState is what a parser needs to know of a fact table.
type TableState struct {
	// Refusal is the code of NO_ROUTE if a table cannot be made on demand.
	Refusal string
	// Values are those that have picked a table that was made on demand, up to MaxValues.
	Values []string
	// Added changes its address whenever it changes. It may be nil.
	Added     *contract.Additions
	Partition []contract.Partition
}

const (
	// MaxValues bounds the spellings of a route's value that are remembered for one table.
	MaxValues = 16
	// MaxValueBytes bounds the length of each.
	MaxValueBytes = 200
)

// Lacks reports whether a value is yet to be remembered.
func (s *TableState) Lacks(value string) bool {
	return len(s.Values) < MaxValues && !slices.Contains(s.Values, value)
}

// Request asks for one table.
type Request struct {
	// Contract is the table's, as ForTable gives it.
	Contract *contract.Contract
	// Values is set if the table is made on demand. It has those that picked it, and MaxTables is the limit of such tables.
	Values    []string
	MaxTables int
	// Columns have no names yet. Overflows is set for a key that can have no column.
	Columns   []contract.Addition
	Overflows bool

	// Origin and Key are for contract.Additions. With them, Columns may also widen those that are there.
	Origin string
	Key    []string
	// types has that of each of Columns, by its path.
	types map[string]contract.Type
}

// Use has the parser route by a catalog, and add to its tables. Without one, it takes any table as there and adds no column.
func (p *Parser) Use(catalog Catalog) { p.catalog = catalog }

// UseAdded is for events that have landed before. It gives what each table's columns are by now, and adds none.
func (p *Parser) UseAdded(added map[string]*contract.Additions) { p.added = added }

func (p *Parser) stateOf(table string) (TableState, bool) {
	if p.catalog == nil {
		return TableState{Added: p.added[table]}, true
	}
	return p.catalog.Known(table)
}

// request returns this pass's request for a table. The batch is parsed again once that has been answered.
func (p *Parser) request(table string) *Request {
	r := p.requested[table]
	if r == nil {
		r = &Request{Contract: p.contract.ForTable(table), types: map[string]contract.Type{}}
		p.requested[table], p.requests = r, append(p.requests, r)
	}
	return r
}

// prepare reports whether the catalog has answered. If not, the attempt is aborted.
func (p *Parser) prepare(ctx context.Context, requests ...*Request) bool {
	if p.aborted.Abort == nil {
		changes, err := p.catalog.Prepare(ctx, requests)
		p.changes, p.aborted.Abort = append(p.changes, changes...), fault.From(err)
	}
	return p.aborted.Abort == nil
}
