package job

import (
	"context"

	"github.com/sluice/sluice/internal/io/fileio"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/past"
	"github.com/sluice/sluice/internal/schemas/failure"
	"github.com/sluice/sluice/internal/transforms/parse"
	"github.com/sluice/sluice/internal/transforms/repair"
)

// recoveredTails has the cut-off records that a replay has landed, by the ids of their dead letters.
func (j *Job) recoveredTails(ctx context.Context, tails []*ledger.Tail) (map[string]*fileio.RecoveredTail, error) {
	ids, err := j.Stream.RecoveredTails(ctx, tails)
	recovered, envelope := map[string]*fileio.RecoveredTail{}, j.Stream.Contract.Envelope
	for _, id := range ids {
		recovered[id] = &fileio.RecoveredTail{}
	}
	if err != nil || ids == nil || envelope == nil {
		return recovered, err
	}
	err = j.Stream.EachLetter(ctx, icebergio.Pick{IDs: ids, Statuses: []string{string(failure.Recovered)}}, func(l *failure.Letter) error {
		program, err := repair.Of(past.RepairOf(l)).Compile()
		if err != nil {
			return err
		}
		wrapper, _ := program.Apply(ctx, l.Payload) // one that gives no array leaves the whole record to be skipped
		if array, ok := parse.ArrayAt(*envelope, wrapper); ok {
			recovered[l.ID].IsArray = true
			for range jsonscan.Elements(wrapper, array) {
				recovered[l.ID].Events++
			}
		}
		return nil
	})
	return recovered, err
}
