package transforms

import (
	"cmp"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

func init() {
	register.DoFn3x0[batch.Tally, func(batch.Amendments), func(batch.Tally)](&resolveFn{})
	register.DoFn3x0[batch.Records, func(batch.Amendments), func(batch.Tally)](&discardFn{})
	register.Emitter1[batch.Amendments]()
}

// Resolve turns the verdicts in the tally of a replay into a PCollection of batch.Amendments for the dead letters that it picked.
// It also returns the tally as the ledger counts a replay. The repair, if any, is as a resolution should name it.
func Resolve(s beam.Scope, c *contract.Contract, run, repair string, verdicts beam.PCollection) (amendments, tally beam.PCollection) {
	return beam.ParDo2(s.Scope("Resolve"), &resolveFn{Run: run, Repair: repair, ContractVersion: c.Version()}, verdicts)
}

type resolveFn struct {
	Run, Repair, ContractVersion string

	// An attempt's letters are resolved at one time, so that their amendments can be joined.
	attempt string
	now     time.Time
}

func amend(all []failure.Amendment, row int64, change *failure.Change) []failure.Amendment {
	return failure.Amend(all, failure.Amendment{First: row, End: row + 1, Change: change})
}

func (fn *resolveFn) ProcessElement(in batch.Tally, emitAmendments func(batch.Amendments), emitTally func(batch.Tally)) {
	amendments := batch.Amendments{Stamp: in.Stamp}
	out := batch.Tally{
		Stamp: in.Stamp, Skips: in.Skips, Repairs: in.Repairs, Duplicates: in.Duplicates, Deduped: in.Deduped,
		Overflows: in.Overflows, Changes: in.Changes,
	}
	if in.Replay != nil && in.Abort == nil {
		if in.Attempt != fn.attempt {
			fn.attempt, fn.now = in.Attempt, time.Now()
		}
		amendments.File, amendments.Items = in.Replay.File, fn.resolve(&in, &out)
	}
	emitAmendments(amendments)
	emitTally(out)
}

// resolve returns the amendments for a batch's verdicts, and counts them in out.
func (fn *resolveFn) resolve(in, out *batch.Tally) (amendments []failure.Amendment) {
	parsed, changes := in.Total(), fn.newChanges()
	counts := batch.Counts{Facts: parsed.Facts, Skipped: parsed.Skipped}
	for i, verdict := range in.Verdicts {
		picked, change := in.Replay.Picked[i], changes.tried
		switch {
		case verdict.Outcome != batch.Failed:
			change = changes.recovered(verdict)
			counts.Recovered++
			counts.DeadLetters += int64(verdict.Letters)
		case fn.Repair == "":
			change = changes.refreshed(verdict.Failure)
			out.Failures = append(out.Failures, verdict.Failure)
		default:
			out.Failures = append(out.Failures, changes.inGroup(picked.Group, "after the repair, ", verdict.Failure.Message))
		}
		amendments = amend(amendments, picked.Row, change)
	}
	for _, passed := range in.Replay.Passed {
		amendments = amend(amendments, passed.Row, changes.tried)
		if passed.IsHeld {
			out.Held++
		} else {
			out.Failures = append(out.Failures, changes.inGroup(passed.Group, "", passed.Why))
		}
	}
	slices.SortFunc(amendments, func(a, b failure.Amendment) int { return cmp.Compare(a.First, b.First) })
	// A wrapper counted as one event, and may turn out to hold many.
	counts.Events = counts.Facts + counts.DeadLetters + counts.Skipped - counts.Recovered
	out.Ranges = []batch.RangeCounts{{Counts: counts}}
	return amendments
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
	verdict.Facts, verdict.Letters, verdict.Failure, verdict.Route = 0, 0, nil, ""
	if c.lastChange == nil || verdict != c.last {
		c.last, c.lastChange = verdict, &failure.Change{
			Replay: c.Run, Status: failure.Recovered, Resolution: c.resolution(verdict), Time: c.now,
		}
	}
	return c.lastChange
}

func (c *changes) refreshed(d *failure.Diagnosis) *failure.Change {
	if c.byDiagnosis[d] == nil {
		c.byDiagnosis[d] = &failure.Change{Replay: c.Run, Diagnosis: d, ContractVersion: c.ContractVersion}
	}
	return c.byDiagnosis[d]
}

// inGroup reports a failure under the fingerprint that its row keeps, so that this picks it again. A group's first message stands for all.
func (c *changes) inGroup(group *failure.Diagnosis, prefix, message string) *failure.Diagnosis {
	if c.byGroup[group] == nil {
		c.byGroup[group] = &failure.Diagnosis{
			Type: group.Type, Fingerprint: group.Fingerprint, Route: group.Route, Message: prefix + message,
		}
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

// Discard closes the dead letters of a PCollection of batch.Records. It has the outputs of Resolve.
func Discard(s beam.Scope, reason string, records beam.PCollection) (amendments, tally beam.PCollection) {
	return beam.ParDo2(s.Scope("Discard"), &discardFn{Reason: reason}, records)
}

type discardFn struct {
	Reason string
}

func (fn *discardFn) ProcessElement(in batch.Records, emitAmendments func(batch.Amendments), emitTally func(batch.Tally)) {
	amendments, tally := batch.Amendments{Stamp: in.Stamp}, batch.Tally{Stamp: in.Stamp}
	if in.Replay != nil {
		change := &failure.Change{Status: failure.Discarded, Resolution: fn.Reason, Time: time.Now()}
		for _, picked := range in.Replay.Picked {
			amendments.Items = amend(amendments.Items, picked.Row, change)
		}
		amendments.File = in.Replay.File
		tally.Ranges = []batch.RangeCounts{{Counts: batch.Counts{Discarded: int64(len(in.Replay.Picked))}}}
	}
	emitAmendments(amendments)
	emitTally(tally)
}
