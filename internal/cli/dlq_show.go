package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/ops/triage"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

func (a *app) dlqShowCommand() *cobra.Command {
	s := forLooking
	command := &cobra.Command{
		Use:     "show CONTRACT ID",
		Short:   "Print one dead letter, with each fault pointed at, its source and its history",
		Example: "  sluice dlq show orders.yaml 9b1f0c6e2a7d4c58b3e1f0a9d8c7b6a5",
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 1 {
				return errors.New("name the contract and then an id; 'sluice dlq list' prints ids")
			}
			return contractFirst(1)(command, args)
		},
		ValidArgsFunction: completeContract,
		RunE: func(command *cobra.Command, args []string) error {
			c, err := loadContract(command, &s.deployment, args[0])
			if err != nil {
				return err
			}
			return a.withRun(command.Context(), c, &s, func(ctx context.Context, run *driver.Run) error {
				return a.dlqShow(ctx, run.Stream, args[1], s.json)
			})
		},
	}
	s.register(command)
	s.registerReveal(command)
	return command
}

// faultsShown bounds the excerpts of an event that is wrong all over.
const faultsShown = 50

func (a *app) dlqShow(ctx context.Context, opened *stream.Stream, id string, asJSON bool) error {
	l, err := triage.Find(ctx, opened, id)
	if err != nil {
		return err
	}
	if asJSON {
		_, err := fmt.Fprintf(a.Stdout, "%s\n", display.EscapeJSON(new(deadletter.LetterRows).LetterJSON(&l.DeadLetter)))
		return err
	}
	var out strings.Builder
	for _, fact := range l.Facts() {
		fmt.Fprintf(&out, "%-12s %s\n", fact[0], display.Escape(fact[1]))
	}
	text := l.PayloadText()
	fmt.Fprintf(&out, "\nPayload:\n  %s\n\nFaults:\n", display.Escape(text))
	for _, p := range l.Problems[:min(len(l.Problems), faultsShown)] {
		fmt.Fprintf(&out, "  %s\n", display.Escape(fmt.Sprintf("%s: %s (%s)", p.Path, p.Message, p.Code)))
		if mark, ok := triage.MarkOf([]byte(text), p); ok {
			line, pointer := display.Point(text, mark.Start, mark.End)
			fmt.Fprintf(&out, "    %s\n    %s\n", line, pointer)
		}
	}
	if more := len(l.Problems) - faultsShown; more > 0 {
		fmt.Fprintf(&out, "  and %d more; --json has all\n", more)
	}
	out.WriteString("\nHistory:\n")
	for _, event := range l.History {
		fmt.Fprintf(&out, "  %s  %s\n", event.Time.Format(time.RFC3339), event.Text)
	}
	_, err = fmt.Fprint(a.Stdout, out.String())
	return err
}
