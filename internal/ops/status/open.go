package status

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/stream"
)

// OpenThrough counts the open dead letters whose events may have reached their source by a time.
// Only the record's own time can rule that out, and a file's records have none.
func OpenThrough(ctx context.Context, opened *stream.Stream, through time.Time) (open int64, err error) {
	t := opened.DeadLetters().Table
	if t == nil {
		return 0, nil
	}
	tasks, err := t.Tasks(ctx, nil)
	if err != nil {
		return 0, err
	}
	err = t.ReadColumns(ctx, tasks, []string{"status", "stream", "source_time", "failure_time"}, func(v []*column.Vector, row int) {
		isLater := !v[2].IsNull(row) && min(v[2].Ints[row], v[3].Ints[row]) > through.UnixMicro()
		if !isLater &&
			(v[0].IsNull(row) || string(v[0].Bytes(row)) == string(failure.Open) && string(v[1].Bytes(row)) == opened.Contract.Name) {
			open++
		}
	})
	return open, err
}
