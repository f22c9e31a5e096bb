// Package resolve writes Parse's verdicts into the dead letters that a replay picked.
package resolve

import (
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/schemas/batch"
	"github.com/sluice/sluice/schemas/failure"
)

func init() {
	register.DoFn1x1[batch.DeadLetters, batch.DeadLetters](&resolveFn{})
}

// rememberedReplays is how many replays a dead letter names. A replay that plans
// again, after losing a race, passes over the letters that name it.
const rememberedReplays = 8

// Letters takes Parse's dead-letter output in a replay. It returns the same
// batches with their Rewritten rows, and as Letters only those that are new.
// The repair, if any, is as a resolution should name it.
func Letters(s beam.Scope, run, repair string, dead beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("Resolve"), &resolveFn{Run: run, Repair: repair}, dead)
}

type resolveFn struct {
	Run, Repair string
}

func (fn *resolveFn) ProcessElement(in batch.DeadLetters) batch.DeadLetters {
	out := batch.DeadLetters{Stamp: in.Stamp, Skips: in.Skips}
	if in.Replay == nil || in.Void != nil {
		return out
	}
	out.Rewritten = slices.Clone(in.Replay.Letters)
	var counts batch.Counts
	for _, tally := range in.Tallies {
		counts.Facts, counts.Skipped = counts.Facts+tally.Facts, counts.Skipped+tally.Skipped
	}
	now, failed := time.Now(), in.Letters
	for i, verdict := range in.Verdicts {
		letter, own := &out.Rewritten[in.Replay.Picked[i]], failed[:verdict.Letters]
		failed = failed[verdict.Letters:]
		fn.countAttempt(letter)
		if verdict.Outcome == batch.Failed {
			if fn.Repair == "" {
				letter.Diagnosis, letter.ContractVersion = own[0].Diagnosis, own[0].ContractVersion
				out.Failures = append(out.Failures, letter.Diagnosis)
			} else {
				out.Failures = append(out.Failures, inGroupOf(letter, "after the repair, "+own[0].Message))
			}
			continue
		}
		letter.Close(failure.Recovered, fn.resolution(verdict), now)
		counts.Recovered++
		for _, unwrapped := range own {
			unwrapped.Replays = []string{fn.Run}
			out.Letters = append(out.Letters, unwrapped)
		}
	}
	for _, u := range in.Replay.Unrepaired {
		letter := &out.Rewritten[u.Letter]
		fn.countAttempt(letter)
		out.Failures = append(out.Failures, inGroupOf(letter, u.Why))
	}
	// A wrapper counted as one event, and may turn out to hold many.
	counts.DeadLetters = int64(len(out.Letters))
	counts.Events = counts.Facts + counts.DeadLetters + counts.Skipped - counts.Recovered
	out.Tallies = []batch.Tally{{Counts: counts}}
	return out
}

// inGroupOf reports a failure under the fingerprint that its row keeps, so that this picks it again.
func inGroupOf(letter *failure.Letter, message string) *failure.Diagnosis {
	return &failure.Diagnosis{Type: letter.Type, Fingerprint: letter.Fingerprint, Message: message}
}

func (fn *resolveFn) countAttempt(letter *failure.Letter) {
	letter.Attempts++
	letter.Replays = append(slices.Clone(letter.Replays[max(0, len(letter.Replays)+1-rememberedReplays):]), fn.Run)
}

func (fn *resolveFn) resolution(verdict batch.Verdict) string {
	text := "replayed"
	if fn.Repair != "" {
		text = "repaired with " + fn.Repair
	}
	switch verdict.Outcome {
	case batch.Skipped:
		return text + "; skipped: " + verdict.Skip
	case batch.Opened:
		return text + "; the envelope opened"
	default:
		return text
	}
}
