// Package sourcetest is the conformance suite that every source must pass.
package sourcetest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/base/resources"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Subject is a new, empty source.
type Subject struct {
	// Append adds records, each a JSON object.
	Append func(records ...string)
	Open   func() (source.Source, error)
	// Reread opens the readers of what a ledger has.
	Reread func(of *ledger.State) ([]source.Reader, error)
}

// OfKind returns the Subject of one name of a kind.
func OfKind(kind source.Kind, name string, o source.Options, add func(records ...string)) Subject {
	return Subject{
		Append: add,
		Open: func() (source.Source, error) {
			sources, err := kind.Open([]string{name}, o)
			if err != nil {
				return nil, err
			}
			return sources[0], nil
		},
		Reread: func(of *ledger.State) ([]source.Reader, error) { return kind.Reread([]string{name}, of, o) },
	}
}

// Run runs the suite. Each case gets a new Subject, which must be opened with the given options.
func Run(t *testing.T, newSubject func(*testing.T, source.Options) Subject) {
	beam.Init()
	for name, check := range map[string]func(*trial){
		"each record lands once":                   landsEachOnce,
		"a new process goes on from the ledger":    goesOnFromTheLedger,
		"a unit that was dropped is planned again": plansDroppedUnitsAgain,
		"of two rivals only one is admitted":       admitsOneRival,
		"lag is what the ledger lacks":             reportsLag,
		"what has landed can be read again":        rereads,
	} {
		t.Run(name, func(t *testing.T) {
			c, err := contract.Parse("c.yaml", "name: s\ntables: {facts: a.f, dead_letters: a.d}\nfields: {n: long}")
			tr := &trial{T: t, ledger: ledger.NewState()}
			tr.must(err)
			config, err := lake.Resolve(lake.Choice{Warehouse: t.TempDir()})
			tr.must(err)
			tr.spec = stream.Spec{Lake: config, Contract: c.Bundle(), Run: stream.NewRun()}
			t.Cleanup(func() { tr.must(resources.Close(tr.spec.Run)) })
			settings := source.Settings{Follow: true, Framing: framing.Auto}
			tr.Subject = newSubject(t, source.Options{Settings: settings, Spec: tr.spec, Contract: c, Workers: 2})
			check(tr)
		})
	}
}

func landsEachOnce(t *trial) {
	s := t.open()
	t.Append(records(0, 3)...)
	t.lands(s, records(0, 3))
	t.lands(s, nil)
	t.Append(records(3, 40_000)...) // several batches
	t.lands(s, records(3, 40_000))
}

func goesOnFromTheLedger(t *trial) {
	t.Append(records(0, 3)...)
	t.lands(t.open(), records(0, 3))
	t.Append(records(3, 5)...)
	t.lands(t.open(), records(3, 5))
}

func plansDroppedUnitsAgain(t *trial) {
	s := t.open()
	t.Append(records(0, 3)...)
	t.read(s, t.planRecords(s))
	s.Done(t.Context(), t.ledger, batch.Report{Dropped: 1})
	t.lands(s, records(0, 3))
}

func admitsOneRival(t *trial) {
	a, b := t.open(), t.open()
	t.Append(records(0, 3)...)
	first, second := t.read(a, t.planRecords(a)), t.read(b, t.planRecords(b))
	if won, lost := t.commit(first), t.commit(second); !slices.Equal(won, records(0, 3)) || lost != nil {
		t.Errorf("the rivals landed %q and %q", won, lost)
	}
}

func reportsLag(t *trial) {
	t.Append(records(0, 3)...)
	before, _, err := t.open().Lag(t.Context(), t.ledger)
	t.must(err)
	t.lands(t.open(), records(0, 3))
	after, _, err := t.open().Lag(t.Context(), t.ledger)
	t.must(err)
	if before.Amount <= 0 || after.Amount != 0 || before.Source == "" || before.Unit == "" {
		t.Errorf("the lag was %+v, and then %+v", before, after)
	}
}

func rereads(t *trial) {
	t.Append(records(0, 3)...)
	t.lands(t.open(), records(0, 3))
	t.Append(records(3, 5)...)
	readers, err := t.Reread(t.ledger)
	t.must(err)
	t.ledger = ledger.NewState()
	var again []string
	for _, reader := range readers {
		again = append(again, t.drain(reader)...)
	}
	if !slices.Equal(again, records(0, 3)) {
		t.Errorf("it read %q again", again)
	}
}

func records(from, to int) (all []string) {
	for n := from; n < to; n++ {
		all = append(all, fmt.Sprintf(`{"n":%d}`, 100_000+n))
	}
	return all
}
