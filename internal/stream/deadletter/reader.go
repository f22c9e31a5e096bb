package deadletter

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
	"github.com/sluice/sluice/internal/round/progress"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Reader makes records of the payloads of picked dead letters. It reuses its memory from unit to unit.
type Reader struct {
	Pick    Pick
	Purpose Purpose
	// Run names the replay, which takes no dead letter twice.
	Run string

	payloads payloads
	out      batch.Records
	replay   batch.Replay
}

// Read emits the batches of one of PlanReplay's units. An error goes into the last batch's claim.
func (r *Reader) Read(ctx context.Context, u batch.Unit, open func() (Table, error), emit func(batch.Records)) {
	r.out.Next()
	r.out.Stamp, r.replay = batch.Stamp{Attempt: rand.Text()}, batch.Replay{}
	var claim ledger.Claim
	claim.Error = fault.From(r.read(ctx, u, open, &claim, emit))
	seq := r.out.Seq
	r.out.Next() // an error may have left records behind
	r.out.Seq, r.out.Claim = seq, claim.Encode()
	emit(r.out)
}

func (r *Reader) read(
	ctx context.Context, u batch.Unit, open func() (Table, error), claim *ledger.Claim, emit func(batch.Records),
) (err error) {
	var files []json.RawMessage
	if err := json.Unmarshal(u.Spec, &files); err != nil {
		return err
	}
	t, err := open()
	if err != nil {
		return err
	}
	r.payloads = newPayloads(t.Contract, t.Config, r.Purpose)
	m, run := t.newMatcher(r.Pick), progress.From(ctx)
	for _, packed := range files {
		task, err := unpack(t.Table, packed)
		if err != nil || run.Stopping() {
			return err
		}
		r.replay.File = string(packed)
		hasPicked := false
		adopted, err := t.readAdopting(ctx, task, lake.Query{
			Only: m.columns(append(r.payloads.columns(), tables.Replays)...),
		}, func(b *lake.Batch) error {
			rows, err := r.pickedIn(b, m)
			if run.Stopping() { // the file is read to its end all the same, to count what is adopted
				rows = nil
			}
			run.Advance(task.File.FileSizeBytes()*int64(b.Len)/task.File.Count(), len(rows))
			if len(rows) == 0 {
				return err
			}
			hasPicked = true
			return r.add(b, rows, emit)
		})
		if err != nil {
			return err
		}
		r.flush(emit)
		if hasPicked {
			claim.Replaces, claim.Adopted = append(claim.Replaces, oldFile(task)), claim.Adopted+adopted
		}
	}
	return nil
}

// pickedIn leaves out the letters that this run has had, before it lost a race.
func (r *Reader) pickedIn(b *lake.Batch, m *matcher) ([]int32, error) {
	rows, err := m.match(b)
	if len(rows) == 0 {
		return nil, err
	}
	if err := b.Load(tables.Replays); err != nil {
		return nil, err
	}
	replays := b.Vectors[tables.Replays]
	if replays.Children[0].Len() == 0 {
		return rows, nil
	}
	return slices.DeleteFunc(rows, func(row int32) (hasHad bool) {
		for item, end := replays.Items(int(row)); item < end && !hasHad; item++ {
			hasHad = string(replays.Children[0].Bytes(item)) == r.Run
		}
		return hasHad
	}), nil
}

func (r *Reader) add(b *lake.Batch, rows []int32, emit func(batch.Records)) error {
	if err := b.Load(r.payloads.columns()...); err != nil {
		return err
	}
	for _, row := range rows {
		if err := r.payloads.add(b.Vectors, int(row), b.First+int64(row), &r.out, &r.replay); err != nil {
			return err
		}
		if r.out.IsFull() {
			r.flush(emit)
		}
	}
	return nil
}

func (r *Reader) flush(emit func(batch.Records)) {
	if len(r.replay.Picked)+len(r.replay.Passed) > 0 {
		r.out.Replay = &r.replay
		emit(r.out)
		r.out.Next()
		r.replay.Picked, r.replay.Passed = r.replay.Picked[:0], nil
	}
}
