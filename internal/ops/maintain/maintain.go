// Package maintain keeps a stream's tables and folders tidy. Each step is safe beside any other run, and to repeat.
package maintain

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/round/progress"
	"github.com/sluice/sluice/internal/stream"
)

// Options says how thorough to be.
type Options struct {
	// IsRoutine is for a follower, which comes back soon. It leaves large files alone until there is as much to merge them with.
	IsRoutine bool
}

// Report is what was done or, in a dry run, would be.
type Report struct {
	// Merged files have become Written ones.
	Merged  int `json:"merged_files"`
	Written int `json:"written_files"`
	// Closed and Open count the dead letters that retention removed.
	Closed int64 `json:"removed_closed_dead_letters"`
	Open   int64 `json:"removed_open_dead_letters"`
	// Segments counts what it removed of the archive.
	Segments  int `json:"removed_segments"`
	Snapshots int `json:"expired_snapshots"`
	// Deleted counts the files that nothing needed any more. Bytes is their size, with that of the segments.
	Deleted int   `json:"deleted_files"`
	Bytes   int64 `json:"deleted_bytes"`
	// Notes say what was left undone.
	Notes []string `json:"notes"`
}

// orphanAge is how long a file that nothing names may yet be committed. Receipts last a day, and other engines' jobs longer.
const orphanAge = 3 * 24 * time.Hour

type upkeep struct {
	Options
	*Report
	run    *driver.Run
	stream *stream.Stream
	dryRun bool
	now    time.Time
}

// Run does all upkeep once. The report holds even with an error.
func Run(ctx context.Context, run *driver.Run, options Options) (*Report, error) {
	u := &upkeep{
		Options: options, Report: &Report{Notes: []string{}}, run: run,
		stream: run.Stream, dryRun: run.Stream.Spec().IsDryRun(), now: time.Now(),
	}
	for _, step := range []func(context.Context, stream.Snapshot) error{
		u.expireLetters, u.mergeLetters, u.mergeFacts, u.foldCurrent, u.expireArchive, u.sweepTables, u.sweepSideFolders,
	} {
		// What a try has done is not there for the next to count again.
		err := fault.Retry(ctx, run.Stream.Spec().RetryFor, func() error {
			m, err := u.stream.Snapshot(ctx)
			if err != nil || !m.HasTables() {
				return err
			}
			return step(ctx, m)
		})
		if err != nil {
			return u.Report, err
		} else if progress.From(ctx).Stopping() {
			return u.Report, driver.ErrInterrupted
		}
	}
	return u.Report, nil
}

func (u *upkeep) notef(format string, args ...any) {
	u.Notes = append(u.Notes, fmt.Sprintf(format, args...))
}

// cutoff is the time before which something of an age goes, or the zero time if it stays for ever.
func (u *upkeep) cutoff(age time.Duration) time.Time {
	if age == 0 {
		return time.Time{}
	} else if u.IsRoutine { // else a file would be rewritten at each turn, for the few rows that have come of age
		return u.now.Add(-age).Truncate(min(age/8, 6*time.Hour))
	}
	return u.now.Add(-age)
}
