package job

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/archive"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/past"
	"github.com/sluice/sluice/internal/pipelines"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/failure"
	"github.com/sluice/sluice/internal/transforms/repair"
)

// Rebuild lands all that another ledger has, with its past.
func (j *Job) Rebuild(ctx context.Context, of *ledger.State, in Inputs, done pipelines.Past) error {
	sources, err := j.rereaders(ctx, of, in, false)
	defer closeAll(sources)
	if err != nil {
		return err
	}
	j.land = func(s beam.Scope, source Source, units beam.PCollection) beam.PCollection {
		return pipelines.Rebuild(s, j.Stream.Sink, done, j.sizeLimit(), source.Read, units)
	}
	if err := j.Stream.Inherit(ctx, done.Earlier); err != nil {
		return err
	}
	hadLanded := j.Stream.Entry() > 0
	if err := j.Ingest(ctx, sources, nil); err != nil || !hadLanded || j.Stream.Sink.DryRun {
		return err
	}
	known, err := done.Store.Load(ctx)
	if err != nil {
		return err
	}
	known.Sort()
	// Wrappers come first, since their events have a past too. Those need another run, as one picks no letter that it has made.
	for _, unwrapped := range []bool{false, true} {
		sink := j.Stream.Sink
		sink.Run, sink.Command = icebergio.NewRun(), []string{"rebuild"}
		stream, err := icebergio.Open(ctx, sink)
		if err != nil {
			return err
		}
		own := &Job{Stream: stream, Runner: j.Runner, Stop: j.Stop}
		err = own.repeatPast(ctx, known, unwrapped)
		j.Report.Recovered, j.Report.Discarded = j.Report.Recovered+own.Report.Recovered, j.Report.Discarded+own.Report.Discarded
		if err := errors.Join(err, stream.Close()); err != nil {
			return err
		}
	}
	return nil
}

// idsPerRun bounds a pick, which travels with each pipeline.
const idsPerRun = 100_000

// repeatPast does to the dead letters of an earlier rebuild what has since been done to their originals.
func (j *Job) repeatPast(ctx context.Context, known *past.Past, unwrapped bool) error {
	var ids map[batch.Past][]string
	err := j.Stream.View(ctx, func(*ledger.State) error {
		ids = map[batch.Past][]string{}
		return j.Stream.EachLetter(ctx, icebergio.Pick{}, func(l *failure.Letter) error {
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
			pick := icebergio.Pick{IDs: some}
			err = j.amend(ctx, "rebuild", pick, func(s beam.Scope, units beam.PCollection) beam.PCollection {
				if outcome.Skip != "" {
					return pipelines.Discard(s, j.Stream.Sink, pick, outcome.Skip+" in the tables that these were rebuilt from", units)
				}
				return pipelines.Replay(s, j.Stream.Contract, j.Stream.Sink, pipelines.Cure{Pick: pick, Repair: repair.Of(outcome), AllowReorder: true}, units)
			})
		}
	}
	return err
}

// AcceptGaps follows a rebuild. It records as accepted losses what the old ledger has of topics and receivers and the new one
// still lacks, so that an audit expects that and an ingest goes on after it.
func (j *Job) AcceptGaps(ctx context.Context, of *ledger.State) error {
	var notes []ledger.Range
	err := j.Stream.View(ctx, func(state *ledger.State) error {
		notes = nil
		for _, t := range of.Sorted("") {
			notes = append(notes, gapNotes(t, state.Tracks[t.Key])...)
		}
		return nil
	})
	if err != nil || j.Stream.Sink.DryRun {
		return err
	}
	return j.Stream.Note(ctx, notes)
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
	if note.Losses = losses; len(losses) == 0 {
		return nil
	}
	return []ledger.Range{note}
}
