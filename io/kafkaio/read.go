package kafkaio

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/round/progress"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

func init() {
	register.DoFn3x0[context.Context, batch.Unit, func(batch.Records)](&readFn{})
	register.Emitter1[batch.Records]()
}

// Options is what a reader needs to know of its stream.
type Options struct {
	Topic Topic
	Limit framing.SizeLimit
	// Copies is the URI of the archive's copies of topics. With Copy, what is read from the topic is added to them.
	Copies string
	Copy   bool
}

// read turns a PCollection of a Planner's units into one of batch.Records.
func read(s beam.Scope, options Options, units beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("ReadKafka"), &readFn{Options: options}, units)
}

type readFn struct {
	Options Options

	out    batch.Records
	emit   func(batch.Records)
	spill  framing.Spill
	copies archive.Copies

	arena        arena
	decompressor kgo.Decompressor
	// ownDetails of out's have nothing in the arena.
	ownDetails int
}

// cursor is a part as far as it has been read.
type cursor struct {
	part
	origin batch.Origin
	next   int64
	epochs []ledger.Epoch
	draft  archive.Draft
}

// errStale says that the plan no longer holds: the topic was made anew, or retention has passed it.
var errStale = errors.New("the topic changed while it was read")

func (fn *readFn) ProcessElement(ctx context.Context, u batch.Unit, emit func(batch.Records)) {
	fn.nextBatch()
	fn.out.Stamp, fn.emit = batch.Stamp{Attempt: rand.Text()}, emit
	var claim ledger.Claim
	var err error
	if claim.Ranges, err = fn.readUnit(progress.Reading(ctx, u), u); errors.Is(err, errStale) {
		claim.Stale = true
	} else {
		claim.Error = fault.From(fault.StillOut(err))
	}
	fn.out.Claim = claim.Encode()
	emit(fn.out)
	fn.out, fn.arena = batch.Records{}, arena{} // the unit may wait long for its commit
}

func (fn *readFn) readUnit(ctx context.Context, u batch.Unit) (ranges []ledger.Range, err error) {
	var s spec
	if err := json.Unmarshal(u.Spec, &s); err != nil {
		return nil, err
	}
	if fn.spill, err = fn.Options.Limit.Spill(); err != nil {
		return nil, err
	}
	if fn.copies.Folder = fn.Options.Copies; fn.copies.Folder != "" {
		if fn.copies.Storage, err = fn.Options.Limit.Lake.StorageAt(fn.copies.Folder); err != nil {
			return nil, err
		}
	}
	hasFetches := false
	cursors := make([]*cursor, len(s.Parts))
	for i, p := range s.Parts {
		uri, _, _ := strings.Cut(p.Key, "#")
		fn.Options.Topic.Name, _ = contract.TopicOf(uri) // a unit is of one topic, which may be one of a glob's
		cursors[i] = &cursor{part: p, origin: batch.Origin{URI: uri, Key: p.Key, Range: i}, next: p.Start}
		hasFetches = hasFetches || p.Copy == ""
		if p.Copy != "" && !progress.From(ctx).Stopping() {
			if err := fn.readCopy(ctx, cursors[i]); err != nil {
				return nil, err
			}
		}
	}
	if hasFetches {
		err = fn.fetchAll(ctx, s.Identity, cursors)
	}
	for _, c := range cursors {
		partition := s.Topic
		partition.Epochs = c.epochs
		ranges = append(ranges, ledger.Range{Key: c.Key, URI: c.origin.URI, Start: c.Start, End: c.next, Partition: partition})
		if fn.Options.Copy && err == nil && c.Copy == "" && c.next > c.Start {
			err = fn.copies.Save(ranges[len(ranges)-1], &c.draft)
		}
	}
	return append(ranges, s.Notes...), err
}

func (fn *readFn) add(c *cursor, r *kgo.Record) error {
	value, detail := r.Value, batch.Detail{Meta: failure.Meta{HasKey: r.Key != nil, Key: r.Key}, Skip: r.Value == nil}
	if r.Timestamp.UnixMilli() >= 0 {
		detail.SourceTime = r.Timestamp
	}
	for _, h := range r.Headers {
		detail.Headers = append(detail.Headers, failure.Header{Key: h.Key, Value: h.Value, IsNull: h.Value == nil})
	}
	if fn.Options.Copy {
		c.draft.Add(value, r.Offset, &detail)
	}
	return fn.addRecord(c, value, r.Offset, &detail)
}

func (fn *readFn) readCopy(ctx context.Context, c *cursor) error {
	records := 0
	err := fn.copies.Read(c.Copy, c.Start, c.End, func(value []byte, offset int64, detail *batch.Detail) error {
		records++
		return fn.addRecord(c, value, offset, cmp.Or(detail, &batch.Detail{}))
	})
	if errors.As(err, new(*framing.Unreadable)) {
		return fault.Permanentf("cannot read %s: %w", c.Copy, err)
	} else if errors.Is(err, fs.ErrNotExist) {
		return errStale
	}
	progress.From(ctx).Advance(c.End-c.Start, records)
	c.next = c.End
	return err
}

func (fn *readFn) addRecord(c *cursor, value []byte, offset int64, detail *batch.Detail) (err error) {
	if len(value) > fn.Options.Limit.MaxRecordBytes {
		if detail.Oversize, err = fn.spill.Record(value, fn.Options.Limit.MaxRecordBytes); err != nil {
			return err
		}
		value = nil
	}
	fn.out.Add(value, c.origin, offset, detail)
	if fn.out.IsFull() {
		fn.emit(fn.out)
		fn.nextBatch()
	}
	return nil
}

func (fn *readFn) nextBatch() {
	fn.out.Next()
	fn.ownDetails = 0
}
