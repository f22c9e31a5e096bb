package icebergio

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/live"
	"github.com/sluice/sluice/internal/tables"
	"github.com/sluice/sluice/schemas/batch"
	"github.com/sluice/sluice/schemas/failure"
)

func init() {
	register.DoFn3x0[context.Context, batch.Unit, func(batch.Records)](&readLettersFn{})
	register.Emitter1[batch.Records]()
}

const (
	// replayUnitRows bounds the work that a lost race wastes, and evens out the workers' shares.
	replayUnitRows = 1_000_000
	// replayUnitFloor is the least that is worth a commit of its own.
	replayUnitFloor = 20_000
	// repairableBytes is how large an oversize record a repair may load, to make it smaller.
	repairableBytes = 256 << 20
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
		tasks, err := pick.Files(ctx, t)
		if err == nil {
			units, err = packFiles(t, tasks, workers)
		}
		return err
	})
	return units, err
}

func packFiles(t *lake.Table, tasks []lake.Task, workers int) (units []batch.Unit, err error) {
	// Files of one day stay together, since a unit's copy has a file for each.
	slices.SortFunc(tasks, func(a, b lake.Task) int { return cmp.Compare(a.File.FilePath(), b.File.FilePath()) })
	var total, rows, size int64
	for _, task := range tasks {
		total += task.File.Count()
	}
	share := min(max(total/int64(workers), replayUnitFloor), replayUnitRows)
	var files []lake.PackedTask
	for i, task := range tasks {
		packed, err := t.Pack(task)
		if err != nil {
			return nil, err
		}
		files, rows, size = append(files, packed), rows+task.File.Count(), size+task.File.FileSizeBytes()
		if i+1 < len(tasks) && rows+tasks[i+1].File.Count()/2 <= share {
			continue
		}
		spec, err := json.Marshal(files)
		if err != nil {
			return nil, err
		}
		units = append(units, batch.Unit{ID: task.File.FilePath(), Bytes: size, Spec: spec})
		files, rows, size = nil, 0, 0
	}
	return units, nil
}

// ReadDeadLetters turns the units of PlanReplay into a PCollection of
// batch.Records: the payloads of the picked letters, each batch with the rows
// around them. Set forRepair if a repair follows, which may shrink an oversize record.
func ReadDeadLetters(s beam.Scope, sink Sink, pick Pick, forRepair bool, units beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("ReadDeadLetters"), &readLettersFn{Sink: sink, Pick: pick, ForRepair: forRepair}, units)
}

type readLettersFn struct {
	Sink      Sink
	Pick      Pick
	ForRepair bool

	stream *Stream
	out    batch.Records
}

func (fn *readLettersFn) ProcessElement(ctx context.Context, u batch.Unit, emit func(batch.Records)) {
	fn.out.Next()
	fn.out.Stamp = batch.Stamp{Attempt: rand.Text()}
	var claim ledger.Claim
	claim.Error = fault.From(fn.read(ctx, u, &claim, emit))
	fn.out.Claim = claim.Encode()
	emit(fn.out)
}

func (fn *readLettersFn) read(ctx context.Context, u batch.Unit, claim *ledger.Claim, emit func(batch.Records)) (err error) {
	var files []lake.PackedTask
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
	for _, packed := range files {
		task, err := t.Unpack(packed)
		if err != nil || live.From(ctx).Stopping() {
			return err
		}
		if picked, err := fn.hasPicked(ctx, t, task); err != nil {
			return err
		} else if !picked {
			live.From(ctx).Advance(task.File.FileSizeBytes(), 0)
			continue
		}
		claim.Replaces = append(claim.Replaces, oldFile(task))
		adopted, err := fn.stream.readAdopting(ctx, t, task, nil, func(letters []failure.Letter) error {
			live.From(ctx).Advance(task.File.FileSizeBytes()*int64(len(letters))/task.File.Count(), len(letters))
			return fn.emitLetters(ctx, letters, emit)
		})
		if claim.Adopted += adopted; err != nil {
			return err
		}
	}
	return nil
}

func (fn *readLettersFn) picks(l *failure.Letter) bool {
	return fn.Pick.Matches(fn.stream.Contract.Name, l) && !slices.Contains(l.Replays, fn.Sink.Run)
}

var errFound = errors.New("found")

// hasPicked reads no payload, so that a file without a picked letter costs little and stays as it is.
func (fn *readLettersFn) hasPicked(ctx context.Context, t *lake.Table, task lake.Task) (bool, error) {
	_, err := fn.stream.readAdopting(ctx, t, task, tables.PickColumns(), func(letters []failure.Letter) error {
		for i := range letters {
			if fn.picks(&letters[i]) {
				return errFound
			}
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

func (fn *readLettersFn) emitLetters(ctx context.Context, letters []failure.Letter, emit func(batch.Records)) error {
	for len(letters) > 0 {
		replay, n := &batch.Replay{}, 0
		for ; n < len(letters) && !fn.out.IsFull(); n++ {
			if l := &letters[n]; fn.picks(l) {
				if err := fn.addPayload(ctx, l, n, replay); err != nil {
					return err
				}
			}
		}
		replay.Letters, letters = letters[:n], letters[n:]
		fn.out.Replay = replay
		emit(fn.out)
		fn.out.Next()
	}
	return nil
}

func (fn *readLettersFn) addPayload(ctx context.Context, l *failure.Letter, index int, replay *batch.Replay) error {
	payload, detail := l.Payload, batch.Detail{Meta: l.Meta, ID: l.ID, Unwrapped: l.Unwrapped, EventIndex: l.EventIndex}
	if l.PayloadRef != "" {
		switch whole, err := fn.loadOversize(ctx, l.PayloadRef); {
		case errors.Is(err, fs.ErrNotExist):
			replay.Unrepaired = append(replay.Unrepaired, batch.Unrepaired{Letter: index, Why: "the file in payload_ref is gone"})
			return nil
		case err != nil:
			return fmt.Errorf("cannot read the payload of the dead letter %s: %w", l.ID, err)
		case whole == nil:
			detail.Oversize = &batch.Oversize{Ref: l.PayloadRef}
		default:
			payload = whole
		}
	}
	fn.out.Add(payload, batch.Origin{URI: l.Source, Key: l.SourceKey}, l.SourceOffset, &detail)
	replay.Picked = append(replay.Picked, index)
	return nil
}

// loadOversize returns an oversize record's bytes, or nil if they are still too many.
func (fn *readLettersFn) loadOversize(ctx context.Context, uri string) ([]byte, error) {
	limit := int64(fn.stream.Contract.MaxRecordBytes)
	if fn.ForRepair {
		limit = max(limit, repairableBytes)
	}
	storage, err := fn.Sink.Lake.StorageAt(ctx, uri)
	if err != nil {
		return nil, err
	}
	size, err := lake.Size(storage, uri)
	if err != nil || size > limit {
		return nil, err
	}
	file, err := storage.Open(uri)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	whole := make([]byte, size)
	_, err = io.ReadFull(file, whole)
	return whole, err
}
