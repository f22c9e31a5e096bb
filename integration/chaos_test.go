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
)

var kills = flag.Int("kills", 1000, "how many processes TestChaosOfKills kills")

// Two commands at a time are killed at random moments, while their source grows.
func TestChaosOfKills(t *testing.T) {
	s, r, sent := newFixture(t), rand.New(rand.NewPCG(1, 1)), 0
	s.contract(ordersYAML + "retention: {snapshots: 1m}")
	commands := [][]string{
		{"ingest", s.path("in")}, {"ingest", s.path("in"), "--follow", "--commit-every", "20ms"}, {"replay", "--all", "--jq", addUser}, {"replay"}, {"maintain"},
	}
	span := time.Second // it follows how long a command takes here, so that kills fall all over a run
	for killed := 0; killed < *kills; sent += 200 {
		s.append("in", orders(sent, sent+200))
		var running []*process
		for range 2 {
			command := commands[r.IntN(len(commands))]
			p := s.start(command[0], command[1:]...)
			running = append(running, p)
			time.AfterFunc(span/3+time.Duration(r.Int64N(int64(span))), func() { _ = p.Process.Kill() }) // it may have ended
		}
		for _, p := range running {
			if <-p.done; p.ProcessState.Exited() {
				s.exits(p, 0)
				span -= span / 20
			} else {
				killed, span = killed+1, min(span+span/50, 5*time.Second)
			}
		}
	}
	t.Logf("%d events, of which the killed runs landed %d", sent, s.ledgerSum("events"))
	s.run(0, "ingest", s.path("in"))
	s.run(0, "replay", "--all", "--jq", addUser)
	s.holdsOrders(sent, true)
	s.balances()
}

func TestChaosOfOneRowInTenMillion(t *testing.T) {
	const events = 10_000_000
	s := newFixture(t)
	file, err := os.Create(s.path("in"))
	s.must(err)
	out := bufio.NewWriter(file)
	for n := range events {
		fmt.Fprint(out, order(10*n+1))
	}
	s.must(errors.Join(out.Flush(), file.Close()))
	s.ingest(events, 0, s.path("in"))
	s.tamper("facts", false)
	for _, args := range [][]string{nil, {"--deep"}} {
		began := time.Now()
		stdout, _ := s.run(3, "audit", args...)
		if t.Logf("audit %q took %s", args, time.Since(began)); !strings.Contains(stdout, "1 missing") || strings.Count(stdout, "has no row") != len(args) {
			t.Error(stdout)
		}
	}
}
