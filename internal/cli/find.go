package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/ops/erase"
	"github.com/sluice/sluice/internal/ops/find"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

type findFlags struct {
	setup
	values, texts []string
	limit         uint
}

func (a *app) findCommand() *cobra.Command {
	f := findFlags{setup: forLooking}
	command := &cobra.Command{
		Use:   "find CONTRACT",
		Short: "Print the facts and dead letters that match",
		Long: `Print the facts and the dead letters, of any status, that have a column's value
or a text. It matches as erase does, and reads only the files that may have the
value. With no filter, it prints what has landed last.`,
		Example:           `  sluice find orders.yaml --where order_id=o-1017`,
		Args:              contractFirst(0),
		ValidArgsFunction: completeContract,
		RunE: func(command *cobra.Command, args []string) error {
			c, err := loadContract(command, &f.deployment, args[0])
			if err != nil {
				return err
			}
			return a.withRun(command.Context(), c, &f.setup,
				func(ctx context.Context, run *driver.Run) error { return a.find(ctx, &f, run) })
		},
	}
	f.register(command)
	f.registerReveal(command)
	command.Flags().StringArrayVar(&f.values, "where", nil, "find the events with `COLUMN=VALUE`; may be repeated, and any match counts")
	command.Flags().StringArrayVar(&f.texts, "text", nil, "find the events with `TEXT` in a column or a payload; may be repeated")
	command.Flags().UintVar(&f.limit, "limit", 20, "print at most `N` facts, and as many dead letters; 0 for all")
	return command
}

func (a *app) find(ctx context.Context, f *findFlags, run *driver.Run) error {
	m := run.Stream.LastSnapshot()
	subject, err := erase.NewSubject(run.Stream.Contract, m, f.values, f.texts)
	if err != nil {
		return err
	}
	r, err := find.Search(ctx, run.Stream, m, subject, int(f.limit))
	if err != nil {
		return err
	}
	var out strings.Builder
	var rows deadletter.LetterRows
	facts, tables, letters := []json.RawMessage{}, []string{}, []json.RawMessage{}
	for _, fact := range r.Facts {
		facts, tables = append(facts, json.RawMessage(display.EscapeJSON(fact.Row))), append(tables, fact.Table)
		fmt.Fprintf(&out, "%s  %s\n", fact.Table, display.Escape(string(fact.Row)))
	}
	for _, l := range r.Letters {
		letters = append(letters, json.RawMessage(display.EscapeJSON(rows.LetterJSON(&l))))
		fmt.Fprintf(&out, "dead letter %s  %s  %s  %s\n  %s\n  %s\n", display.Escape(l.ID), l.FailureTime.Format(time.RFC3339),
			display.Escape(string(l.Type)), display.Escape(string(l.Status)), display.Escape(withRoute(l.Route, l.Message)),
			display.Excerpt(l.PayloadText(), payloadShown))
		if l.Status != failure.Open {
			fmt.Fprintf(&out, "  %s\n", display.Escape(l.Resolution))
		}
	}
	err = a.printAnswer(&f.setup,
		map[string]any{"facts": facts, "fact_tables": tables, "dead_letters": letters, "more": r.HasMore}, out.String())
	if r.HasMore {
		a.status.Println("There are more; --limit 0 prints all.")
	} else if out.Len() == 0 {
		a.status.Println(
			"Nothing matches. A hashed value is found only by --where. If the event has not landed yet, 'sluice status' shows a lag.")
	}
	return err
}
