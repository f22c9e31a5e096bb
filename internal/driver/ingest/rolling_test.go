package ingest_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/stream/ledger"
)

const (
	withoutChannel = "fields: {id: int}\n"
	withChannel    = "fields: {id: long, channel: string}\n"
)

func onChannel(id int) string { return fmt.Sprintf(`{"id":%d,"channel":"app"}`+"\n", id) }

// channelsFrom returns the channels of the facts from an id on.
func channelsFrom(s *harness.Fixture, id int) (channels []string) {
	for _, r := range s.Rows("facts") {
		if n, _ := strconv.Atoi(r.Text("id")); n >= id {
			channels = append(channels, r.Text("channel"))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(channels)))
}

func TestAnOldFollowerStandsDownAndKeepsReceiving(t *testing.T) {
	t.Parallel()
	s := harness.NewFixture(t)
	s.Contract(withoutChannel)
	in := s.Write("in", onChannel(0))
	old := s.StartEndpoint("ingest", in, "--commit-every", "20ms", "--metrics", "127.0.0.1:0", "--maintain-every", "50ms")
	s.AwaitFacts(1)

	s.Contract(withChannel + "partition: [channel]\n")
	newer := s.StartEndpoint("ingest", in, "--commit-every", "200ms")
	sent := 1
	s.Eventually("the old follower stands down", func() bool {
		s.Append("in", onChannel(sent))
		sent++
		return strings.Contains(old.Said.String(), "standing down")
	})
	s.AwaitRoute(old.Process, "/metrics", `sluice_superseded{stream="orders"} 1`)
	s.Append("in", onChannel(sent))
	if status := old.Ask("POST", "/", onChannel(sent+1)); status != http.StatusOK {
		t.Fatalf("the old follower answers %d", status)
	}
	s.AwaitFacts(sent + 2)
	s.Stops(newer.Process, "")

	// It stays down, also with no rival left.
	s.Append("in", onChannel(sent+2))
	s.Stops(old.Process, "standing down")
	if got := channelsFrom(s, sent); len(s.Lines("facts")) != sent+2 || !slices.Equal(got, []string{"app"}) {
		t.Fatalf("%d facts of %d, with the channels %q", len(s.Lines("facts")), sent+2, got)
	}
	if spec := s.Table("facts").Spec(); spec.NumFields() != 1 {
		t.Errorf("the old follower has set the partitioning back to %s", spec)
	}
	s.Ingest(1, 0, in)
}

func TestStartingTheOldContractAfreshRollsBack(t *testing.T) {
	t.Parallel()
	s := harness.NewFixture(t)
	s.Contract("fields: {id: long, channel: string}\n")
	in := s.Write("in", onChannel(0))
	newer := s.Start("ingest", in, "--follow", "--commit-every", "20ms")
	s.AwaitFacts(1)
	s.Contract("fields: {id: long}\n")
	s.Ingest(1, 0, s.Write("other", onChannel(1)))
	s.AwaitText(&newer.Said, "standing down")
	s.Ingest(1, 0, s.Append("in", onChannel(2)))
	s.Stops(newer, "")
	s.Has("facts", "channel", "app", "<nil>", "<nil>")
}

func TestAReplayOrTheSameContractMakesNoFollowerStandDown(t *testing.T) {
	t.Parallel()
	s := harness.NewFixture(t)
	s.Contract("fields: {id: long, channel: string}\n")
	follower := s.Start("ingest", s.Write("in", onChannel(0)+`{"id":1}`+"\n"), "--follow", "--commit-every", "20ms")
	s.AwaitFacts(1)
	s.Ingest(1, 0, s.Write("other", onChannel(2)))
	s.Contract("fields: {id: long, channel: {type: string, optional: true}}\n")
	s.Replay(1, 0, "--all")
	s.Append("in", onChannel(3))
	s.AwaitFacts(4)
	s.Stops(follower, "")
}

func TestAnEarlierIngestCommitsNothingAfterALaterOne(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(withoutChannel)
	s.Write("in", onChannel(0))
	rival := s.Before("commit", "orders_ledger", func(string) {
		s.Contract(withChannel)
		s.Ingest(1, 0, s.Write("other", onChannel(1)))
	})
	s.Writer = ledger.Writer{Contract: "old", Started: time.Now().UnixNano()}
	_, err := s.Intercepted(rival, 0, s.IngestJob)
	if err == nil || !strings.Contains(err.Error(), "started later") {
		t.Fatalf("it ended with %v", err)
	}
	s.Ingest(1, 0, s.Path("in"))
	s.Has("facts", "channel", "app", "app")
}

func TestALaterIngestThatLosesTheRaceStillTakesOver(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("in", harness.Orders(0, 10))
	rival := s.Before("commit", "orders_ledger", func(string) { s.Ingest(9, 1, s.Path("in")) })
	later := ledger.Writer{Contract: "new", Started: time.Now().Add(time.Hour).UnixNano()}
	s.Writer = later
	var last ledger.Writer
	_, err := s.Intercepted(rival, 0, func(run *driver.Run) error {
		err := s.IngestJob(run)
		return errors.Join(err, run.Stream.View(s.Context(), func(state *ledger.State) error {
			last = state.Last.Writer
			return nil
		}))
	})
	if err != nil || last != later {
		t.Fatalf("the ledger's writer is %+v (%v)", last, err)
	}
	// That writer's clock is an hour fast, and an ingest that starts now comes after it all the same.
	s.Ingest(9, 1, s.Append("in", harness.Orders(10, 20)))
	s.HoldsOrders(20, false)
}

func TestTwoWatchesSendEachAlertOnce(t *testing.T) {
	t.Parallel()
	s := harness.NewFixture(t)
	hook := s.AlertHook("new_fingerprint: true, failure_rate: {above: 8%}")
	in := s.Write("in", harness.Orders(0, 100))
	watches := []*harness.Process{s.Watched(in), s.Watched(in)}
	for _, p := range watches {
		s.AwaitRoute(p, "/metrics", `sluice_alert_firing{alert="failure_rate",stream="orders"} 1`,
			`sluice_alerts_undelivered{stream="orders"} 0`)
	}
	s.AwaitText(&hook.Got, "failure_rate")
	// Whichever held the lease, a third watch is left to tell of the end.
	last := s.Watched(in)
	s.AwaitRoute(last, "/readyz", "ok")
	for _, p := range watches {
		s.EndWatched(p)
	}
	s.Append("in", strings.Repeat(harness.Order(1), 100))
	s.AwaitText(&hook.Got, "resolved")
	s.EndWatched(last)
	got := hook.Got.String()
	if strings.Count(got, `"failure_rate","status":"firing"`) != 1 ||
		strings.Count(got, "resolved") != 1 || strings.Count(got, `"new_fingerprint"`) > 1 {
		t.Fatalf("the webhook got %s", got)
	}
}
