package deadletter

import (
	"context"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/schemas"
)

// EachOwn calls visit with the stream's letters in a file, of any status, and those that it would adopt.
// If only is given, other columns are empty.
func (t Table) EachOwn(ctx context.Context, task lake.Task, only []int, visit func(*failure.DeadLetter) error) error {
	if only != nil {
		only = append([]int{tables.Stream}, only...)
	}
	var letters []failure.DeadLetter
	_, err := t.readAdopting(ctx, task, lake.Query{Only: only}, func(b *lake.Batch) (err error) {
		letters, err = lettersOf(b, letters)
		for i := 0; err == nil && i < len(letters); i++ {
			if letters[i].Stream == t.Contract.Name {
				err = visit(&letters[i])
			}
		}
		return err
	})
	return err
}

// CountLetters counts the stream's rows in some dead-letter files by status, and visits each payload_ref.
func (t Table) CountLetters(ctx context.Context, tasks []lake.Task, visitRef func(string)) (counts batch.Counts, err error) {
	q := lake.Query{Fields: schemas.DeadLetters().Fields, Only: []int{tables.Stream, tables.Status, tables.PayloadRef}}
	for _, task := range tasks {
		err := t.Read(ctx, task, q, func(b *lake.Batch) error {
			if err := b.Load(q.Only...); err != nil {
				return err
			}
			for row := range b.Len {
				if string(b.Vectors[tables.Stream].Bytes(row)) != t.Contract.Name {
					continue
				}
				counts.DeadLetters++
				switch failure.Status(b.Vectors[tables.Status].Bytes(row)) {
				case failure.Recovered:
					counts.Recovered++
				case failure.Discarded:
					counts.Discarded++
				default:
				}
				if ref := b.Vectors[tables.PayloadRef]; !ref.IsNull(row) {
					visitRef(string(ref.Bytes(row)))
				}
			}
			return nil
		})
		if err != nil {
			return counts, err
		}
	}
	return counts, nil
}

// Merged is a copy of some files that has yet to be committed.
type Merged struct {
	Claim ledger.Claim
	Files []lake.DataFile
	// Discarded counts the open dead letters that the copy lacks.
	Discarded int64
}

// Merge copies files without the stream's dead letters that drop picks. Drop may be nil, and may change those that it keeps.
func (t Table) Merge(ctx context.Context, tasks []lake.Task, drop func(*failure.DeadLetter) bool) (m Merged, err error) {
	if err := checkRewritable(t.Table); err != nil {
		return m, err
	}
	w := Writer{table: t.Table}
	defer w.Abort()
	var letters []failure.DeadLetter
	for _, task := range tasks {
		adopted, err := t.readAdopting(ctx, task, lake.Query{}, func(b *lake.Batch) (err error) {
			if drop == nil {
				if err := b.Load(); err != nil {
					return err
				}
				return w.appendRows(b.Vectors, b.Len)
			}
			if letters, err = lettersOf(b, letters); err != nil {
				return err
			}
			kept := letters[:0]
			for _, l := range letters {
				if l.Stream == t.Contract.Name && drop(&l) {
					m.noteRemoval(l.Status)
				} else {
					kept = append(kept, l)
				}
			}
			return w.Append(kept)
		})
		if err != nil {
			return m, err
		}
		m.Claim.Replaces = append(m.Claim.Replaces, oldFile(task))
		m.Claim.Adopted += adopted
	}
	m.Claim.SameRows = m.Claim.Removed == batch.Counts{} && m.Claim.Adopted == 0
	m.Files, err = w.Close()
	return m, err
}

func (m *Merged) noteRemoval(status failure.Status) {
	m.Claim.Removed.DeadLetters++
	if status == failure.Recovered {
		m.Claim.Removed.Recovered++
		return
	}
	m.Claim.Removed.Discarded++
	if status == failure.Open {
		m.Discarded++
	}
}
