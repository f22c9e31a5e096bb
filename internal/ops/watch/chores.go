package watch

import (
	"context"
	"log/slog"
	"time"

	"github.com/sluice/sluice/internal/ops/audit"
	"github.com/sluice/sluice/internal/ops/maintain"
	"github.com/sluice/sluice/internal/stream"
)

// audit opens the tables anew, so that it believes nothing that an earlier look has read.
func (w *Watch) audit(ctx context.Context) {
	var report *audit.Report
	run, err := w.open(ctx, false)
	if err == nil {
		defer run.Stream.Close()
		report, err = audit.Quick(ctx, run, w.Inputs)
	} else if report = audit.OfError(err); report != nil {
		err = nil
	}
	w.mu.Lock()
	if err == nil && report.OK && len(w.unreadable) > 0 { // it takes two looks to tell a cut-off file from one that is being written
		report.OK, report.Problems = false, w.unreadable
	}
	w.mu.Unlock()
	switch {
	case ctx.Err() != nil:
		return
	case err != nil:
		slog.WarnContext(ctx, "cannot audit", "error", err)
		return
	case report.OK:
		slog.InfoContext(ctx, "audit passed", "events", report.Events, "files", report.Files)
	default:
		slog.ErrorContext(ctx, "audit failed", "problems", report.Problems)
	}
	if run.Stream != nil && run.Stream.Entry() > 0 {
		if err := run.Stream.SaveAudit(stream.Audit{Time: time.Now().UTC(), Problems: report.Problems}); err != nil {
			slog.WarnContext(ctx, "cannot keep the audit's result for the console", "error", err)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.audited, w.problems = time.Now(), report.Problems
}

func (w *Watch) maintain(ctx context.Context) {
	w.mu.Lock()
	isDue := w.snapshot.Ledger != nil && !w.isSuperseded // an outdated contract's retention must not be applied
	w.mu.Unlock()
	if !isDue {
		return
	}
	var r *maintain.Report
	run, err := w.open(ctx, true)
	if err == nil {
		defer run.Stream.Close()
		r, err = maintain.Run(ctx, run, maintain.Options{IsRoutine: true})
	}
	if ctx.Err() != nil {
		return
	} else if err != nil {
		slog.WarnContext(ctx, "cannot finish upkeep; the next turn does the rest", "error", err)
		return
	}
	slog.InfoContext(ctx, "upkeep done", "merged_files", r.Merged, "written_files", r.Written, "removed_dead_letters", r.Closed+r.Open,
		"removed_segments", r.Segments, "expired_snapshots", r.Snapshots, "deleted_files", r.Deleted)
	for _, note := range r.Notes {
		slog.InfoContext(ctx, "upkeep left something undone", "note", note)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.maintained = time.Now()
}
