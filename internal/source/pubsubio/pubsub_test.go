package pubsubio_test

import (
	"context"
	"encoding/json"
	"fmt"
	chance "math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/cli"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/ingest"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/source/pubsubio"
)

type keeperFunc func([]archive.Message) error

func (keep keeperFunc) Keep(_ context.Context, messages ...archive.Message) error {
	return keep(messages)
}

func (s *subscription) receive(retryFor time.Duration, keep keeperFunc) error {
	return pubsubio.Receive(s.Context(), s.url, keep, pubsubio.Options{RetryFor: retryFor}, nil)
}

// lands expects an ingest to land some orders for the first time, and to skip some duplicates.
func (s *subscription) lands(fresh, duplicates int, args ...string) {
	s.Helper()
	var r struct{ Events, Skipped, Duplicates int }
	stdout, _ := s.Command(0, "ingest", append(args, "--json")...)
	s.Must(json.Unmarshal([]byte(stdout), &r))
	if r.Events != fresh+duplicates || r.Skipped != duplicates || r.Duplicates != duplicates {
		s.Fatalf("ingest %q gave %+v, not %d new events and %d duplicates", args, r, fresh, duplicates)
	}
}

// holdsEachOnce is holdsOrders for a ledger that also counts duplicates.
func (s *subscription) holdsEachOnce(n int) {
	s.Helper()
	got, want := s.Column("facts", "order_id"), []string{}
	for _, payload := range s.Column("dlq", "payload") {
		got = append(got, s.Decode(payload).Text("order_id"))
	}
	for id := range n {
		want = append(want, fmt.Sprint(id))
	}
	slices.Sort(want)
	slices.Sort(got)
	if !slices.Equal(got, want) {
		s.Fatalf("the tables hold %d orders, not each of %d once: %.2000s", len(got), n, fmt.Sprint(got))
	}
	s.Command(0, "audit", "--deep")
}

// collectUnacknowledged archives n messages as a receiver does that dies before it acknowledges them.
func (s *subscription) collectUnacknowledged(n int64) {
	s.Helper()
	s.loseAcks(n, false)
	s.Command(0, "collect", s.url)
	s.unhook()
	s.endLeases()
}

func (s *subscription) segments() []string {
	names, err := filepath.Glob(s.Path("warehouse/_archive/*/*/*.segment"))
	s.Must(err)
	if len(names) == 0 {
		s.Fatal("the archive has no segment")
	}
	return names
}

func TestPubSubLandsWhatIsThereOrFollows(t *testing.T) {
	for _, runner := range []string{"direct", "prism"} {
		t.Run(runner, func(t *testing.T) {
			s := newSubscription(t)
			s.publishOrders(0, 1200)
			s.Exits(s.Start("ingest", s.url, "--runner", runner), 0)
			s.hasAcknowledged(1200)
			s.HoldsOrders(1200, false)
			p := s.Start("ingest", s.url, "--follow", "--commit-every", "100ms", "--runner", runner)
			s.publishOrders(1200, 1300)
			s.Eventually("they have landed", func() bool { return len(s.Lines("facts")) == 1170 })
			s.publishOrders(1300, 1400)
			s.awaitAcknowledged(1400)
			s.Stops(p, "Ingested 200 events")
			s.holdsEachOnce(1400)
		})
	}
}

func TestPubSubAttributesAreHeaders(t *testing.T) {
	s := newSubscription(t)
	s.Contract("source: " + s.url + `
fields:
  n: long
  region: {type: string, meta: headers.region}
  customer: {type: string, meta: key, optional: true}
  published: {type: timestamp, meta: source_time}
`)
	s.publish(`{"n":1}`, "c1", map[string]string{"region": "eu"})
	s.publish(`{"n":2}`, "", map[string]string{"region": "us"})
	s.publish("", "", map[string]string{"z": "1", "a": "2", "m": ""})
	s.Ingest(2, 1)
	s.Has("facts", "region", "eu", "us")
	s.Has("facts", "customer", "c1", "<nil>")
	s.Has("dlq", "source", s.url)
	letter := s.Rows("dlq")[0]
	var names string
	for _, header := range letter["headers"].([]any) {
		names += header.(map[string]any)["key"].(string)
	}
	published, err := time.Parse(time.RFC3339Nano, letter.Text("source_time"))
	s.Must(err)
	if names != "amz" || !published.Equal(s.messages()[2].PublishTime.Truncate(time.Microsecond)) {
		t.Errorf("the dead letter is %v", letter)
	}
}

