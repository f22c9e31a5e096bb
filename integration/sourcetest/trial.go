package sourcetest

import (
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/transforms"
)

// trial stands in for the driver and the commit, with a ledger in memory.
type trial struct {
	*testing.T
	Subject
	spec   stream.Spec
	ledger *ledger.State
}

// attempt is what the reading of one unit gave.
type attempt struct {
	claim   ledger.Claim
	records []string
}

func (t *trial) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t *trial) open() source.Source {
	s, err := t.Open()
	t.must(err)
	t.Cleanup(func() { source.Close([]source.Source{s}) })
	return s
}

func (t *trial) plan(r source.Reader) source.Plan {
	plan, err := r.Plan(t.Context(), t.ledger)
	t.must(err)
	if len(plan.Errors) > 0 {
		t.Fatalf("the plan has the errors %v", plan.Errors)
	}
	return plan
}

// planRecords commits the units that read nothing, such as a topic's start, and returns the first plan that reads.
func (t *trial) planRecords(r source.Reader) source.Plan {
	plan := t.plan(r)
	for len(plan.Units) > 0 && round.IsBookkeeping(plan.Units) {
		t.commit(t.read(r, plan))
		plan = t.plan(r)
	}
	return plan
}

// read runs a plan's units, and checks that each gives numbered batches of which only the last has a claim.
func (t *trial) read(r source.Reader, plan source.Plan) (attempts []attempt) {
	var current attempt
	var first batch.Stamp
	seq, name := 0, rand.Text()
	visit := func(b *batch.Records) {
		if seq == 0 {
			first = b.Stamp
		}
		if b.Seq != seq || b.Attempt == "" || b.Attempt != first.Attempt {
			t.Errorf("batch %d of the attempt %q has the stamp %+v", seq, first.Attempt, b.Stamp)
		}
		seq++
		for _, record := range b.Items {
			current.records = append(current.records, string(b.Payload(record)))
		}
		if b.Last() {
			t.must(json.Unmarshal(b.Claim, &current.claim))
			attempts, current, seq = append(attempts, current), attempt{}, 0
		}
	}
	graph := func(s beam.Scope, units beam.PCollection) beam.PCollection {
		return transforms.Visit(s, t.spec.Run, name, visit, r.Read(s, units))
	}
	report := round.Direct().InTurn().Run(t.Context(), round.Pipeline{Graph: graph, Mailbox: round.Mailbox{Run: t.spec.Run}}, plan.Units)
	t.must(report.Err())
	if len(attempts) != len(plan.Units) {
		t.Fatalf("%d units gave %d claims", len(plan.Units), len(attempts))
	}
	return attempts
}

// commit returns the records of the attempts that the ledger admits.
func (t *trial) commit(attempts []attempt) (landed []string) {
	for _, a := range attempts {
		if t.ledger.Admission().Admit(&a.claim) {
			t.ledger.Add(a.claim.Ranges...)
			landed = append(landed, a.records...)
		}
	}
	slices.Sort(landed)
	return landed
}

func (t *trial) drain(r source.Reader) (landed []string) {
	for hasMore := true; hasMore; {
		plan := t.plan(r)
		landed = append(landed, t.commit(t.read(r, plan))...)
		r.Done(t.Context(), t.ledger, batch.Report{})
		hasMore = plan.HasMore && len(plan.Units) > 0
	}
	slices.Sort(landed)
	return landed
}

func (t *trial) lands(r source.Reader, want []string) {
	t.Helper()
	if got := t.drain(r); !slices.Equal(got, want) {
		t.Fatalf("it landed %d records, and not %d: %.200q", len(got), len(want), strings.Join(got, " "))
	}
}
