package deadletter

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/schemas"
)

// patchFloor is the number of rows from which a file gets a patched copy of its own. Smaller ones are merged.
const patchFloor = 2000

// Copier writes the copies of the dead-letter files that an attempt changes.
type Copier struct {
	table  Table
	merged Writer
	files  []lake.DataFile

	// The file in hand is copied once all its amendments have come.
	file string
	Amender
}

// NewCopier returns a copier of the table's files.
func (t Table) NewCopier() *Copier { return &Copier{table: t, merged: Writer{table: t.Table}} }

// Abort deletes what has not been closed.
func (a *Copier) Abort() { a.merged.Abort() }

// Take adds a batch of amendments.
func (a *Copier) Take(ctx context.Context, in *batch.Amendments) error {
	if in.File == "" {
		return nil
	}
	if in.File != a.file {
		if err := a.copyFile(ctx); err != nil {
			return err
		}
		a.file, a.Amendments = in.File, a.Amendments[:0]
	}
	for _, m := range in.Items {
		a.Amendments = failure.Amend(a.Amendments, m)
	}
	return nil
}

func (a *Copier) copyFile(ctx context.Context) error {
	if a.file == "" {
		return nil
	}
	t := a.table.Table
	task, err := unpack(t, []byte(a.file))
	if err != nil {
		return err
	}
	if task.File.Count() >= patchFloor && !MayBeAdopted(t, task) {
		files, err := t.Patch(ctx, task, schemas.DeadLetters(), &a.Amender)
		a.files = append(a.files, files...)
		if !errors.Is(err, lake.ErrNoPatch) {
			return err
		}
	}
	_, err = a.table.readAdopting(ctx, task, lake.Query{}, func(b *lake.Batch) error {
		if err := b.Load(); err != nil {
			return err
		}
		a.Amend(b.Vectors, b.First, b.Len)
		return a.merged.appendRows(b.Vectors, b.Len)
	})
	return err
}

// Close returns the copies.
func (a *Copier) Close(ctx context.Context) ([]lake.DataFile, error) {
	if err := a.copyFile(ctx); err != nil {
		return nil, err
	}
	merged, err := a.merged.Close()
	return append(a.files, merged...), err
}

func unpack(t *lake.Table, encoded []byte) (lake.Task, error) {
	var packed lake.PackedTask
	if err := json.Unmarshal(encoded, &packed); err != nil {
		return lake.Task{}, err
	}
	return t.Unpack(packed)
}