func TestPubSubEndsBesideABusyPublisherAndAfterASlowStart(t *testing.T) {
	s := newSubscription(t)
	s.publishOrders(0, 10)
	begins := sync.OnceValue(func() time.Time { return time.Now().Add(4 * time.Second) })
	s.hook(func(any) error { time.Sleep(time.Until(begins())); return nil })
	var done atomic.Bool
	var publisher sync.WaitGroup
	publisher.Go(func() {
		for n := 10; !done.Load(); n++ {
			s.publishOrders(n, n+1)
			time.Sleep(10 * time.Millisecond)
		}
	})
	defer publisher.Wait()
	defer done.Store(true)
	events := s.Report("ingest", s.url).Events
	s.hasAcknowledged(events)
	if slices.ContainsFunc(s.messages()[:10], func(m *pstest.Message) bool { return m.Acks == 0 }) {
		t.Error("it ended before it had what was there at its start")
	}
}

func TestPubSubLeasesAreExtendedWhileTheArchiveIsSlow(t *testing.T) {
	s := newSubscription(t)
	s.publishOrders(0, 1)
	s.Must(s.receive(0, func([]archive.Message) error {
		for deadline := time.Now().Add(time.Minute); len(s.messages()[0].Modacks) < 2 && time.Now().Before(deadline); {
			time.Sleep(50 * time.Millisecond)
		}
		if s.acknowledged() > 0 {
			t.Error("it is acknowledged before it is kept")
		}
		return nil
	}))
	if m := s.messages()[0]; m.Deliveries != 1 || m.Acks != 1 || len(m.Modacks) < 2 || m.Modacks[1].AckDeadline < 10 {
		t.Errorf("the message is %+v", m)
	}
}

func TestPubSubGetsBackWhatTheArchiveRefuses(t *testing.T) {
	s := newSubscription(t)
	s.publishOrders(0, 5)
	var tries atomic.Int64
	err := s.receive(time.Second, func([]archive.Message) error { tries.Add(1); return harness.ErrInjected })
	s.hasAcknowledged(0)
	if err == nil || !strings.Contains(err.Error(), "gave up") || tries.Load() > 30 {
		t.Fatalf("after %d tries: %v", tries.Load(), err)
	}
	s.endLeases() // of a pull that the end cut off
	tries.Store(0)
	s.Must(s.receive(time.Minute, func([]archive.Message) error {
		if tries.Add(1) < 3 {
			return harness.ErrInjected
		}
		return nil
	}))
	s.hasAcknowledged(5)
}

// This one is not parallel, since another test's log lines would pass for its own.
func TestABadPubSubURLIsExit2(t *testing.T) {
	s := harness.NewFixture(t)
	for _, bad := range []string{
		"pubsub://shop", "pubsub://shop/", "pubsub:shop/orders", "pubsub://projects/shop/subscriptions/orders", "pubsub://shop/orders?a=b",
	} {
		s.Fails(2, "pubsub://PROJECT/SUBSCRIPTION", "ingest", bad)
	}
	s.Contract("source: pubsub://shop\n" + harness.OrdersYAML)
	s.Fails(2, "c.yaml:3:", "ingest")
}

