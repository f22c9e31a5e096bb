package icebergio

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/live"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/tables"
)

func init() {
	register.DoFn3x0[context.Context, batch.Unit, func(batch.Records)](&readLettersFn{})
	register.Emitter1[batch.Records]()
}

const (
	// replayUnitRows bounds the work that a lost race wastes.
	replayUnitRows = 1_000_000
	// replayUnitFloor is the least that is worth a commit of its own.
	replayUnitFloor = 20_000
)

// PlanReplay returns units of the dead-letter files that may hold picked letters.
func (s *Stream) PlanReplay(ctx context.Context, pick Pick, workers int) (units []batch.Unit, err error) {
	err = s.View(ctx, func(*ledger.State) error {
		t := s.letters.Load()
		if units = nil; t == nil {
			return nil
		}
		if err := checkRewritable(t); err != nil {
			return err
		}
		if err := s.checkWithin(ctx, t, pick); err != nil {
			return err
		}
		tasks, err := pick.files(ctx, t)
		if err == nil {
			units, err = packFiles(t, tasks, workers)
		}
		return err
	})
	return units, err
}

func packFiles(t *lake.Table, tasks []lake.Task, workers int) (units []batch.Unit, err error) {
	var total, rows, size int64
	for _, task := range tasks {
		total += task.File.Count()
	}
	// Each worker gets as many units, so that none ends alone.
	turns := total/(replayUnitRows*int64(workers)) + 1
	share := max(total/(turns*int64(workers)), replayUnitFloor)
	var files []lake.PackedTask
	for i, task := range tasks {
		packed, err := t.Pack(task)
		if err != nil {
			return nil, err
		}
		files, rows, size = append(files, packed), rows+task.File.Count(), size+task.File.FileSizeBytes()
		if i+1 < len(tasks) && rows+tasks[i+1].File.Count()/2 <= share*int64(len(units)+1) {
			continue
		}
		spec, err := json.Marshal(files)
		if err != nil {
			return nil, err
		}
		units = append(units, batch.Unit{ID: task.File.FilePath(), Bytes: size, Spec: spec})
		files, size = nil, 0
	}
	if workers > 1 { // the small ones fill the gaps at the end; a lone worker keeps to the order in which they failed
		slices.SortStableFunc(units, func(a, b batch.Unit) int { return cmp.Compare(b.Bytes, a.Bytes) })
	}
	return units, nil
}

// Purpose says what a reader of dead letters must fetch.
type Purpose uint8

// The purposes. A repair may shrink an oversize record, and a discard needs no payload.
const (
	ForReplay Purpose = iota
	ForRepair
	ForDiscard
)

// ReadDeadLetters turns the units of PlanReplay into a PCollection of batch.Records, with the payloads of the picked letters.
func ReadDeadLetters(s beam.Scope, sink Sink, pick Pick, purpose Purpose, units beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("ReadDeadLetters"), &readLettersFn{Sink: sink, Pick: pick, Purpose: purpose}, units)
}

type readLettersFn struct {
	Sink    Sink
	Pick    Pick
	Purpose Purpose

	stream   *Stream
	payloads payloads
	out      batch.Records
	replay   batch.Replay
}

func (fn *readLettersFn) ProcessElement(ctx context.Context, u batch.Unit, emit func(batch.Records)) {
	fn.out.Next()
	fn.out.Stamp, fn.replay = batch.Stamp{Attempt: rand.Text()}, batch.Replay{}
	var claim ledger.Claim
	claim.Error = fault.From(fn.read(ctx, u, &claim, emit))
	seq := fn.out.Seq
	fn.out.Next() // an error may have left records behind
	fn.out.Seq, fn.out.Claim = seq, claim.Encode()
	emit(fn.out)
}

func (fn *readLettersFn) read(ctx context.Context, u batch.Unit, claim *ledger.Claim, emit func(batch.Records)) (err error) {
	var files []json.RawMessage
	if err := json.Unmarshal(u.Spec, &files); err != nil {
		return err
	}
	if fn.stream, err = attach(ctx, fn.Sink); err != nil {
		return err
	}
	t, err := fn.stream.DeadLetterTable(ctx)
	if err != nil {
		return err
	}
	fn.payloads = newPayloads(fn.stream.Contract, fn.Sink.Lake, fn.Purpose)
	m, run := fn.stream.newMatcher(fn.Pick), live.From(ctx)
	for _, packed := range files {
		task, err := unpack(t, packed)
		if err != nil || run.Stopping() {
			return err
		}
		fn.replay.File = string(packed)
		hasPicked := false
		adopted, err := fn.stream.readAdopting(ctx, t, task, lake.Query{Only: m.columns(append(fn.payloads.columns(), tables.Replays)...)}, func(b *lake.Batch) error {
			rows, err := fn.pickedIn(b, m)
			if run.Stopping() { // the file is read to its end all the same, to count what is adopted
				rows = nil
			}
			if run.Advance(task.File.FileSizeBytes()*int64(b.Len)/task.File.Count(), len(rows)); len(rows) == 0 {
				return err
			}
			hasPicked = true
			return fn.add(ctx, b, rows, emit)
		})
		if err != nil {
			return err
		}
		if fn.flush(emit); hasPicked {
			claim.Replaces, claim.Adopted = append(claim.Replaces, oldFile(task)), claim.Adopted+adopted
		}
	}
	return nil
}

// pickedIn leaves out the letters that this run has had, before it lost a race.
func (fn *readLettersFn) pickedIn(b *lake.Batch, m *matcher) ([]int32, error) {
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
			hasHad = string(replays.Children[0].Bytes(item)) == fn.Sink.Run
		}
		return hasHad
	}), nil
}

func (fn *readLettersFn) add(ctx context.Context, b *lake.Batch, rows []int32, emit func(batch.Records)) error {
	if err := b.Load(fn.payloads.columns()...); err != nil {
		return err
	}
	for _, row := range rows {
		if err := fn.payloads.add(ctx, b.Vectors, int(row), b.First+int64(row), &fn.out, &fn.replay); err != nil {
			return err
		}
		if fn.out.IsFull() {
			fn.flush(emit)
		}
	}
	return nil
}

func (fn *readLettersFn) flush(emit func(batch.Records)) {
	if len(fn.replay.Picked)+len(fn.replay.Passed) > 0 {
		fn.out.Replay = &fn.replay
		emit(fn.out)
		fn.out.Next()
		fn.replay.Picked, fn.replay.Passed = fn.replay.Picked[:0], nil
	}
}
