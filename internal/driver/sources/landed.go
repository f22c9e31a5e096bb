package sources

import (
	"context"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/parser/repair"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/deadletter"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// landed answers a source from a stream's tables.
type landed struct{ stream *stream.Stream }

func (d landed) RecoveredTails(ctx context.Context, tails []*ledger.Tail) (map[string]*source.RecoveredTail, error) {
	letters, err := d.stream.DeadLetters().FindTails(ctx, tails)
	c := d.stream.Contract
	recovered, envelope := map[string]*source.RecoveredTail{}, c.Envelope
	var ids []string
	for _, tail := range tails {
		switch letter, isLetter := letters[tail.Letter]; {
		case letter.Status == failure.Recovered:
			ids, recovered[tail.Letter] = append(ids, tail.Letter), &source.RecoveredTail{}
		case !isLetter && (c.Format == contract.CSVFormat || c.Format == contract.Text):
			recovered[tail.Letter] = &source.RecoveredTail{WasValid: true}
		}
	}
	if err != nil || ids == nil || envelope == nil {
		return recovered, err
	}
	err = d.stream.DeadLetters().EachLetter(ctx, deadletter.Pick{
		IDs: ids, Statuses: []string{string(failure.Recovered)},
	}, func(l *failure.DeadLetter) error {
		program, err := repair.Of(outcomes.RepairOf(l)).Compile()
		if err != nil {
			return err
		}
		wrapper, _ := program.Apply(ctx, l.Payload) // one that gives no array leaves the whole record to be skipped
		if array, ok := parser.ArrayAt(*envelope, wrapper); ok {
			recovered[l.ID].IsArray = true
			for range jsonscan.Elements(wrapper, array) {
				recovered[l.ID].Events++
			}
		}
		return nil
	})
	return recovered, err
}

func (d landed) HasErasures(key string) (bool, error) {
	if d.stream.Spec().Lake.Warehouse == "" {
		return false, nil
	}
	known, err := outcomes.StoreOf(d.stream).Load()
	return err == nil && known.HasErasures(key), err
}
