package parser

import (
	"cmp"
	"context"
	"slices"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/stream/dedupe"
)

// deduper compares the facts of the attempt in hand with those of their table, and with each other.
type deduper struct {
	keys *dedupe.Keys

	attempt string
	index   *dedupe.Index
	known   int64
	own     *dedupe.Set
	// added has what the batch in hand has put into own, in case that is parsed again.
	added []dedupe.Occurrence
}

// FactIndex returns the keys of a fact table, and the sequence number up to which they are known.
type FactIndex func(ctx context.Context, table string) (*dedupe.Index, int64, error)

// Dedupe makes the parser skip what `dedupe` finds in a fact table. Without this call it skips none.
// In a dry run, no commit will add the facts to the index.
func (p *Parser) Dedupe(index FactIndex, isDryRun bool) { p.factIndex, p.isDryRun = index, isDryRun }

// skipsDuplicate takes the row in hand back if it is one, or if the table cannot be read.
func (p *Parser) skipsDuplicate(ctx context.Context) bool {
	if p.deduper == nil {
		p.deduper = &deduper{keys: dedupe.NewKeys(p.spec)}
	}
	isDuplicate, err := p.deduper.has(ctx, p)
	if err == nil && !isDuplicate {
		return false
	}
	p.aborted.Abort = cmp.Or(p.aborted.Abort, fault.From(err))
	column.Truncate(p.columns, p.rows)
	p.skip("")
	p.verdict.Skip = "a duplicate"
	p.tally.Duplicates++
	return true
}

// has reports whether the parser's row in hand is a duplicate, and else remembers it.
func (d *deduper) has(ctx context.Context, p *Parser) (isDuplicate bool, err error) {
	if p.in.Attempt != d.attempt || d.index == nil {
		d.own.Close()
		d.attempt, d.own = p.in.Attempt, d.keys.NewSet()
		if d.index, d.known, err = p.factIndex(ctx, p.name); err != nil {
			d.index = nil
			return false, err
		}
	}
	seen, ok := d.keys.Of(p.columns, p.rows)
	if !ok {
		return false, nil
	}
	if isDuplicate, err = d.index.HasNear(ctx, seen); isDuplicate || err != nil {
		return true, err
	}
	if isDuplicate, err = d.own.HasNear(seen); isDuplicate || err != nil {
		return true, err
	}
	d.own.Add(seen)
	d.added = append(d.added, seen)
	return false, nil
}

// takeBack forgets the batch in hand, which is to be parsed again.
func (d *deduper) takeBack() {
	for _, seen := range slices.Backward(d.added) {
		d.own.Remove(seen)
	}
	d.added = d.added[:0]
}

func (p *Parser) endDedupe(t *table) {
	d := t.deduper
	if d.index != nil && d.attempt == p.in.Attempt {
		batch.Count(&p.tally.Deduped, t.name, d.known)
		var err error
		if p.isDryRun {
			err = d.index.Add(d.added)
		}
		if err == nil && !p.in.Last() {
			err = d.own.Spill()
		}
		p.aborted.Abort = cmp.Or(p.aborted.Abort, fault.From(err))
	}
	d.added = d.added[:0]
}

// forgetAttempt frees the keys of a unit that has been read, since its commit may need the room.
func (p *Parser) forgetAttempt() {
	for _, t := range p.tables {
		if d := t.deduper; d != nil {
			d.own.Close()
			d.attempt, d.own = "", nil
		}
	}
}
