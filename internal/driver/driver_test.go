package driver

import (
	"context"
	"testing"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream"
)

// scripted is a runner that gives some reports, one for each round.
type scripted struct {
	round.Runner
	reports []batch.Report
}

func (s *scripted) Run(context.Context, round.Pipeline, []batch.Unit) (next batch.Report) {
	next, s.reports = s.reports[0], s.reports[1:]
	return next
}

func TestDrainPlansAgainUntilARoundIsWhole(t *testing.T) {
	c, err := contract.Parse("c.yaml", "name: s\ntables: {facts: a.f, dead_letters: a.d}\nfields: {n: long}")
	if err != nil {
		t.Fatal(err)
	}
	config, err := lake.Resolve(lake.Choice{Warehouse: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	s, err := stream.Open(t.Context(), stream.Spec{Lake: config, Contract: c.Bundle(), Run: stream.NewRun(), RetryFor: fault.Forever})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	landed := batch.Report{Counts: batch.Counts{Events: 1}}
	outage, refusal := batch.Report{
		Dropped: 1, Error: &fault.Error{},
	}, batch.Report{Dropped: 1, Error: &fault.Error{Class: fault.Permanent}}
	for name, c := range map[string]struct {
		reports []batch.Report
		lands   bool
	}{
		"an outage":         {[]batch.Report{outage, outage, landed}, true},
		"a dropped unit":    {[]batch.Report{{Dropped: 1}, landed}, true},
		"a permanent error": {[]batch.Report{refusal}, false},
	} {
		runner := &scripted{round.Direct(), c.reports}
		r := Run{Stream: s, Runner: runner}
		err := r.Drain(t.Context(),
			&Work{Plan: func(context.Context) (source.Plan, error) { return source.Plan{Units: []batch.Unit{{}}}, nil }})
		if (err == nil) != c.lands || (r.Report.Events == 1) != c.lands || len(runner.reports) > 0 {
			t.Errorf("%s: %+v, %v", name, r.Report, err)
		}
	}
}
