package maintain

import (
	"context"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
	"github.com/sluice/sluice/internal/round/progress"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// expireLetters removes closed ones by when they were closed, and open ones by when they failed.
func (u *upkeep) expireLetters(ctx context.Context, m stream.Snapshot) error {
	retention, t := u.stream.Contract.Retention, m.Letters
	closedBefore, openBefore := u.cutoff(retention.Closed), u.cutoff(retention.Open)
	if retention.Closed == 0 && retention.Open == 0 {
		return nil
	}
	tails := map[string]bool{} // such a letter says what to do with its record once that is whole
	for _, track := range m.Tracks {
		if track.File.Tail != nil && !track.Gone {
			tails[track.File.Tail.Letter] = true
		}
	}
	isDue := func(l *failure.DeadLetter) bool {
		if l.Status == failure.Open {
			return l.FailureTime.Before(openBefore)
		}
		return l.ResolvedTime.Before(closedBefore) && (l.Status != failure.Recovered || !tails[l.ID])
	}
	latest := max(closedBefore.UnixMicro(), openBefore.UnixMicro())
	tasks, err := t.Tasks(ctx, iceberg.LessThan(iceberg.Reference("failure_time"), iceberg.Timestamp(latest)))
	for i := 0; i < len(tasks) && err == nil && !progress.From(ctx).Stopping(); i++ {
		err = u.expireFrom(ctx, t, tasks[i], isDue)
	}
	return err
}

func (u *upkeep) expireFrom(ctx context.Context, t *lake.Table, task lake.Task, isDue func(*failure.DeadLetter) bool) error {
	var closed, open int64
	expired := outcomes.New()
	err := u.stream.DeadLettersAt(t).EachOwn(ctx, task, append(outcomes.Columns(), tables.ID,
		tables.FailureTime, tables.ResolvedTime), func(l *failure.DeadLetter) error {
		if !isDue(l) {
			return nil
		}
		expired.AddLetter(l, outcomes.Expired)
		if l.Status == failure.Open {
			open++
		} else {
			closed++
		}
		return nil
	})
	if err != nil || closed+open == 0 {
		return err
	}
	landed := u.dryRun
	if !u.dryRun {
		if err = outcomes.StoreOf(u.stream).Save(expired); err == nil {
			landed, err = u.stream.MergeLetters(ctx, t, []lake.Task{task}, isDue)
		}
	}
	if landed {
		u.Closed, u.Open = u.Closed+closed, u.Open+open
	} else if err == nil {
		u.notef("another run has changed a file of %s meanwhile, so its old dead letters stay for now", t.Name)
	}
	return err
}

// expireArchive removes only what has landed, and each receiver's oldest first. The ledger is told before, so that an audit expects it.
func (u *upkeep) expireArchive(ctx context.Context, m stream.Snapshot) error {
	age := u.stream.Contract.Retention.Archive
	if age == 0 {
		return nil
	}
	a, err := sources.Archive(u.run)
	if err != nil {
		return err
	}
	segments, err := a.List(ledger.NewState())
	if err != nil {
		return err
	}
	var due []lake.Stored
	var notes []ledger.Range
	stays := map[string]bool{}
	for _, s := range segments {
		if stays[s.Key] = stays[s.Key] || !s.Modified.Before(u.cutoff(age)) ||
			m.Tracks[s.Key].Gaps(s.Number, s.Number+1) != nil; stays[s.Key] {
			continue
		}
		if len(notes) == 0 || notes[len(notes)-1].Key != s.Key {
			notes = append(notes, ledger.Range{Key: s.Key, URI: s.Key})
		}
		notes[len(notes)-1].Expired, due = s.Number+1, append(due, lake.Stored{URI: s.URI, Size: s.Size})
	}
	if !u.dryRun {
		if err := u.stream.Note(ctx, notes); err != nil {
			return err
		}
	}
	if err := u.deleteAll(a.Storage, due, &u.Segments); err != nil {
		return err
	}
	return u.expireCopies(m, u.cutoff(age))
}

func (u *upkeep) expireCopies(m stream.Snapshot, before time.Time) error {
	copies, err := sources.Copies(u.run)
	if err != nil {
		return err
	}
	all, err := copies.List("")
	var due []lake.Stored
	for i := 0; i < len(all) && err == nil; i++ {
		c, isLast := all[i], i+1 == len(all) || all[i+1].Key != all[i].Key
		if track := m.Tracks[c.Key]; track == nil || !c.Modified.Before(before) ||
			track.Gaps(c.Start, c.End) != nil || isLast && c.Start == c.End {
			continue
		}
		due = append(due, c.Stored)
		if isLast && !u.dryRun { // collect goes on from there
			err = copies.Save(ledger.Range{Key: c.Key, URI: c.Partition(), Start: c.End, End: c.End}, &archive.Draft{})
		}
	}
	if err != nil {
		return err
	}
	return u.deleteAll(copies.Storage, due, &u.Segments)
}
