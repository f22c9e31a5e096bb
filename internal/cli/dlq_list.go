package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

type listFlags struct {
	pickedFlags
	limit  uint
	status string
	jsonl  bool
}

func (a *app) dlqListCommand() *cobra.Command {
	f := listFlags{pickedFlags: pickedFlags{setup: forLooking}}
	command := &cobra.Command{
		Use:   "list CONTRACT",
		Short: "Print dead letters with their payloads",
		Long:  "Print dead letters with their payloads, older files first. A long payload is cut; --json and --jsonl have every column whole.",
		Example: `  sluice dlq list orders.yaml --fingerprint 3fa85f64c2b1 --limit 3
  sluice dlq list orders.yaml --since 2h --jsonl | jq -r .payload`,
		Args:              contractFirst(0),
		ValidArgsFunction: completeContract,
		RunE: func(command *cobra.Command, args []string) error {
			if (f.json || f.jsonl) && !command.Flags().Changed("limit") { // a script must not get a part for the whole
				f.limit = 0
			}
			return a.withPick(command, &f.pickedFlags, args[0], f.check, func(ctx context.Context, run *driver.Run, pick deadletter.Pick) error {
				return a.dlqList(ctx, run, &f, pick)
			})
		},
	}
	f.register(command)
	f.registerPicks(command)
	f.registerReveal(command)
	command.Flags().UintVar(&f.limit, "limit", 20, "print at most `N`; 0 for all, as JSON has by default")
	command.Flags().StringVar(&f.status, "status", string(failure.Open), "open, recovered, discarded or all")
	command.Flags().BoolVar(&f.jsonl, "jsonl", false, "print a line of JSON for each")
	completeWith(command, "status", append(failure.Statuses(), "all"))
	return command
}

func (f *listFlags) check(pick *deadletter.Pick) error {
	switch known := append(failure.Statuses(), "all"); {
	case f.json && f.jsonl:
		return fault.Usagef("give either --json or --jsonl")
	case !slices.Contains(known, f.status):
		return fault.Usagef("unknown status %q; %s", f.status, hint.For(f.status, known))
	case f.status == "all":
		pick.Statuses = failure.Statuses()
	default:
		pick.Statuses = []string{f.status}
	}
	return nil
}

var errEnough = errors.New("enough")

// payloadShown is how much of a payload a listing has.
const payloadShown = 300

func (a *app) dlqList(ctx context.Context, run *driver.Run, f *listFlags, pick deadletter.Pick) error {
	var rows deadletter.LetterRows
	out, count := bufio.NewWriter(a.Stdout), uint(0)
	if f.json {
		_, _ = out.WriteString(`{"dead_letters":[`) // out keeps its first error
	}
	err := run.Stream.DeadLetters().EachLetter(ctx, pick, func(l *failure.DeadLetter) (err error) {
		count++
		l = run.Stream.Mask().Letter(l)
		switch {
		case f.limit > 0 && count > f.limit:
			return errEnough
		case f.jsonl:
			_, err = fmt.Fprintf(out, "%s\n", display.EscapeJSON(rows.LetterJSON(l)))
		case f.json:
			_, err = fmt.Fprintf(out, "%.*s%s", min(count-1, 1), ",", display.EscapeJSON(rows.LetterJSON(l)))
		default:
			_, err = fmt.Fprintf(out, "%s  %s  %s  %s\n  %s\n  %s\n", display.Escape(
				l.ID), l.FailureTime.Format(time.RFC3339), display.Escape(string(l.Type)),
				display.Escape(string(l.Status)), display.Escape(withRoute(l.Route, l.Message)),
				display.Excerpt(l.PayloadText(), payloadShown))
		}
		return err
	})
	if f.json && (err == nil || errors.Is(err, errEnough)) {
		_, _ = out.WriteString("]}\n")
	}
	switch flushErr := out.Flush(); {
	case errors.Is(err, errEnough):
		a.status.Println("There are more; --limit 0 prints all.")
		return flushErr
	case err == nil && count == 0:
		a.status.Println("No dead letter matches.")
		return flushErr
	default:
		return errors.Join(err, flushErr)
	}
}
