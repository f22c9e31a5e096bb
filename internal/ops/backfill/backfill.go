// Package backfill parses landed events again with today's contract, and replaces their rows in the same tables.
//
// It takes three steps. It pairs each row of the range with its event, as a deep audit does. A pipeline then parses those events
// into new files. Last, it copies the old files without the paired rows, and commits all in one entry of the ledger.
// So a backfill that stops before that has changed no row, and one that stops after it is finished by the next run.
package backfill

import (
	"context"
	"errors"
	"maps"
	"os"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/reread"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/pipelines"
)

// Range is from Since up to Until, on the time column of each table's partitions. A zero time is no bound.
type Range struct{ Since, Until time.Time }

// Report counts the rows of the range that stay. The run's report has the events that were parsed again.
type Report struct {
	// Kept rows have no event that can be read again. Filled counts those of them that got a value from _unknown.
	Kept, Filled int64
	Gone         []batch.SourceError
}

type backfill struct {
	Report
	run    *driver.Run
	inputs sources.Inputs
	within Range
}

// errOvertaken says that rows of the range were deleted or replaced while it ran.
var errOvertaken = errors.New("the rows or their sources kept changing, so nothing was replaced; run this again")

// mostTries bounds how often a rival has a step done again.
const mostTries = 5

// Run backfills a range.
func Run(ctx context.Context, run *driver.Run, inputs sources.Inputs, within Range) (r Report, err error) {
	err = fault.Retry(ctx, run.Stream.Spec().RetryFor, func() (err error) {
		for range mostTries {
			b := &backfill{run: run, inputs: inputs, within: within}
			if err = b.try(ctx); !errors.Is(err, errOvertaken) {
				r = b.Report
				return err
			}
		}
		return fault.Permanentf("%w", err)
	})
	if err == nil {
		err = fault.Retry(ctx, run.Stream.Spec().RetryFor, func() error { return run.Stream.UpdateCurrent(ctx) })
	}
	return r, err
}

func (b *backfill) try(ctx context.Context) error {
	opened := b.run.Stream
	staged := opened.Begin()
	m, err := opened.Snapshot(ctx)
	if err != nil {
		return err
	} else if !m.HasTables() || m.Last.Number == 0 {
		return fault.Permanentf("the stream %s has landed nothing here, so there is nothing to backfill", opened.Contract.Name)
	}
	p, err := b.pair(ctx, m)
	if err == nil && p.count > 0 {
		err = b.parse(ctx, m, p, staged)
	}
	if err != nil {
		return err
	} else if staged.Events != p.count {
		return fault.Permanentf("%d events have rows, but %d were read again; if the contract's envelope has changed, rebuild, and else run this again",
			p.count, staged.Events)
	}
	for range mostTries {
		swaps, err := b.takeOut(ctx, p)
		landed := len(swaps) == 0 || opened.Spec().IsDryRun()
		if err == nil && !landed {
			landed, err = opened.Replace(ctx, staged, swaps)
		}
		if err != nil {
			return err
		}
		if landed {
			b.run.Note(staged.Report)
			return nil
		}
		if opened.IsFenced(staged) {
			break
		}
	}
	return errOvertaken
}

// parse leaves the selection where the workers' reports go, which are swept if a kill leaves them.
func (b *backfill) parse(ctx context.Context, m stream.Snapshot, p *pairing, staged *stream.Staged) error {
	spec, folder := b.run.Stream.Spec(), b.run.Mailbox().Folder
	if b.run.Runner.InProcess() {
		scratch, err := os.MkdirTemp("", "sluice-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(scratch)
		folder = "file://" + scratch
	}
	uri := folder + "/selection-" + stream.NewRun()
	storage, err := spec.Lake.StorageAt(uri)
	if err != nil {
		return err
	}
	defer func() { _ = storage.Remove(uri) }() // it has no payload
	if err := p.selection.Save(storage, uri); err != nil {
		return err
	}
	of := m.Clone()
	maps.DeleteFunc(of.Tracks, func(key string, t *ledger.Track) bool { return t.IsFile && p.selection.Events[key] == nil })
	p.selection = nil
	earlier := b.run.Stream.Contract.WithRetiredRepairs(p.identity.Kept)
	return reread.Stage(ctx, b.run, of, b.inputs, func(reader source.Reader) round.Graph {
		return func(s beam.Scope, units beam.PCollection) beam.PCollection {
			return pipelines.Backfill(s, spec, uri, earlier, reader.Read, units)
		}
	}, staged)
}
