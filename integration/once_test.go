package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

const manyOrders = 20_000

func (s *fixture) writeMany() {
	for k := range 4 {
		s.write(fmt.Sprint("in/", k), orders(k*manyOrders/4, (k+1)*manyOrders/4))
	}
}

// killUntilDone kills a command ever later, so that the kills sweep over its run.
func (s *fixture) killUntilDone(command string, args ...string) {
	s.Helper()
	r := rand.New(rand.NewPCG(1, 1))
	for wait := 100 * time.Millisecond; ; wait += time.Duration(r.Int64N(int64(wait / 5))) {
		p := s.start(command, args...)
		select {
		case <-p.done:
			s.exits(p, 0)
			return
		case <-time.After(wait):
			p.kill()
		}
	}
}

// survivesKills and survivesRivals are for any catalog and store.
func (s *fixture) survivesKills() {
	s.writeMany()
	s.killUntilDone("ingest", s.path("in"))
	s.holdsOrders(manyOrders, false)
	s.killUntilDone("replay", "--all", "--jq", addUser)
	s.holdsOrders(manyOrders, true)
}

func (s *fixture) survivesRivals() {
	s.writeMany()
	race := func(command string, args ...[]string) {
		var rivals []*process
		for _, own := range args {
			rivals = append(rivals, s.start(command, own...))
		}
		for _, p := range rivals {
			s.exits(p, 0)
		}
	}
	race("ingest", []string{s.path("in")}, []string{s.path("in/[012]")}, []string{s.path("in/[23]")})
	s.holdsOrders(manyOrders, false)
	fix := []string{"--all", "--jq", addUser}
	race("replay", fix, nil, fix)
	s.holdsOrders(manyOrders, true)
}

func TestKills(t *testing.T)  { newFixture(t).survivesKills() }
func TestRivals(t *testing.T) { newFixture(t).survivesRivals() }

func TestAnInterruptLandsAllThatWasTakenFromAPipe(t *testing.T) {
	for code, flags := range map[int][]string{0: {"--follow", "--commit-every", "1h"}, 1: nil} {
		s := newFixture(t)
		s.must(syscall.Mkfifo(s.path("pipe"), 0o666))
		p := s.start("ingest", append(flags, s.path("pipe"))...)
		pipe, err := os.OpenFile(s.path("pipe"), os.O_WRONLY, 0)
		s.must(err)
		defer pipe.Close()
		// The write returns once all but a pipe's worth has been taken, and that is blank.
		_, err = pipe.WriteString(orders(0, 10) + strings.Repeat("\n", 200_000))
		s.must(err)
		s.must(p.Process.Signal(syscall.SIGINT))
		s.exits(p, code)
		s.holdsOrders(10, false)
	}
}
