package reread

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/replay"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/parser/repair"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/deadletter"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/internal/stream/outcomes"
	"github.com/sluice/sluice/pipelines"
)

// Rebuild lands all that another ledger has, with its past.
func Rebuild(ctx context.Context, r *driver.Run, of *ledger.State, in sources.Inputs, done outcomes.History) error {
	o := in.Options(r)
	readers, err := in.Reread(of, o)
	if err != nil {
		return err
	}
	if err := r.Stream.Inherit(ctx, done.Earlier); err != nil {
		return err
	}
	hadLanded := r.Stream.Entry() > 0
	for _, reader := range readers {
		graph := func(s beam.Scope, units beam.PCollection) beam.PCollection {
			return pipelines.Rebuild(s, o.Spec, done, o.Limit(), reader.Read, units)
		}
		if err := r.Drain(ctx, r.WorkOn(reader, graph)); err != nil {
			return err
		}
	}
	if r.IsStopped() {
		return driver.ErrInterrupted
	}
	if !hadLanded || o.Spec.IsDryRun() {
		return nil
	}
	known, err := done.Store.Load()
	if err != nil {
		return err
	}
	known.Sort()
	// Wrappers come first, since their events have a past too. Those need another run, as one picks no letter that it has made.
	for _, unwrapped := range []bool{false, true} {
		spec := o.Spec
		spec.Run = stream.NewRun()
		opened, err := stream.Open(ctx, spec)
		if err != nil {
			return err
		}
		own := &driver.Run{Stream: opened, Runner: r.Runner, Stop: r.Stop}
		err = repeatPast(ctx, own, known, unwrapped)
		r.Report.Recovered += own.Report.Recovered
		r.Report.Discarded += own.Report.Discarded
		if err := errors.Join(err, opened.Close()); err != nil {
			return err
		}
	}
	return nil
}

// idsPerRun bounds a pick, which travels with each pipeline.
const idsPerRun = 100_000

// repeatPast does to the dead letters of an earlier rebuild what has since been done to their originals.
func repeatPast(ctx context.Context, r *driver.Run, known *outcomes.Set, unwrapped bool) error {
	var ids map[batch.Past][]string
	err := r.Stream.View(ctx, func(*ledger.State) error {
		ids = map[batch.Past][]string{}
		return r.Stream.DeadLetters().EachLetter(ctx, deadletter.Pick{}, func(l *failure.DeadLetter) error {
			if outcome, ok := known.Of(l); ok && l.Unwrapped == unwrapped {
				ids[outcome] = append(ids[outcome], strings.Clone(l.ID))
			}
			return nil
		})
	})
	for outcome, all := range ids {
		for some := range slices.Chunk(all, idsPerRun) {
			if err != nil {
				return err
			}
			pick, command := deadletter.Pick{IDs: some}, []string{"rebuild"}
			if outcome.Skip != "" {
				err = replay.DiscardAs(ctx, r, pick, outcome.Skip+" in the tables that these were rebuilt from", command)
			} else {
				err = replay.RunAs(ctx, r, deadletter.Request{Pick: pick, Repair: repair.Of(outcome), AllowReorder: true}, command)
			}
		}
	}
	return err
}

// AcceptGaps follows a rebuild. It records as accepted losses what the old ledger has of topics and receivers and the new one
// still lacks, so that an audit expects that and an ingest goes on after it.
func AcceptGaps(ctx context.Context, r *driver.Run, of *ledger.State) error {
	var notes []ledger.Range
	err := r.Stream.View(ctx, func(state *ledger.State) error {
		notes = nil
		for _, t := range of.Sorted("") {
			notes = append(notes, gapNotes(t, state.Tracks[t.Key])...)
		}
		return nil
	})
	if err != nil || r.Stream.Spec().IsDryRun() {
		return err
	}
	return r.Stream.Note(ctx, notes)
}

// gapNotes takes a source's track in the old ledger, and that in the new one, which may be nil.
func gapNotes(old, own *ledger.Track) (notes []ledger.Range) {
	var losses []ledger.Loss
	for _, gap := range old.Beyond(own) {
		losses = append(losses, ledger.Loss{Start: gap[0], End: gap[1], Accepted: true})
	}
	if !old.IsFile && !strings.HasPrefix(old.Key, archive.KeyPrefix) {
		for _, loss := range losses {
			notes = append(notes, ledger.Range{Key: old.Key, URI: old.URI, Start: loss.Start, End: loss.End, Losses: []ledger.Loss{loss}})
		}
		return notes
	}
	// Files and segments may be restored, so their gaps stay open.
	if old.IsFile && (own == nil || own.Gone) {
		return nil
	}
	losses = append(losses, old.Losses...)
	note := ledger.Range{Key: old.Key, URI: old.URI, Expired: old.Expired}
	if own != nil {
		note.URI = own.URI
		losses = slices.DeleteFunc(losses, func(loss ledger.Loss) bool { return slices.Contains(own.Losses, loss) })
	}
	note.Losses = losses
	if len(losses) == 0 {
		return nil
	}
	return []ledger.Range{note}
}
