package transforms

import (
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
)

func TestAReplayWritesOnlyTheDeadLettersOfWrappersThatOpened(t *testing.T) {
	letters := []failure.DeadLetter{{Attempts: 1}, {Attempts: 2}, {Attempts: 2}, {Attempts: 3}}
	verdicts := []batch.Verdict{
		{Outcome: batch.Failed, Letters: 1}, {Outcome: batch.Opened, Letters: 2}, {Outcome: batch.Failed, Letters: 1},
	}
	kept := newLetters(letters, verdicts, "run")
	if len(kept) != 2 || kept[0].Attempts != 2 || kept[1].Attempts != 2 || !slices.Equal(kept[0].Replays, []string{"run"}) {
		t.Errorf("kept %+v", kept)
	}
}
