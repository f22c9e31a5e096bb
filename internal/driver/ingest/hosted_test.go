package ingest

import (
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/round"
)

// standInJob takes the place of planFn and of the workers after it.
type standInJob struct {
	*hosted
	t       *testing.T
	mailbox round.Mailbox
	begun   int
	sum     chan batch.Report
}

func runRounds(t *testing.T, rounds int, overlaps bool) *standInJob {
	t.Helper()
	j := &standInJob{
		hosted: &hosted{spec: streamingSpec{Workers: 1}, rounds: make(chan *handover)},
		t:      t, mailbox: round.Mailbox{Folder: t.TempDir(), Run: t.Name()}, sum: make(chan batch.Report, 1),
	}
	j.overdue.Store(int64(leastOverdue))
	go func() {
		j.sum <- j.Run(t.Context(), round.Pipeline{Overlaps: overlaps}, make([]batch.Unit, rounds*roundUnitsPerWorker))
	}()
	return j
}

// hasBegun takes all rounds that the planner offers, and checks how many there have been.
func (j *standInJob) hasBegun(want int) {
	j.t.Helper()
	for isOffering := true; isOffering; {
		select {
		case next := <-j.rounds:
			next.reports <- j.mailbox.Open(strconv.Itoa(j.begun))
			j.begun++
		case <-time.After(leastOverdue / 10):
			isOffering = false
		}
	}
	if j.begun != want {
		j.t.Fatalf("%d rounds have begun, and not %d", j.begun, want)
	}
}

func (j *standInJob) end(round int, err error) {
	j.t.Helper()
	report := batch.Report{Error: fault.From(err)}
	report.Facts = 1
	if err := j.mailbox.Send(j.t.Context(), strconv.Itoa(round), report); err != nil {
		j.t.Fatal(err)
	}
}

func TestTwoRoundsAreInFlightAndMayEndInAnyOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := runRounds(t, 3, true)
		j.hasBegun(2)
		j.end(1, nil)
		j.hasBegun(3)
		j.end(2, nil)
		j.end(0, nil)
		if sum := <-j.sum; sum.Facts != 3 || sum.Dropped != 0 || sum.Error != nil {
			t.Errorf("%+v", sum)
		}
	})
}

func TestRoundsThatMustKeepTheirOrderTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := runRounds(t, 2, false)
		j.hasBegun(1)
		j.end(0, nil)
		j.hasBegun(2)
		j.end(1, nil)
		if sum := <-j.sum; sum.Facts != 2 {
			t.Errorf("%+v", sum)
		}
	})
}

func TestAfterAFailedRoundTheOneInFlightIsAwaitedAndNoneBegins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := runRounds(t, 4, true)
		j.hasBegun(2)
		j.end(0, errors.New("the catalog is away"))
		j.hasBegun(2)
		j.end(1, nil)
		if sum := <-j.sum; sum.Facts != 2 || sum.Dropped != 2*roundUnitsPerWorker || sum.Error == nil {
			t.Errorf("%+v", sum)
		}
	})
}
