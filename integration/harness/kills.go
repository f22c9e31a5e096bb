package harness

import (
	"fmt"
	"math/rand/v2"
	"time"
)

const manyOrders = 20_000

func (s *Fixture) writeMany() {
	for k := range 4 {
		s.Write(fmt.Sprint("in/", k), Orders(k*manyOrders/4, (k+1)*manyOrders/4))
	}
}

// killUntilDone kills a command ever later, so that the kills sweep over its run.
func (s *Fixture) killUntilDone(command string, args ...string) {
	s.Helper()
	r := rand.New(rand.NewPCG(1, 1))
	for wait := 100 * time.Millisecond; ; wait += time.Duration(r.Int64N(int64(wait / 5))) {
		p := s.Start(command, args...)
		select {
		case <-p.Done:
			s.Exits(p, 0)
			return
		case <-time.After(wait):
			p.Kill()
		}
	}
}

// SurvivesKills and survivesRivals are for any catalog and store.
func (s *Fixture) SurvivesKills() {
	s.writeMany()
	s.killUntilDone("ingest", s.Path("in"))
	s.HoldsOrders(manyOrders, false)
	s.killUntilDone("replay", "--all", "--jq", AddUser)
	s.HoldsOrders(manyOrders, true)
}

func (s *Fixture) SurvivesRivals() {
	s.writeMany()
	race := func(command string, args ...[]string) {
		var rivals []*Process
		for _, own := range args {
			rivals = append(rivals, s.Start(command, own...))
		}
		for _, p := range rivals {
			s.Exits(p, 0)
		}
	}
	race("ingest", []string{s.Path("in")}, []string{s.Path("in/[012]")}, []string{s.Path("in/[23]")})
	s.HoldsOrders(manyOrders, false)
	fix := []string{"--all", "--jq", AddUser}
	race("replay", fix, nil, fix)
	s.HoldsOrders(manyOrders, true)
}
