package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/ops/fleet"
	"github.com/sluice/sluice/internal/ops/status"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream"
)

func (a *app) statusCommand() *cobra.Command {
	f := forLooking
	command := &cobra.Command{
		Use:   "status PATH...",
		Short: "Show each stream's lag, last commit, open dead letters and tables",
		Long: `Show each stream's lag, last commit, open dead letters and tables. A PATH is a
contract, or a folder of .yaml files. It writes nothing. A stream that cannot be
read is named, and the others are shown all the same.`,
		Example: `  sluice status streams/`,
		Args:    somePaths,
		RunE:    func(command *cobra.Command, paths []string) error { return a.showStatus(command, &f, paths) },
	}
	f.register(command)
	return command
}

// statusAtOnce is how many streams are looked at side by side, so that those in an outage wait together.
const statusAtOnce = 8

func (a *app) showStatus(command *cobra.Command, f *setup, paths []string) error {
	files, err := fleet.Files(paths)
	if err := cmp.Or(err, f.read(command)); err != nil {
		return err
	}
	if len(files) == 0 {
		return fault.Usagef("there is no .yaml file in %s", strings.Join(paths, ", "))
	}
	streams, errs := make([]status.Stream, len(files)), make([]error, len(files))
	var looks errgroup.Group
	looks.SetLimit(statusAtOnce)
	for i, file := range files {
		looks.Go(func() error {
			streams[i] = status.Stream{Contract: file, Lag: []batch.Lag{}, Tables: []status.Table{}}
			if errs[i] = a.readStatus(command.Context(), *f, &streams[i]); errs[i] != nil {
				streams[i].Error = errs[i].Error()
			}
			return nil
		})
	}
	_ = looks.Wait() // errs has the errors
	for i, s := range streams {
		if first := slices.IndexFunc(streams, func(other status.Stream) bool { return other.Name == s.Name }); first < i && errs[i] == nil {
			errs[i] = fault.Usagef("%s and %s both name the stream %s", streams[first].Contract, s.Contract, s.Name)
			streams[i].Error = errs[i].Error()
		}
	}
	if f.json {
		err = a.printJSON(map[string]any{"streams": streams})
	} else {
		_, err = fmt.Fprint(a.Stdout, describeStatus(streams))
	}
	return errors.Join(append(errs, err)...)
}

func (a *app) readStatus(ctx context.Context, f setup, s *status.Stream) error {
	c, err := f.Load(s.Contract)
	if err != nil {
		return err
	}
	s.Name = c.Name
	inputs, err := (&sourceFlags{framing: string(framing.Auto)}).inputs(a, c, sourcesOf(c, nil, ""), &f)
	if err != nil {
		return err
	}
	read := func(ctx context.Context, run *driver.Run) error { return s.Read(ctx, run, inputs) }
	err = f.open(ctx, c, nil, read)
	if errors.As(err, new(*contract.Error)) { // the contract does not fit its tables, which have their figures all the same
		f.mode = stream.Inspect
		err = errors.Join(err, f.open(ctx, c, nil, read))
	}
	return err
}

func describeStatus(streams []status.Stream) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "STREAM\tFACTS\tOPEN\tLAG\tLAST COMMIT\tCOMPLETE THROUGH")
	orDash := func(t *time.Time) string {
		if t == nil {
			return "-"
		}
		return instantText(*t)
	}
	for _, s := range streams {
		name := display.Escape(cmp.Or(s.Name, s.Contract))
		if s.Error != "" && len(s.Tables) == 0 {
			fmt.Fprintf(columns, "%s\t?\t?\t?\t?\t?\n", name)
			continue
		}
		fmt.Fprintf(columns, "%s\t%s\t%s\t%s\t%s\t%s\n",
			name, humanize.Comma(s.Facts), humanize.Comma(s.Open), describeLag(s), orDash(s.LastCommit), orDash(s.CompleteThrough))
	}
	fmt.Fprintln(columns, "\nTABLE\tROWS\tMETADATA")
	listed := map[string]bool{} // streams may share a table
	for _, s := range streams {
		for _, t := range s.Tables {
			if !listed[t.Name] {
				listed[t.Name] = true
				rows := humanize.Comma(t.Rows)
				if t.Incomplete {
					rows += ", incomplete"
				}
				fmt.Fprintf(columns, "%s\t%s\t%s\n", t.Name, rows, display.Escape(t.Metadata))
			}
		}
	}
	_ = columns.Flush() // a Builder takes all
	return text.String()
}

func describeLag(s status.Stream) string {
	var parts []string
	for _, lag := range s.Lag {
		parts = append(parts, counted(lag.Amount, strings.TrimSuffix(lag.Unit, "s"))+" of "+display.Escape(lag.Source))
	}
	switch {
	case s.Error != "":
		return "?"
	case parts != nil:
		return strings.Join(parts, ", ")
	case s.CompleteThrough == nil:
		return "-"
	}
	return "0"
}