func TestPubSubTroubleIsToldApart(t *testing.T) {
	s := newSubscription(t)
	s.publishOrders(0, 10)
	s.Fails(1, "does not exist", "ingest", s.url+"x")
	s.hook(func(any) error { return status.Error(codes.PermissionDenied, "no") })
	s.Fails(1, "roles/pubsub.subscriber", "collect", s.url, "--follow")

	s.hook(func(any) error { return status.Error(codes.Unavailable, "down") })
	p := s.Start("ingest", s.url, "--retry-for", "300ms")
	s.Exits(p, 1)
	if !strings.Contains(p.Said.String(), "retrying") || !strings.Contains(p.Said.String(), "gave up") {
		t.Errorf("it said %s", &p.Said)
	}
	var pulls, acks atomic.Int64
	s.hook(func(request any) error {
		if _, isAck := request.(*pubsubpb.AcknowledgeRequest); isAck && acks.Add(1) < 3 || !isAck && pulls.Add(1) < 40 {
			return status.Error([]codes.Code{codes.Unavailable, codes.Unauthenticated}[pulls.Load()%2], "down, or no token")
		}
		return nil
	})
	s.Ingest(9, 1, s.url)
	s.hasAcknowledged(10)
}

func TestPubSubLooksAcknowledgeNothing(t *testing.T) {
	s := newSubscription(t)
	s.publishOrders(1, 10)
	for _, look := range [][]string{{"check", s.url}, {"ingest", s.url, "--dry-run"}} {
		if r := s.Report(look[0], look[1:]...); r.Events != 9 { // so the one before gave all back
			t.Fatalf("%s gave %+v", look[0], r)
		}
	}
	var out harness.Output
	if code := cli.Run(t.Context(), []string{"init", s.url}, cli.Env{Stdout: &out, Stderr: &out}); code != 0 ||
		!strings.Contains(out.String(), "order_id") {
		t.Fatalf("init: exit %d\n%s", code, &out)
	}
	s.hasAcknowledged(0)
	s.lands(9, 0, s.url)
}

func TestPubSubPeekKeepsARedeliveredMessageOnce(t *testing.T) {
	s := newSubscription(t)
	s.publishOrders(0, 5)
	var kept atomic.Int64
	s.Must(pubsubio.Receive(t.Context(), s.url, keeperFunc(func(messages []archive.Message) error {
		kept.Add(int64(len(messages)))
		if len(messages) > 0 {
			s.endLeases()
		}
		return nil
	}), pubsubio.Options{Peek: true}, nil))
	if kept.Load() != 5 || s.messages()[0].Deliveries < 2 {
		t.Errorf("it kept %d, of messages like %+v", kept.Load(), s.messages()[0])
	}
}

