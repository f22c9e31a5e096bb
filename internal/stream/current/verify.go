package current

import (
	"context"
	"errors"
	"math/bits"

	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake"
)

// Digest stands for some rows, in whatever order.
type Digest struct {
	Rows int64
	sum  xxh3.Uint128
}

func (d *Digest) add(vectors []*column.Vector, rows int) error {
	var text []byte
	for row := range rows {
		text = text[:0]
		for _, v := range vectors {
			text = v.AppendKey(text, row)
		}
		hash := xxh3.Hash128(text)
		low, carry := bits.Add64(d.sum.Lo, hash.Lo, 0)
		d.sum = xxh3.Uint128{Hi: d.sum.Hi + hash.Hi + carry, Lo: low}
	}
	d.Rows += int64(rows)
	return nil
}

// ErrNotComparable says that a table stands for no snapshot that the facts still have.
var ErrNotComparable = errors.New("it has yet to be updated")

// Verify returns a table's rows, and those that the facts imply which it stands for. It does not use the stream's index.
func (t *Table) Verify(ctx context.Context, found *lake.Table) (has, implied Digest, err error) {
	v, err := t.view(ctx)
	if err != nil {
		return has, implied, err
	}
	m := markerIn(found, v.definition)
	if m.Definition == "" || m.Facts != 0 && v.facts.SnapshotByID(m.Facts) == nil {
		return has, implied, ErrNotComparable
	}
	if err := v.imply(ctx, m.Facts, implied.add); err != nil {
		return has, implied, err
	}
	tasks, err := found.Tasks(ctx, nil)
	for i := 0; i < len(tasks) && err == nil; i++ {
		err = found.Read(ctx, tasks[i], lake.Query{Fields: v.layout.Fields}, func(b *lake.Batch) error {
			if err := b.Load(); err != nil {
				return err
			}
			return has.add(b.Vectors, b.Len)
		})
	}
	return has, implied, err
}

// imply gives a sink the rows that a snapshot of the facts stands for.
func (v *view) imply(ctx context.Context, snapshot int64, out sink) (err error) {
	var index Index
	defer func() { err = errors.Join(err, index.Close()) }()
	e := election{view: v}
	if e.shelf, err = index.shelf(v.Table.Table); err != nil {
		return err
	}
	if e.tasks, err = v.allFacts(ctx, snapshot); err != nil {
		return err
	}
	if e.truncate, err = v.lastTruncate(ctx, e.tasks); err != nil {
		return err
	}
	if err := e.run(ctx); err != nil {
		return err
	}
	return e.eachElected(ctx, e.newMender(snapshot, out), out)
}
