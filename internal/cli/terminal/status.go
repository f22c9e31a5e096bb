// Package terminal shows a run's progress and its log.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/round/progress"
)

const (
	clearLine    = "\r\x1b[K"
	redrawEvery  = 100 * time.Millisecond
	progressFrom = 300 * time.Millisecond // a quick run shows none
)

// Status is standard error: lines of text, and on a terminal one line of progress below them.
type Status struct {
	out io.Writer
	// fd is the terminal's descriptor, or -1.
	fd int

	mu       sync.Mutex
	progress string
}

// NewStatus returns the Status of a stream.
func NewStatus(out io.Writer) *Status {
	s := &Status{out: out, fd: -1}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		s.fd = int(file.Fd())
	}
	return s
}

// Println prints a line above the progress.
func (s *Status) Println(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	line += "\n"
	if s.progress != "" {
		line = clearLine + line + s.progress
	}
	_, _ = io.WriteString(s.out, line) // there is nowhere left to report it
}

func (s *Status) draw(progress string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if progress != s.progress {
		_, _ = io.WriteString(s.out, clearLine+progress)
	}
	s.progress = progress
}

// ShowProgress draws a run's progress on a terminal until hide is called. A run that has an end gets a bar.
func (s *Status) ShowProgress(run *progress.Run, hasEnd bool) (hide func()) {
	if s.fd < 0 {
		return func() {}
	}
	done, began := make(chan struct{}), time.Now()
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for wait := progressFrom; ; wait = redrawEvery {
			select {
			case <-done:
				s.draw("")
				return
			case <-time.After(wait):
			}
			width, _, err := term.GetSize(s.fd)
			if err != nil || width < 2 {
				width = 80
			}
			planned := run.Planned.Load()
			if !hasEnd {
				planned = 0
			}
			s.draw(display.Shorten(progressLine(run.Records.Load(), run.Read.Load(), planned, time.Since(began)), width-1))
		}
	})
	return func() {
		close(done)
		drawing.Wait()
	}
}

func progressLine(records, read, planned int64, elapsed time.Duration) string {
	const barWidth = 24
	line := fmt.Sprintf("%s records  %s", humanize.Comma(records), display.Rate(records, elapsed))
	if planned <= 0 || read <= 0 {
		return line
	}
	share := min(float64(read)/float64(planned), 1)
	left := "committing"
	if share < 1 {
		left = (time.Duration(float64(elapsed)*(1-share)/share) + time.Second).Truncate(time.Second).String() + " left"
	}
	filled := int(share * barWidth)
	return fmt.Sprintf("%s%s %3.0f%%  %s  %s", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), 100*share, line, left)
}
