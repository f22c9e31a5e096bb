package deadletter

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
)

const (
	// replayUnitRows bounds the work that a lost race wastes.
	replayUnitRows = 1_000_000
	// replayUnitFloor is the least that is worth a commit of its own.
	replayUnitFloor = 20_000
)

// PlanReplay returns units of the dead-letter files that may hold picked letters.
func (t Table) PlanReplay(ctx context.Context, pick Pick, workers int) ([]batch.Unit, error) {
	if t.Table == nil {
		return nil, nil
	}
	if err := checkRewritable(t.Table); err != nil {
		return nil, err
	}
	if err := t.checkWithin(ctx, pick); err != nil {
		return nil, err
	}
	tasks, err := pick.files(ctx, t.Table)
	if err != nil {
		return nil, err
	}
	return packFiles(t.Table, tasks, workers)
}

func packFiles(t *lake.Table, tasks []lake.Task, workers int) (units []batch.Unit, err error) {
	var total, rows, size int64
	for _, task := range tasks {
		total += task.File.Count()
	}
	// Each worker gets as many units, so that none ends alone.
	turns := total/(replayUnitRows*int64(workers)) + 1
	share := max(total/(turns*int64(workers)), replayUnitFloor)
	var files []lake.PackedTask
	for i, task := range tasks {
		packed, err := t.Pack(task)
		if err != nil {
			return nil, err
		}
		files, rows, size = append(files, packed), rows+task.File.Count(), size+task.File.FileSizeBytes()
		if i+1 < len(tasks) && rows+tasks[i+1].File.Count()/2 <= share*int64(len(units)+1) {
			continue
		}
		spec, err := json.Marshal(files)
		if err != nil {
			return nil, err
		}
		units = append(units, batch.Unit{ID: task.File.FilePath(), Bytes: size, Spec: spec})
		files, size = nil, 0
	}
	if workers > 1 { // the small ones fill the gaps at the end; a lone worker keeps to the order in which they failed
		slices.SortStableFunc(units, func(a, b batch.Unit) int { return cmp.Compare(b.Bytes, a.Bytes) })
	}
	return units, nil
}

// Purpose says what a reader of dead letters must fetch.
type Purpose uint8

// The purposes. A repair may shrink an oversize record, and a discard needs no payload.
const (
	ForReplay Purpose = iota
	ForRepair
	ForDiscard
)
