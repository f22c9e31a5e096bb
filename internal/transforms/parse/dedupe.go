package parse

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/column"
	"github.com/sluice/sluice/internal/dedupe"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/schemas/batch"
)

// deduper compares the facts of the attempt in hand with the table's, and with each other.
type deduper struct {
	sink icebergio.Sink
	keys *dedupe.Keys

	attempt string
	index   *dedupe.Index
	known   int64
	own     *dedupe.Set
	// added has what the batch in hand has put into own, in case that is parsed again.
	added []dedupe.Sighting
}

// Dedupe makes the parser skip what the contract's `dedupe` finds in a sink's fact table. Without this call it skips none.
func (p *Parser) Dedupe(sink icebergio.Sink) {
	if p.contract.Dedupe != nil {
		p.deduper = &deduper{sink: sink, keys: dedupe.NewKeys(p.contract)}
	}
}

func (d *deduper) beginBatch(ctx context.Context, attempt string) (err error) {
	if d.added = d.added[:0]; attempt != d.attempt || d.index == nil {
		d.attempt, d.own = attempt, d.keys.NewSet()
		d.index, d.known, err = icebergio.Sightings(ctx, d.sink)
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
		p.void.Void = fault.From(err)
	case isDuplicate || d.own.HasNear(seen):
	default:
		d.own.Add(seen)
		d.added = append(d.added, seen)
		return false
	}
	column.Truncate(p.columns, p.rows)
	p.skip("")
	p.verdict.Skip = "a duplicate"
	p.dead.Duplicates++
	return true
}

// takeBack forgets the batch in hand, which is to be parsed again.
func (d *deduper) takeBack() {
	for _, seen := range slices.Backward(d.added) {
		d.own.Remove(seen)
	}
	d.added = d.added[:0]
}

func (d *deduper) endBatch(dead *batch.DeadLetters) {
	if dead.Deduped = &d.known; d.sink.DryRun && d.index != nil {
		d.index.Add(d.added)
	}
}
