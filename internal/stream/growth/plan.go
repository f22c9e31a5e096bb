package growth

import (
	"context"
	"encoding/json"
	"maps"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/schemas"
)

// addedKey is the property of a fact table with its contract.Additions.
const addedKey = "sluice.added-columns"

// AddedIn returns a table's additions, less those whose columns an engine has dropped or renamed.
// It is nil if there are none, or the table's contract adds none.
func AddedIn(t *lake.Table, c *contract.Contract) *contract.Additions {
	var added contract.Additions
	if t == nil || c == nil || c.Unknown != contract.Add || json.Unmarshal([]byte(t.Properties()[addedKey]), &added) != nil {
		return nil
	}
	all := added.Columns
	added.Columns, added.Overflows = nil, added.Overflows && t.HasColumn(contract.UnknownColumn)
	for i, path := range c.ColumnsOf(all) {
		if _, exists := t.ColumnAt(path); exists { // one that the contract leaves out has no path, and stays for its earlier versions
			added.Columns = append(added.Columns, all[i])
		}
	}
	return &added
}

// Plan is what brings a fact table in line with its contract.
type Plan struct {
	// Table is nil if it is to be made.
	Table      *lake.Table
	Alteration lake.Alteration

	contract   *contract.Contract
	added      *contract.Additions
	properties iceberg.Properties
	// grown says in words what a request adds.
	grown []string
}

// IsNeeded reports whether the plan changes anything.
func (p *Plan) IsNeeded() bool { return p.Table == nil || p.Alteration.Needed() }

// State is the table's, once the plan has been applied.
func (p *Plan) State() parser.TableState {
	state := parser.TableState{Added: p.added}
	if p.Table != nil {
		state.Partition = p.Table.Partitions()
	}
	return state
}

// Plan compares a table, which may be nil, with its contract. It may return a *lake.Conflict.
func (c *Catalog) Plan(ctx context.Context, t *lake.Table, own *contract.Contract) (*Plan, error) {
	p, err := c.planFor(ctx, t, own)
	if err == nil && t != nil {
		p.Alteration, err = t.Compare(schemas.Facts(own.With(p.added)))
	}
	return p, err
}

// planFor gives a rebuild's table the columns of its original, so that they keep their types. It is also
// written and expired as that is, whose metrics modes may hide values.
func (c *Catalog) planFor(ctx context.Context, t *lake.Table, own *contract.Contract) (*Plan, error) {
	p := &Plan{Table: t, contract: own, added: AddedIn(t, own), properties: iceberg.Properties{}}
	if t != nil || c.Original == nil {
		return p, nil
	}
	original, err := c.Original(ctx, own.Tables.Facts)
	if original != nil {
		p.properties, p.added = original.Inherited(), AddedIn(original, own)
	}
	return p, err
}

// plan is Plan for a request. It leaves a table alone that takes the rows as it is, and never changes a partitioning:
// a later contract may have changed the table since this run began.
func (c *Catalog) plan(ctx context.Context, t *lake.Table, r *parser.Request) (*Plan, error) {
	p, err := c.planFor(ctx, t, r.Contract)
	if err != nil {
		return nil, err
	}
	if known, isKnown := c.Known(r.Contract.Tables.Facts); c.IsDryRun && isKnown {
		p.added = known.Added
	}
	p.added, p.grown = grow(r, t, p.added)
	layout := schemas.Facts(r.Contract.With(p.added))
	if t == nil || c.IsDryRun || p.grown == nil && t.Takes(layout) {
		return p, nil
	}
	layout.Partition = nil
	if p.Alteration, err = t.Compare(layout); err != nil {
		return nil, fault.Permanentf("cannot add to a table: %w; run this again", err)
	}
	if p.grown != nil {
		p.Alteration.Set(propertiesOf(p.added))
	}
	return p, nil
}

func propertiesOf(added *contract.Additions) iceberg.Properties {
	if added == nil {
		return nil
	}
	text, _ := json.Marshal(added) // it holds only strings and numbers
	return iceberg.Properties{addedKey: string(text)}
}

// Apply makes or alters the table. A rival may have made it first, so look at it again.
func (c *Catalog) Apply(ctx context.Context, p *Plan) error {
	if p.Table != nil {
		return p.Table.Alter(ctx, p.Alteration)
	}
	maps.Copy(p.properties, propertiesOf(p.added))
	return c.Lake.Create(ctx, p.contract.Tables.Facts, schemas.Facts(p.contract.With(p.added)), p.properties)
}