func TestPubSubRedeliveriesLandOnce(t *testing.T) {
	t.Run("within a segment", func(t *testing.T) {
		s := newSubscription(t)
		s.publishOrders(0, 20)
		s.loseAcks(20, true)
		s.lands(20, 20, s.url)
		s.holdsEachOnce(20)
	})
	t.Run("across the segments of a plan", func(t *testing.T) {
		s := newSubscription(t)
		s.publishOrders(0, 20)
		s.collectUnacknowledged(20)
		s.publishOrders(20, 30)
		s.Command(0, "collect", s.url)
		s.hasAcknowledged(30)
		s.lands(30, 20, "--archive")
		s.lands(0, 0, "--archive")
		s.holdsEachOnce(30)
	})
	t.Run("across commits and restarts", func(t *testing.T) {
		s := newSubscription(t)
		s.publishOrders(0, 20)
		left := s.loseAcks(40, false)
		p := s.Start("ingest", s.url, "--follow", "--commit-every", "100ms")
		s.Eventually("they have landed", func() bool { return left.Load() <= 20 && len(s.Lines("facts")) == 18 })
		s.endLeases()
		s.Eventually("they have come again", func() bool { return left.Load() <= 0 })
		s.Stops(p, "Ingested 40 events")
		s.endLeases()
		s.lands(0, 20, s.url)
		s.holdsEachOnce(20)
	})
	t.Run("with rivals", func(t *testing.T) {
		s := newSubscription(t)
		s.loseAcks(600, true)
		rivals := []*harness.Process{s.Follower(s.url, "--commit-every", "50ms"), s.Follower(s.url, "--commit-every", "50ms")}
		for n := 0; n < 300; n += 10 {
			s.publishOrders(n, n+10)
			time.Sleep(50 * time.Millisecond)
		}
		s.awaitAcknowledged(300)
		for _, p := range rivals {
			s.Stops(p, "")
		}
		s.holdsEachOnce(300)
	})
	t.Run("when a rival lands the other copy between plan and commit", func(t *testing.T) {
		s := newSubscription(t)
		s.publishOrders(0, 20)
		s.collectUnacknowledged(20)
		ours := s.segments()[0]
		rival := s.Before("commit", "orders_ledger", func(string) {
			s.Must(os.Rename(ours, ours+".hidden")) // as if the rival had listed the archive before it was there
			s.lands(20, 0, s.url)
			s.Must(os.Rename(ours+".hidden", ours))
		})
		report, err := s.Intercepted(rival, 0, func(run *driver.Run) error { return ingest.Run(t.Context(), run, ingest.Options{}) })
		if err != nil || report.Facts != 0 || report.Duplicates != 20 {
			t.Fatalf("the loser gave %+v (%v)", report, err)
		}
		s.holdsEachOnce(20)
	})
	t.Run("after an erasure", func(t *testing.T) {
		s := newSubscription(t)
		s.publishOrders(1, 10)
		s.collectUnacknowledged(9)
		s.lands(9, 0, "--archive")
		s.Command(0, "erase", "--where", "user_id=u3", "--reason", "asked")
		s.lands(0, 9, s.url)
	})
}

func TestPubSubGoesOnPastADamagedSegmentThatHasLanded(t *testing.T) {
	s := newSubscription(t)
	s.publishOrders(1, 2)
	left := s.loseAcks(1, false)
	p := s.Start("ingest", s.url, "--follow", "--commit-every", "100ms")
	s.Eventually("it has landed", func() bool { return left.Load() == 0 && len(s.Lines("facts")) == 1 })
	s.Must(os.WriteFile(s.segments()[0], []byte("damage"), 0o666))
	s.endLeases()
	s.awaitAcknowledged(1)
	s.Stops(p, "Ingested 2 events") // nothing says any more that it is a copy, and twice is better than never
}

func TestPubSubLosesNothingToAFailingArchiveAndKills(t *testing.T) {
	s := newSubscription(t)
	s.Env = []string{harness.FlakyArchive + "=" + s.Dir}
	sent, failures := 0, 0
	for kills := 0; kills < 5 || failures == 0; kills++ {
		p := s.Start([]string{"ingest", "collect"}[kills%2], s.url, "--follow", "--commit-every", "50ms")
		goal := sent + 20 + chance.IntN(40)
		s.Eventually("more is acknowledged", func() bool {
			if sent < goal+100 {
				s.publishOrders(sent, sent+5)
				sent += 5
			}
			return s.acknowledged() >= goal
		})
		s.publishOrders(sent, sent+20) // some are in hand at the kill
		sent += 20
		time.Sleep(chance.N(30 * time.Millisecond))
		p.Kill()
		failures += strings.Count(p.Said.String(), harness.ErrInjected.Error())
		s.endLeases()
	}
	// What was acknowledged will never come again, so the archive alone must have it.
	s.Report("ingest", "--archive")
	landed := s.Column("facts", "order_id")
	for n, m := range s.messages() {
		if _, found := slices.BinarySearch(landed, fmt.Sprint(n)); m.Acks > 0 && n%10 != 0 && !found {
			t.Fatalf("order %d was acknowledged, and is lost", n)
		}
	}
	s.endLeases()
	s.Report("ingest", s.url)
	s.hasAcknowledged(sent)
	s.holdsEachOnce(sent)
}
