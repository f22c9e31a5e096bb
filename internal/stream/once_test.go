package stream_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

func TestKills(t *testing.T)  { harness.NewFixture(t).SurvivesKills() }
func TestRivals(t *testing.T) { harness.NewFixture(t).SurvivesRivals() }

func TestAnInterruptLandsAllThatWasTakenFromAPipe(t *testing.T) {
	for code, flags := range map[int][]string{0: {"--follow", "--commit-every", "1h"}, 1: nil} {
		s := harness.NewFixture(t)
		s.Must(syscall.Mkfifo(s.Path("pipe"), 0o666))
		p := s.Start("ingest", append(flags, s.Path("pipe"))...)
		pipe, err := os.OpenFile(s.Path("pipe"), os.O_WRONLY, 0)
		s.Must(err)
		defer pipe.Close()
		// The write returns once all but a pipe's worth has been taken, and that is blank.
		_, err = pipe.WriteString(harness.Orders(0, 10) + strings.Repeat("\n", 200_000))
		s.Must(err)
		s.Must(p.Process.Signal(syscall.SIGINT))
		s.Exits(p, code)
		s.HoldsOrders(10, false)
	}
}
