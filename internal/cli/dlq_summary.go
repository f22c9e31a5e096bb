package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/ops/triage"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

type summaryFlags struct {
	pickedFlags
	limit    uint16
	examples bool
}

func (a *app) dlqSummaryCommand() *cobra.Command {
	f := summaryFlags{pickedFlags: pickedFlags{setup: forLooking}}
	command := &cobra.Command{
		Use:   "summary CONTRACT",
		Short: "Group open dead letters by cause, and suggest a tested cure for each",
		Long: `Group open dead letters by their fingerprint, the largest group first: how many,
what share of the traffic, and since when. For each it looks for a cure, tries
that on a sample, and prints the replay that does it. It writes nothing.`,
		Example: `  sluice dlq summary orders.yaml
  sluice dlq summary orders.yaml --since 2h --examples`,
		Args:              contractFirst(0),
		ValidArgsFunction: completeContract,
		RunE: func(command *cobra.Command, args []string) error {
			if f.json && !command.Flags().Changed("limit") {
				f.limit = groupsInJSON
			}
			return a.withPick(command, &f.pickedFlags, args[0], nil, func(ctx context.Context, run *driver.Run, pick deadletter.Pick) error {
				return a.dlqSummary(ctx, a.newSummary(command, run, &f.setup), &f, pick)
			})
		},
	}
	f.register(command)
	f.registerPicks(command)
	f.registerReveal(command)
	command.Flags().Uint16Var(&f.limit, "limit", 10,
		"look for cures for the `N` largest groups, and print those; 0 for all. With --json it is 100, and up to 1,000 groups are listed")
	command.Flags().BoolVar(&f.examples, "examples", false, "also print a payload of each group")
	return command
}

// groupsListed bounds the JSON of a summary when every event fails in a way of its own.
const groupsListed = 1000

func (a *app) dlqSummary(ctx context.Context, s *summary, f *summaryFlags, pick deadletter.Pick) error {
	all, err := triage.Summarize(ctx, s.run.Stream, pick)
	if err != nil {
		return err
	}
	shown := len(all.Groups)
	if f.limit > 0 {
		shown = min(shown, int(f.limit))
	}
	untried := all.Advise(ctx, shown)
	if untried != nil { // such as an outage of the registry; the counts still help
		slog.WarnContext(ctx, "cannot try cures", "error", untried)
	}
	for _, g := range all.Groups {
		if f.examples && g.Sample != nil && len(g.Sample.Letters) > 0 {
			g.Example = &triage.Example{ID: g.Sample.Letters[0].ID, Payload: s.run.Stream.Mask().Letter(&g.Sample.Letters[0]).PayloadText()}
		}
	}
	if f.json {
		all.KeepLargest(max(shown, groupsListed))
		return a.printJSON(all)
	}
	if all.Open == 0 {
		s.printf("No open dead letter matches.\n")
		return s.print()
	}
	s.printf("%s in %s. Sparklines run from %s to %s.\n", counted(all.Open, "open dead letter"),
		counted(int64(len(all.Groups)), "group"), instantText(all.From), instantText(all.To))
	given := map[string]string{}
	for _, g := range all.Groups[:shown] {
		s.ofGroup(g, pick, given, untried == nil)
	}
	if more := len(all.Groups) - shown; more > 0 {
		s.printf("\nAnd %s; see --limit.\n", counted(int64(more), "smaller group"))
	}
	return s.print()
}

func instantText(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func (s *summary) ofGroup(g *triage.Group, pick deadletter.Pick, given map[string]string, wereCuresTried bool) {
	s.printf("\n%s  %s  %s  %s", humanize.Comma(g.Count), display.Escape(string(g.Type)),
		display.Escape(g.Fingerprint), display.Sparkline(g.Sparkline))
	if g.Share != nil {
		s.printf("  %s of traffic", display.Percent(*g.Share))
	}
	s.printf("\n  %s\n  first %s (%s), last %s (%s)\n", display.Excerpt(withRoute(g.Route, g.Message), payloadShown),
		instantText(g.FirstSeen), humanize.Time(g.FirstSeen), instantText(g.LastSeen), humanize.Time(g.LastSeen))
	if g.Example != nil {
		s.printf("  example %s\n    %s\n", display.Escape(g.Example.ID), display.Excerpt(g.Example.Payload, payloadShown))
	}
	if cure := g.Suggestion; cure != nil {
		s.ofCure("Cure:", cure)
		s.ofEntries(g.Entries(s.run.Stream.Contract), given)
	}
	for _, cure := range g.Choices {
		s.ofCure("Only if", cure)
	}
	if g.ContractChange != nil {
		s.ofCure("If the data is right:", g.ContractChange)
	}
	if g.Suggestion == nil && g.ContractChange == nil && g.Choices == nil {
		args := deadletter.Pick{Since: pick.Since, Until: pick.Until, Routes: pick.Routes, Fingerprints: []string{g.Fingerprint}}.Args()
		if g.Type == failure.Enrichment || g.Type == failure.SchemaNotFound {
			s.printf("  The events may be sound. Once the lookup or the schema is there for them:\n    %s\n",
				s.commandLine("replay", args...))
			return
		}
		if !wereCuresTried {
			s.printf("  Cures could not be tried; run this again.\n")
			return
		}
		s.printf("  No cure was found. Look at them, and repair or discard them:\n    %s\n", s.commandLine("dlq list", args...))
	}
}

// ofEntries prints each filter once in a summary; given has the names of those so far.
func (s *summary) ofEntries(entries []triage.Entry, given map[string]string) {
	if entries != nil {
		s.printf("    To mend new events too, add at the end of `repairs` in the contract:\n")
	}
	for _, e := range entries {
		if name, ok := given[e.JQ]; ok {
			s.printf("      # %s, as given above\n", display.Escape(name))
			continue
		}
		given[e.JQ] = e.Name
		s.printf("      %s: %s\n", display.Escape(e.Name), display.Escape(contract.Scalar(e.JQ)))
	}
}

func (s *summary) ofCure(lead string, cure *triage.Cure) {
	s.printf("  %s %s. That recovered %d of %d tried.\n",
		lead, display.Escape(cmp.Or(cure.Reading, strings.Join(cure.Causes, "; "))), cure.Recovers, cure.Tried)
	if c := s.run.Stream.Contract; c.HasEntity() { // a trial reads no facts
		s.printf("    `entity` may hold some back: those for which %s.\n", display.Escape(c.WhyHeld()))
	}
	for _, edit := range cure.Edits {
		place := s.run.Stream.Contract.File
		if edit.Line > 0 {
			place = fmt.Sprintf("%s:%d", place, edit.Line)
		}
		if edit.Under != "" {
			place += ", under " + edit.Under
		}
		s.printf("    in %s, write  %s\n", display.Escape(place), display.Escape(edit.YAML))
	}
	s.printf("    %s\n", s.commandLine("replay", cure.Args...))
}
