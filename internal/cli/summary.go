package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream"
)

// groupsShown is how many groups of failures a summary prints. Its JSON has more.
const groupsShown, groupsInJSON = 5, 100

// summary is the closing words of a run.
type summary struct {
	*app
	command *cobra.Command
	run     *driver.Run
	setup   *setup
	began   time.Time
	text    strings.Builder
	// tables is set by a rebuild.
	tables map[string]string
	files  source.Remarks
}

func (a *app) newSummary(command *cobra.Command, run *driver.Run, s *setup) *summary {
	return &summary{app: a, command: command, run: run, setup: s, began: time.Now()}
}

func (a *app) printJSON(v any) error {
	encoder := json.NewEncoder(a.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// common is the keys that the JSON of ingest and replay share.
type common struct {
	DryRun       bool             `json:"dry_run"`
	Seconds      float64          `json:"seconds"`
	FactsByTable map[string]int64 `json:"facts_by_table"`
	// QuietRoutes has the listed routes that got no event.
	QuietRoutes  []string            `json:"quiet_routes,omitempty"`
	Skips        map[string]int64    `json:"skips,omitempty"`
	Repairs      map[string]int64    `json:"repairs,omitempty"`
	Groups       []batch.Group       `json:"groups"`
	Drift        []batch.Drift       `json:"drift"`
	Rows         []json.RawMessage   `json:"rows,omitempty"`
	SourceErrors []batch.SourceError `json:"troubles,omitempty"`
	// Jobs has the ids of those that --detach submitted.
	Jobs   []string          `json:"jobs,omitempty"`
	Error  string            `json:"error,omitempty"`
	Tables map[string]string `json:"tables,omitempty"`

	TableChanges []batch.TableChange `json:"table_changes,omitempty"`
	Warnings     []string            `json:"warnings,omitempty"`
}

func (s *summary) common(failure error) common {
	r := &s.run.Report
	groups := append([]batch.Group{}, r.LargestGroups()...)
	c := common{
		DryRun: s.setup.dryRun, Seconds: time.Since(s.began).Round(time.Millisecond).Seconds(),
		Skips: r.Skips, Repairs: r.Repairs, Groups: groups[:min(len(groups), groupsInJSON)],
		Drift: r.Drift.LargestFirst(), SourceErrors: r.SourceErrors, Jobs: s.run.Submitted, Tables: s.tables,
		TableChanges: slices.Concat(s.run.Stream.Changes, r.Changes), Warnings: slices.Concat(s.run.Stream.Warnings, s.overflows()),
		FactsByTable: map[string]int64{}, QuietRoutes: s.quietRoutes(),
	}
	maps.Copy(c.FactsByTable, r.FactsByTable)
	for _, row := range r.Rows {
		c.Rows = append(c.Rows, json.RawMessage(row))
	}
	if failure != nil {
		c.Error = failure.Error()
	}
	return c
}

// ofIngest prints what an ingest did, also if it ended in a failure.
func (s *summary) ofIngest(ctx context.Context, fromArchive bool, failure error) error {
	r, tables := &s.run.Report, s.run.Stream.Contract.Tables
	if s.setup.json {
		return s.printJSON(struct {
			Events      int64 `json:"events"`
			Facts       int64 `json:"facts"`
			DeadLetters int64 `json:"dead_letters"`
			Skipped     int64 `json:"skipped"`
			Duplicates  int64 `json:"duplicates"`
			// PassedOver counts files, as the others count events.
			PassedOver int           `json:"passed_over"`
			Moved      []source.Move `json:"moved,omitempty"`
			common
		}{
			r.Events, r.Facts, r.DeadLetters, r.Skipped,
			r.Duplicates, s.files.PassedOver.Count + len(s.files.Copies), s.files.Moved, s.common(failure),
		})
	}
	switch {
	case len(s.run.Submitted) > 0:
		return s.ofSubmission()
	case r.Events == 0 && failure != nil: // that says it all
	case r.Events == 0 && s.setup.mode == stream.Offline:
		s.printf("The contract is sound. There was no event to check.\n")
	case r.Events == 0 && fromArchive:
		s.printf("No source was named, and the archive has nothing new. To read a file, or a pipe with -: %s\n",
			s.commandLine("ingest", "SOURCE"))
	case r.Events == 0:
		s.printf("Nothing new to ingest.\n")
	default:
		s.headline("Ingested", "Would ingest", r.Events, "event")
		s.count(r.Facts, plural(r.Facts, "fact"), s.factTables())
		s.factsByTable()
		s.count(r.DeadLetters, plural(r.DeadLetters, "dead letter"), tables.DeadLetters)
		if r.Skipped > 0 || len(s.run.Stream.Contract.Skips) > 0 {
			s.count(r.Skipped, "skipped", byName(s.run.Stream.Contract.Skips, r.Skips))
		}
		if r.Duplicates > 0 {
			s.printf("%*sof the skipped, %s\n", s.width()+2, "", counted(r.Duplicates, "duplicate"))
		}
		s.repairs()
		s.listQuietRoutes()
	}
	listLines(&s.text, "", s.files.Lines())
	return s.finish(ctx, failure)
}

// ofReplay prints what a replay did, also if it ended in a failure.
func (s *summary) ofReplay(ctx context.Context, failure error) error {
	r := &s.run.Report
	selected := r.Recovered + r.Failed + r.Held
	whyHeld := ""
	if r.Held > 0 {
		whyHeld = s.run.Stream.Contract.WhyHeld()
	}
	if s.setup.json {
		return s.printJSON(struct {
			Selected    int64  `json:"selected"`
			Recovered   int64  `json:"recovered"`
			Failed      int64  `json:"failed"`
			Held        int64  `json:"held"`
			WhyHeld     string `json:"why_held,omitempty"`
			Facts       int64  `json:"facts"`
			DeadLetters int64  `json:"dead_letters"`
			Skipped     int64  `json:"skipped"`
			Duplicates  int64  `json:"duplicates"`
			common
		}{selected, r.Recovered, r.Failed, r.Held, whyHeld, r.Facts, r.DeadLetters, r.Skipped, r.Duplicates, s.common(failure)})
	}
	switch {
	case len(s.run.Submitted) > 0:
		return s.ofSubmission()
	case selected == 0 && failure != nil: // that says it all
	case selected == 0:
		s.printf("No open dead letter matches.\n")
	default:
		s.headline("Replayed", "Would replay", selected, "dead letter")
		outcome := fmt.Sprintf("%s in %s", counted(r.Facts, "fact"), s.factTables())
		if r.Skipped > 0 {
			outcome += fmt.Sprintf(", %s skipped", humanize.Comma(r.Skipped))
		}
		if r.DeadLetters > 0 {
			outcome += fmt.Sprintf(", %s out of envelopes", counted(r.DeadLetters, "new dead letter"))
		}
		s.count(r.Recovered, "recovered", outcome)
		s.factsByTable()
		s.repairs()
		s.count(r.Failed, "failed again", "")
		if r.Held > 0 {
			s.count(r.Held, "held", "still open, since "+display.Escape(whyHeld)+"; --allow-reorder lands them all the same")
		}
	}
	return s.finish(ctx, failure)
}

// ofDiscard prints what a discard did, also if it ended in a failure.
func (s *summary) ofDiscard(ctx context.Context, failure error) error {
	discarded := s.run.Report.Discarded
	if s.setup.json {
		return s.printJSON(struct {
			Discarded int64 `json:"discarded"`
			common
		}{discarded, s.common(failure)})
	}
	switch {
	case len(s.run.Submitted) > 0:
		return s.ofSubmission()
	case discarded > 0:
		s.headline("Discarded", "Would discard", discarded, "dead letter")
	case failure == nil:
		s.printf("No open dead letter matches.\n")
	}
	return s.finish(ctx, failure)
}

func (s *summary) ofSubmission() error {
	s.printf("Submitted %s.\n", strings.Join(s.run.Submitted, " and "))
	if !s.setup.follow && s.command.Name() == "ingest" {
		s.printf("Once it has ended, run this again: it finds nothing new if all has landed.\n")
	}
	return s.print()
}

func (s *summary) print() error {
	_, err := fmt.Fprint(s.Stdout, s.text.String())
	return err
}

func (s *summary) printf(format string, args ...any) { fmt.Fprintf(&s.text, format, args...) }

func plural(n int64, noun string) string {
	if n == 1 {
		return noun
	}
	return noun + "s"
}

func counted(n int64, noun string) string { return humanize.Comma(n) + " " + plural(n, noun) }

func (s *summary) headline(did, would string, n int64, noun string) {
	if s.setup.mode == stream.Offline {
		did = "Checked"
	} else if s.setup.dryRun {
		s.printf("%s %s; this dry run wrote nothing.\n", would, counted(n, noun))
		return
	}
	took := time.Since(s.began)
	s.printf("%s %s in %s", did, counted(n, noun), display.Duration(took))
	if took >= time.Second && !s.setup.follow {
		s.printf(" (%s)", display.Rate(n, took))
	}
	s.printf(".\n")
}

func (s *summary) width() int {
	r := &s.run.Report
	return 2 + len(humanize.Comma(max(r.Events, r.Recovered, r.Failed, r.Held, r.DeadLetters)))
}

func (s *summary) count(n int64, what, where string) {
	s.printf("%s\n", strings.TrimRight(fmt.Sprintf("%*s  %-12s  %s", s.width(), humanize.Comma(n), what, where), " "))
}

func byName(named []contract.Expression, counts map[string]int64) string {
	var parts []string
	for _, e := range named {
		if part := fmt.Sprintf("%s: %s", display.Escape(e.Name), humanize.Comma(counts[e.Name])); !slices.Contains(parts, part) {
			parts = append(parts, part)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) { // routes and a rebuild have reasons of their own
		if !slices.ContainsFunc(named, func(e contract.Expression) bool { return e.Name == name }) {
			parts = append(parts, fmt.Sprintf("%s: %s", display.Escape(name), humanize.Comma(counts[name])))
		}
	}
	return strings.Join(parts, ", ")
}

// repairs names also those that mended nothing, since these can leave the contract.
func (s *summary) repairs() {
	if repairs := s.run.Stream.Contract.AllRepairs(); len(repairs) > 0 {
		s.printf("%*sof the facts, repaired by %s\n", s.width()+2, "", byName(repairs, s.run.Report.Repairs))
	}
}

// finish adds what both commands end with, and prints it all.
func (s *summary) finish(ctx context.Context, failure error) error {
	r := &s.run.Report
	if len(r.Rows) > 0 {
		s.printf("\n")
	}
	for _, row := range r.Rows {
		s.printf("%s\n", display.Escape(row))
	}
	groups := r.LargestGroups()
	if len(groups) > 0 {
		s.printf("\nLargest groups of failures:\n")
	}
	for _, g := range groups[:min(len(groups), groupsShown)] {
		s.printf("%*s  %s  %-16s  %s\n", s.width(), humanize.Comma(g.Count),
			g.Fingerprint, g.Type, display.Excerpt(withRoute(g.Route, g.Message), 120))
		if s.setup.dryRun && g.Source != "" { // no dead letter will say where
			s.printf("%*s  such as in %s, at offset %d\n", s.width(), "", display.Escape(g.Source), g.Offset)
		}
	}
	if more := len(groups) - groupsShown; more > 0 {
		s.printf("%*s  and %s\n", s.width(), "", counted(int64(more), "more group"))
	}
	s.drift()
	listLines(&s.text, "Warning: ", s.overflows())
	if s.setup.dryRun { // a real run has logged them
		s.tableChanges()
	}
	if failure == nil && !s.setup.dryRun {
		s.totals(ctx)
		if len(groups) > 0 && s.tables == nil {
			s.printf("\nNext, see their causes and cures:\n  %s\n", s.commandLine("dlq summary"))
		}
	}
	return s.print()
}

func (s *summary) totals(ctx context.Context) {
	t, err := s.run.Stream.Totals(ctx)
	if err != nil || t.Events == 0 { // the run itself is done, so this is no failure
		return
	}
	s.printf("\nAll runs of %s: %s = %s + %s",
		s.run.Stream.Contract.Name, counted(t.Events, "event"), counted(t.Facts, "fact"), counted(t.Open(), "open dead letter"))
	if t.Discarded > 0 {
		s.printf(" + %s discarded", humanize.Comma(t.Discarded))
	}
	if t.Skipped > 0 {
		s.printf(" + %s skipped", humanize.Comma(t.Skipped))
	}
	s.printf("\n")
}

func (s *summary) commandLine(subcommand string, args ...string) string {
	return s.setup.CommandLine(s.run.Stream.Contract, subcommand, args...)
}

func listLines(out *strings.Builder, lead string, lines []string) {
	for _, line := range lines {
		fmt.Fprintf(out, "%s%s\n", lead, display.Escape(line))
	}
}

// printReport prints a report as JSON, or its text.
func (a *app) printReport(s *setup, report any, text string) error {
	if s.dryRun {
		text = "This dry run changed nothing. A real one would do this:\n" + text
	}
	return a.printAnswer(s, report, text)
}

// printAnswer is for a command that only looks.
func (a *app) printAnswer(s *setup, report any, text string) error {
	if s.json {
		return a.printJSON(report)
	}
	_, err := fmt.Fprint(a.Stdout, text)
	return err
}
