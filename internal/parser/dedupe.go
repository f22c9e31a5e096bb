package parser

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/stream/dedupe"
)

// deduper compares the facts of the attempt in hand with the table's, and with each other.
type deduper struct {
	table FactIndex
	// isDryRun is set if no commit will add the facts to the index.
	isDryRun bool
	keys     *dedupe.Keys

	attempt string
	index   *dedupe.Index
	known   int64
	own     *dedupe.Set
	// added has what the batch in hand has put into own, in case that is parsed again.
	added []dedupe.Occurrence
}

// FactIndex returns the keys of the fact table, and the sequence number up to which they are known.
type FactIndex func(context.Context) (*dedupe.Index, int64, error)

// Dedupe makes the parser skip what the contract's `dedupe` finds in a fact table. Without this call it skips none.
func (p *Parser) Dedupe(table FactIndex, isDryRun bool) {
	if p.contract.Dedupe != nil {
		p.deduper = &deduper{table: table, isDryRun: isDryRun, keys: dedupe.NewKeys(p.contract)}
	}
}

func (d *deduper) beginBatch(ctx context.Context, attempt string) (err error) {
	d.added = d.added[:0]
	if attempt != d.attempt || d.index == nil {
		d.attempt, d.own = attempt, d.keys.NewSet()
		d.index, d.known, err = d.table(ctx)
	}
	return err
}

// skipsDuplicate takes the row in hand back if it is one, or if the table cannot be read.
func (p *Parser) skipsDuplicate(ctx context.Context) bool {
	d := p.deduper
	seen, ok := d.keys.Of(p.columns, p.rows)
	if !ok {
		return false
	}
	isDuplicate, err := d.index.HasNear(ctx, seen)
	switch {
	case err != nil:
		p.aborted.Abort = fault.From(err)
	case isDuplicate || d.own.HasNear(seen):
	default:
		d.own.Add(seen)
		d.added = append(d.added, seen)
		return false
	}
	column.Truncate(p.columns, p.rows)
	p.skip("")
	p.verdict.Skip = "a duplicate"
	p.tally.Duplicates++
	return true
}

// takeBack forgets the batch in hand, which is to be parsed again.
func (d *deduper) takeBack() {
	for _, seen := range slices.Backward(d.added) {
		d.own.Remove(seen)
	}
	d.added = d.added[:0]
}

func (d *deduper) endBatch(tally *batch.Tally) {
	tally.Deduped = &d.known
	if d.isDryRun && d.index != nil {
		d.index.Add(d.added)
	}
}
