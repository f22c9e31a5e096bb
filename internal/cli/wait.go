package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/ops/status"
	"github.com/sluice/sluice/internal/stream"
)

type waitFlags struct {
	setup
	through, timeout string
	maxOpen          uint
}

func (a *app) waitCommand() *cobra.Command {
	f := waitFlags{setup: setup{rehearsal: rehearsal{dryRun: true}, mode: stream.Inspect}}
	command := &cobra.Command{
		Use:   "wait CONTRACT [SOURCE...] --through TIME",
		Short: "Exit 0 once all that the sources had at a time has landed",
		Long: `Exit 0 once all that the sources had at TIME has landed, and at most --max-open
of its dead letters are open. After --timeout, exit 3 with the reason.
It lands nothing, so an ingest must run beside it or before it.`,
		Example:           `  sluice wait orders.yaml --through 2024-05-02 --timeout 1h && dbt run`,
		Args:              contractFirst(-1),
		ValidArgsFunction: completeContract,
		RunE:              func(command *cobra.Command, args []string) error { return a.wait(command, &f, args[0], args[1:]) },
	}
	f.register(command)
	command.Flags().StringVar(&f.through, "through", "", "a `TIME`: now, a date (its start, in UTC), RFC 3339, or an age like 2h")
	command.Flags().StringVar(&f.timeout, "timeout", "0s", "how long to wait, as a `DURATION`")
	command.Flags().UintVar(&f.maxOpen, "max-open", 0, "allow `N` open dead letters")
	return command
}

// waitReport is the JSON of `wait`.
type waitReport struct {
	Complete        bool        `json:"complete"`
	Reason          string      `json:"reason,omitempty"`
	Through         time.Time   `json:"through"`
	CompleteThrough *time.Time  `json:"complete_through"`
	Open            int64       `json:"open"`
	Lag             []batch.Lag `json:"lag"`
}

func (a *app) wait(command *cobra.Command, f *waitFlags, file string, names []string) (err error) {
	began := time.Now().UTC()
	through := began
	if f.through == "" {
		return fault.Usagef("say until when, as in --through now or --through 2024-05-02")
	} else if f.through != "now" {
		through, err = parseTime("--through", f.through, began)
	}
	timeout, unreadable := contract.ParseDuration(f.timeout)
	if unreadable != nil {
		return fault.Usagef("cannot read --timeout; %w", unreadable)
	}
	c, inputs, unusable := a.loadWithSources(command, &f.setup, file, names)
	if err := cmp.Or(err, unusable); err != nil {
		return err
	}
	return a.withRun(command.Context(), c, &f.setup, func(ctx context.Context, run *driver.Run) error {
		for {
			r, err := f.look(ctx, run, inputs, through)
			left := time.Until(began.Add(timeout))
			switch {
			case err != nil:
				return err
			case r.Complete:
				return a.printAnswer(&f.setup, r, fmt.Sprintf("%s is complete through %s.\n", c.Name, instantText(through)))
			case left <= 0 || run.IsStopped():
				return cmp.Or(a.printAnswer(&f.setup, r, ""),
					fault.Checkf("%s is not complete through %s: %s", c.Name, instantText(through), r.Reason))
			}
			const shortestPause, longestPause = 200 * time.Millisecond, 10 * time.Second
			select {
			case <-time.After(min(left, max(shortestPause, time.Since(began)/10), longestPause)):
			case <-run.Stop:
			}
		}
	})
}

// look takes a source that cannot be read for a reason to wait, since it may come back.
func (f *waitFlags) look(ctx context.Context, run *driver.Run, inputs sources.Inputs, through time.Time) (r waitReport, err error) {
	s := status.Stream{Lag: []batch.Lag{}}
	lack := s.Read(ctx, run, inputs)
	r = waitReport{Through: through, CompleteThrough: s.CompleteThrough, Lag: s.Lag}
	hasLanded := s.CompleteThrough != nil && !s.CompleteThrough.Before(through)
	switch {
	case hasLanded:
	case lack != nil:
		r.Reason = lack.Error()
	case !s.KnowsSources:
		return r, fault.Usagef(
			"name the stream's files or topics, here or in the contract; a pipe and Pub/Sub cannot tell what they had at a time")
	case through.After(time.Now()):
		r.Reason = "that time has yet to come"
	case s.Unmatched != nil:
		r.Reason = "no file matches " + strings.Join(s.Unmatched, ", ")
	case s.LacksFacts:
		r.Reason = "a current state lacks the latest facts"
	case len(s.Lag) > 0:
		r.Reason = "yet to land: " + describeLag(s)
	default:
		r.Reason = "a commit is not yet in all its tables"
	}
	if hasLanded && s.Open > 0 {
		r.Open, err = status.OpenThrough(ctx, run.Stream, through)
	}
	if r.Open > int64(f.maxOpen) {
		r.Reason = counted(r.Open, "open dead letter") + "; replay or discard them, or give --max-open"
	}
	r.Complete = r.Reason == ""
	return r, err
}
