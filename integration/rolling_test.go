package integration

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/stream/ledger"
)

const (
	withoutChannel = "fields: {id: int}\n"
	withChannel    = "fields: {id: long, channel: string}\n"
)

func onChannel(id int) string { return fmt.Sprintf(`{"id":%d,"channel":"app"}`+"\n", id) }

func (s *fixture) awaitFacts(n int) {
	s.Helper()
	s.eventually(fmt.Sprint(n, " facts have landed"), func() bool { return len(s.lines("facts")) == n })
}

// channelsFrom returns the channels of the facts from an id on.
func (s *fixture) channelsFrom(id int) (channels []string) {
	for _, r := range s.rows("facts") {
		if n, _ := strconv.Atoi(r.text("id")); n >= id {
			channels = append(channels, r.text("channel"))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(channels)))
}

func TestAnOldFollowerStandsDownAndKeepsReceiving(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.contract(withoutChannel)
	in := s.write("in", onChannel(0))
	old := s.startEndpoint("ingest", in, "--commit-every", "20ms", "--metrics", "127.0.0.1:0", "--maintain-every", "50ms")
	s.awaitFacts(1)

	s.contract(withChannel + "partition: [channel]\n")
	newer := s.startEndpoint("ingest", in, "--commit-every", "200ms")
	sent := 1
	s.eventually("the old follower stands down", func() bool {
		s.append("in", onChannel(sent))
		sent++
		return strings.Contains(old.said.String(), "standing down")
	})
	s.awaitRoute(old.process, "/metrics", `sluice_superseded{stream="orders"} 1`)
	s.append("in", onChannel(sent))
	if status := old.ask("POST", "/", onChannel(sent+1)); status != http.StatusOK {
		t.Fatalf("the old follower answers %d", status)
	}
	s.awaitFacts(sent + 2)
	s.stops(newer.process, "")

	// It stays down, also with no rival left.
	s.append("in", onChannel(sent+2))
	s.stops(old.process, "standing down")
	if got := s.channelsFrom(sent); len(s.lines("facts")) != sent+2 || !slices.Equal(got, []string{"app"}) {
		t.Fatalf("%d facts of %d, with the channels %q", len(s.lines("facts")), sent+2, got)
	}
	if spec := s.table("facts").Spec(); spec.NumFields() != 1 {
		t.Errorf("the old follower has set the partitioning back to %s", spec)
	}
	s.ingest(1, 0, in)
}

func TestStartingTheOldContractAfreshRollsBack(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.contract("fields: {id: long, channel: string}\n")
	in := s.write("in", onChannel(0))
	newer := s.start("ingest", in, "--follow", "--commit-every", "20ms")
	s.awaitFacts(1)
	s.contract("fields: {id: long}\n")
	s.ingest(1, 0, s.write("other", onChannel(1)))
	s.awaitText(&newer.said, "standing down")
	s.ingest(1, 0, s.append("in", onChannel(2)))
	s.stops(newer, "")
	s.has("facts", "channel", "app", "<nil>", "<nil>")
}

func TestAReplayOrTheSameContractMakesNoFollowerStandDown(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.contract("fields: {id: long, channel: string}\n")
	follower := s.start("ingest", s.write("in", onChannel(0)+`{"id":1}`+"\n"), "--follow", "--commit-every", "20ms")
	s.awaitFacts(1)
	s.ingest(1, 0, s.write("other", onChannel(2)))
	s.contract("fields: {id: long, channel: {type: string, optional: true}}\n")
	s.replay(1, 0, "--all")
	s.append("in", onChannel(3))
	s.awaitFacts(4)
	s.stops(follower, "")
}

func TestAnEarlierIngestCommitsNothingAfterALaterOne(t *testing.T) {
	s := newFixture(t)
	s.contract(withoutChannel)
	s.write("in", onChannel(0))
	rival := s.before("commit", "orders_ledger", func(string) {
		s.contract(withChannel)
		s.ingest(1, 0, s.write("other", onChannel(1)))
	})
	s.writer = ledger.Writer{Contract: "old", Started: time.Now().UnixNano()}
	_, err := s.intercepted(rival, 0, s.ingestJob)
	if err == nil || !strings.Contains(err.Error(), "started later") {
		t.Fatalf("it ended with %v", err)
	}
	s.ingest(1, 0, s.path("in"))
	s.has("facts", "channel", "app", "app")
}

func TestALaterIngestThatLosesTheRaceStillTakesOver(t *testing.T) {
	s := newFixture(t)
	s.write("in", orders(0, 10))
	rival := s.before("commit", "orders_ledger", func(string) { s.ingest(9, 1, s.path("in")) })
	later := ledger.Writer{Contract: "new", Started: time.Now().Add(time.Hour).UnixNano()}
	s.writer = later
	var last ledger.Writer
	_, err := s.intercepted(rival, 0, func(run *driver.Run) error {
		err := s.ingestJob(run)
		return errors.Join(err, run.Stream.View(s.Context(), func(state *ledger.State) error {
			last = state.Last.Writer
			return nil
		}))
	})
	if err != nil || last != later {
		t.Fatalf("the ledger's writer is %+v (%v)", last, err)
	}
	// That writer's clock is an hour fast, and an ingest that starts now comes after it all the same.
	s.ingest(9, 1, s.append("in", orders(10, 20)))
	s.holdsOrders(20, false)
}

func TestTwoWatchesSendEachAlertOnce(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	hook := s.alertHook("new_fingerprint: true, failure_rate: {above: 8%}")
	in := s.write("in", orders(0, 100))
	watches := []*process{s.watched(in), s.watched(in)}
	for _, p := range watches {
		s.awaitRoute(p, "/metrics", `sluice_alert_firing{alert="failure_rate",stream="orders"} 1`, `sluice_alerts_undelivered{stream="orders"} 0`)
	}
	s.awaitText(&hook.got, "failure_rate")
	// Whichever held the lease, a third watch is left to tell of the end.
	last := s.watched(in)
	s.awaitRoute(last, "/readyz", "ok")
	for _, p := range watches {
		s.endWatched(p)
	}
	s.append("in", strings.Repeat(order(1), 100))
	s.awaitText(&hook.got, "resolved")
	s.endWatched(last)
	got := hook.got.String()
	if strings.Count(got, `"failure_rate","status":"firing"`) != 1 || strings.Count(got, "resolved") != 1 || strings.Count(got, `"new_fingerprint"`) > 1 {
		t.Fatalf("the webhook got %s", got)
	}
}
