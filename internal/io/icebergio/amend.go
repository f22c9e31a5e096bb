package icebergio

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/failure"
	"github.com/sluice/sluice/internal/tables"
)

// patchFloor is the number of rows from which a file gets a patched copy of its own. Smaller ones are merged.
const patchFloor = 2000

// amender writes the copies of the dead-letter files that an attempt changes.
type amender struct {
	stream *Stream
	merged letterWriter
	files  []lake.DataFile

	// The file in hand is copied once all its amendments have come.
	file string
	tables.Amender
}

func (a *amender) take(ctx context.Context, in *batch.DeadLetters) error {
	if in.Replay == nil {
		return nil
	}
	if in.Replay.File != a.file {
		if err := a.copyFile(ctx); err != nil {
			return err
		}
		a.file, a.Amendments = in.Replay.File, a.Amendments[:0]
	}
	for _, m := range in.Amendments {
		a.Amendments = failure.Amend(a.Amendments, m)
	}
	return nil
}

func (a *amender) copyFile(ctx context.Context) error {
	if a.file == "" {
		return nil
	}
	t := a.merged.table
	task, err := unpack(t, []byte(a.file))
	if err != nil {
		return err
	}
	if task.File.Count() >= patchFloor && !MayBeAdopted(t, task) {
		files, err := t.Patch(ctx, task, tables.DeadLetters(), &a.Amender)
		if a.files = append(a.files, files...); !errors.Is(err, lake.ErrNoPatch) {
			return err
		}
	}
	_, err = a.stream.readAdopting(ctx, t, task, lake.Query{}, func(b *lake.Batch) error {
		if err := b.Load(); err != nil {
			return err
		}
		a.Amend(b.Vectors, b.First, b.Len)
		return a.merged.appendRows(b.Vectors, b.Len)
	})
	return err
}

func (a *amender) close(ctx context.Context) ([]lake.DataFile, error) {
	if err := a.copyFile(ctx); err != nil {
		return nil, err
	}
	merged, err := a.merged.close()
	return append(a.files, merged...), err
}

func unpack(t *lake.Table, encoded []byte) (lake.Task, error) {
	var packed lake.PackedTask
	if err := json.Unmarshal(encoded, &packed); err != nil {
		return lake.Task{}, err
	}
	return t.Unpack(packed)
}
