//go:build integration

package integration

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/integration/harness"
)

var kills = flag.Int("kills", 1000, "how many processes TestChaosOfKills kills for each kind of stream")

// Two commands at a time are killed at random moments, while their source grows.
func TestChaosOfKills(t *testing.T) {
	const retention = "retention: {snapshots: 1m}"
	t.Run("one table", func(t *testing.T) {
		s := harness.NewFixture(t)
		s.Contract(harness.OrdersYAML + retention)
		s.HoldsOrders(underKills(s, harness.Orders), true)
		s.Balances()
	})
	t.Run("routes whose columns grow", func(t *testing.T) {
		s := harness.NewFixture(t)
		s.Routed(harness.RoutedYAML + retention)
		s.HoldsTypedOrders(underKills(s, harness.TypedOrders), true)
		s.Balances()
	})
	t.Run("a current state", func(t *testing.T) {
		s := harness.NewFixture(t)
		s.Contract(harness.StatesYAML + retention)
		s.HoldsStates(underKills(s, harness.States), true)
		s.Balances()
	})
}

// underKills returns how many orders it has sent.
func underKills(s *harness.Fixture, orders func(from, to int) string) (sent int) {
	r := rand.New(rand.NewPCG(1, 1))
	commands := [][]string{
		{"ingest", s.Path("in")}, {"ingest", s.Path("in"), "--follow", "--commit-every", "20ms"},
		{"replay", "--all", "--jq", harness.AddUser}, {"replay"}, {"maintain"},
	}
	span := time.Second // it follows how long a command takes here, so that kills fall all over a run
	for killed := 0; killed < *kills; sent += 200 {
		s.Append("in", orders(sent, sent+200))
		var running []*harness.Process
		for range 2 {
			command := commands[r.IntN(len(commands))]
			p := s.Start(command[0], command[1:]...)
			running = append(running, p)
			time.AfterFunc(span/3+time.Duration(r.Int64N(int64(span))), func() { _ = p.Process.Kill() }) // it may have ended
		}
		for _, p := range running {
			<-p.Done
			if p.ProcessState.Exited() {
				s.Exits(p, 0)
				span -= span / 20
			} else {
				killed, span = killed+1, min(span+span/50, 5*time.Second)
			}
		}
	}
	s.Logf("%d events, of which the killed runs landed %d", sent, s.LedgerSum("events"))
	s.Command(0, "ingest", s.Path("in"))
	s.Command(0, "replay", "--all", "--jq", harness.AddUser)
	return sent
}

func TestChaosOfOneRowInTenMillion(t *testing.T) {
	const events = 10_000_000
	s := harness.NewFixture(t)
	file, err := os.Create(s.Path("in"))
	s.Must(err)
	out := bufio.NewWriter(file)
	for n := range events {
		fmt.Fprint(out, harness.Order(10*n+1))
	}
	s.Must(errors.Join(out.Flush(), file.Close()))
	s.Ingest(events, 0, s.Path("in"))
	s.Tamper("facts", false)
	for _, args := range [][]string{nil, {"--deep"}} {
		began := time.Now()
		stdout, _ := s.Command(3, "audit", args...)
		t.Logf("audit %q took %s", args, time.Since(began))
		if !strings.Contains(stdout, "1 missing") || strings.Count(stdout, "has no row") != len(args) {
			t.Error(stdout)
		}
	}
}
