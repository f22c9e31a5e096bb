// Package resolve turns the outcomes of a replay or a discard into amendments of the dead letters that it picked.
package resolve

import (
	"cmp"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/failure"
)

func init() {
	register.DoFn1x1[batch.DeadLetters, batch.DeadLetters](&resolveFn{})
	register.DoFn3x0[batch.Records, func(batch.Facts), func(batch.DeadLetters)](&discardFn{})
}

// Letters takes Parse's dead-letter output in a replay. It returns the same
// batches with their Amendments, and as Letters only those that are new.
// The repair, if any, is as a resolution should name it.
func Letters(s beam.Scope, run, repair string, dead beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("Resolve"), &resolveFn{Run: run, Repair: repair}, dead)
}

type resolveFn struct {
	Run, Repair string

	// An attempt's letters are resolved at one time, so that their amendments can be joined.
	attempt string
	now     time.Time
}

func amend(all []failure.Amendment, row int64, change *failure.Change) []failure.Amendment {
	return failure.Amend(all, failure.Amendment{First: row, End: row + 1, Change: change})
}

func (fn *resolveFn) ProcessElement(in batch.DeadLetters) batch.DeadLetters {
	out := batch.DeadLetters{Stamp: in.Stamp, Skips: in.Skips, Repairs: in.Repairs, Duplicates: in.Duplicates, Deduped: in.Deduped}
	if in.Replay == nil || in.Void != nil {
		return out
	}
	if out.Replay = (&batch.Replay{File: in.Replay.File}); in.Attempt != fn.attempt {
		fn.attempt, fn.now = in.Attempt, time.Now()
	}
	var counts batch.Counts
	for _, tally := range in.Tallies {
		counts.Facts, counts.Skipped = counts.Facts+tally.Facts, counts.Skipped+tally.Skipped
	}
	changes, failed := fn.newChanges(), in.Letters
	for i, verdict := range in.Verdicts {
		picked, own := in.Replay.Picked[i], failed[:verdict.Letters]
		failed = failed[verdict.Letters:]
		change := changes.tried
		switch {
		case verdict.Outcome != batch.Failed:
			change = changes.recovered(verdict)
			counts.Recovered++
			for _, unwrapped := range own {
				unwrapped.Replays = []string{fn.Run}
				out.Letters = append(out.Letters, unwrapped)
			}
		case fn.Repair == "":
			change = changes.refreshed(&own[0])
			out.Failures = append(out.Failures, own[0].Diagnosis)
		default:
			out.Failures = append(out.Failures, changes.inGroup(picked.Group, "after the repair, ", own[0].Message))
		}
		out.Amendments = amend(out.Amendments, picked.Row, change)
	}
	for _, passed := range in.Replay.Passed {
		if out.Amendments = amend(out.Amendments, passed.Row, changes.tried); passed.IsHeld {
			out.Held++
		} else {
			out.Failures = append(out.Failures, changes.inGroup(passed.Group, "", passed.Why))
		}
	}
	slices.SortFunc(out.Amendments, func(a, b failure.Amendment) int { return cmp.Compare(a.First, b.First) })
	// A wrapper counted as one event, and may turn out to hold many.
	counts.DeadLetters = int64(len(out.Letters))
	counts.Events = counts.Facts + counts.DeadLetters + counts.Skipped - counts.Recovered
	out.Tallies = []batch.Tally{{Counts: counts}}
	return out
}

// changes lets the rows of a batch that fare alike share one Change.
type changes struct {
	*resolveFn
	tried *failure.Change

	last        batch.Verdict
	lastChange  *failure.Change
	byDiagnosis map[*failure.Diagnosis]*failure.Change
	byGroup     map[*failure.Diagnosis]*failure.Diagnosis
}

func (fn *resolveFn) newChanges() *changes {
	return &changes{
		resolveFn: fn, tried: &failure.Change{Replay: fn.Run},
		byDiagnosis: map[*failure.Diagnosis]*failure.Change{}, byGroup: map[*failure.Diagnosis]*failure.Diagnosis{},
	}
}

func (c *changes) recovered(verdict batch.Verdict) *failure.Change {
	if verdict.Facts, verdict.Letters = 0, 0; c.lastChange == nil || verdict != c.last {
		c.last, c.lastChange = verdict, &failure.Change{Replay: c.Run, Status: failure.Recovered, Resolution: c.resolution(verdict), Time: c.now}
	}
	return c.lastChange
}

func (c *changes) refreshed(l *failure.Letter) *failure.Change {
	if c.byDiagnosis[l.Diagnosis] == nil {
		c.byDiagnosis[l.Diagnosis] = &failure.Change{Replay: c.Run, Diagnosis: l.Diagnosis, ContractVersion: l.ContractVersion}
	}
	return c.byDiagnosis[l.Diagnosis]
}

// inGroup reports a failure under the fingerprint that its row keeps, so that this picks it again. A group's first message stands for all.
func (c *changes) inGroup(group *failure.Diagnosis, prefix, message string) *failure.Diagnosis {
	if c.byGroup[group] == nil {
		c.byGroup[group] = &failure.Diagnosis{Type: group.Type, Fingerprint: group.Fingerprint, Message: prefix + message}
	}
	return c.byGroup[group]
}

func (fn *resolveFn) resolution(verdict batch.Verdict) string {
	text := "replayed"
	if fn.Repair != "" {
		text = "repaired with " + fn.Repair
	}
	switch {
	case verdict.Outcome == batch.Skipped:
		return text + "; skipped: " + verdict.Skip
	case verdict.Outcome == batch.Opened:
		return text + "; the envelope opened"
	case verdict.Repair != "":
		return text + "; mended by the contract's repair " + verdict.Repair
	}
	return text
}

// Discard closes the letters of a PCollection of batch.Records. It has the two outputs of Parse, and no facts.
func Discard(s beam.Scope, reason string, records beam.PCollection) (facts, deadLetters beam.PCollection) {
	return beam.ParDo2(s.Scope("Discard"), &discardFn{Reason: reason}, records)
}

type discardFn struct {
	Reason string
}

func (fn *discardFn) ProcessElement(in batch.Records, emitFacts func(batch.Facts), emitDead func(batch.DeadLetters)) {
	out := batch.DeadLetters{Stamp: in.Stamp}
	if in.Replay != nil {
		change := &failure.Change{Status: failure.Discarded, Resolution: fn.Reason, Time: time.Now()}
		for _, picked := range in.Replay.Picked {
			out.Amendments = amend(out.Amendments, picked.Row, change)
		}
		out.Replay, out.Tallies = &batch.Replay{File: in.Replay.File}, []batch.Tally{{Counts: batch.Counts{Discarded: int64(len(in.Replay.Picked))}}}
	}
	emitFacts(batch.Facts{Stamp: in.Stamp})
	emitDead(out)
}
