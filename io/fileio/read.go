package fileio

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/base/checksum"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake/objects"
	"github.com/sluice/sluice/internal/round/progress"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

func init() {
	register.DoFn3x0[context.Context, batch.Unit, func(batch.Records)](&readFn{})
	register.Emitter1[batch.Records]()
}

// Options is what a reader needs to know of its stream.
type Options struct {
	Stream  string
	Limit   framing.SizeLimit
	Dialect framing.Dialect
}

// Read turns a PCollection of a Planner's units into one of batch.Records.
func (p *Planner) Read(s beam.Scope, units beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("ReadFiles"), &readFn{Options: p.Reading}, units)
}

type readFn struct {
	Options Options

	out   batch.Records
	claim ledger.Claim
	emit  func(batch.Records)
	// spares keeps the memory of the batches that were read ahead.
	spares [aheadBatches]batch.Records
}

func (fn *readFn) ProcessElement(ctx context.Context, u batch.Unit, emit func(batch.Records)) {
	fn.out.Next()
	fn.out.Stamp, fn.claim, fn.emit = batch.Stamp{Attempt: rand.Text()}, ledger.Claim{}, emit
	fn.claim.Error = fault.From(fn.readUnit(progress.Reading(ctx, u), u))
	fn.out.Claim = fn.claim.Encode()
	emit(fn.out)
}

func (fn *readFn) readUnit(ctx context.Context, u batch.Unit) error {
	var s spec
	if err := json.Unmarshal(u.Spec, &s); err != nil {
		return err
	}
	fn.claim.PlannedAt = s.PlannedAt
	spill, err := fn.Options.Limit.Spill()
	if err != nil {
		return err
	}
	for i := range s.Parts {
		if progress.From(ctx).Stopping() {
			break
		}
		p := &s.Parts[i]
		if objects.IsURI(p.URI) {
			if p.store, err = fn.Options.Limit.Lake.Objects(p.URI); err != nil {
				return err
			}
		}
		options := framing.Options{
			Framing: p.Framing, Offset: p.Start, InArray: p.InArray, Inflated: p.Inflated,
			Dialect: fn.Options.Dialect, Limit: fn.Options.Limit.MaxRecordBytes, Spill: spill,
			HoldTail: s.Follow && p.Framing != framing.Whole && p.store == nil, // these have no line end to wait for
		}
		// After an error the unit is aborted, but reading on finds the others in one go.
		switch err := fn.readPart(ctx, p, options, s.IsReread); {
		case errors.Is(err, errStale):
			fn.claim.Stale = true
			return nil
		case errors.As(err, new(*framing.Unreadable)):
			fn.claim.SourceErrors = append(fn.claim.SourceErrors, sourceErrorOf(p.file, err))
		case err != nil:
			return fmt.Errorf("while reading %s: %w", pathOf(p.URI), err)
		}
	}
	return nil
}

// open returns a part's bytes, if its file still begins as it did.
func (p *part) open() (*content, io.Reader, error) {
	c, err := openContent(p.file, p.Framing)
	if err != nil {
		return nil, nil, err
	}
	head, err := io.ReadAll(io.LimitReader(c, p.Head.Length))
	if err == nil && checksum.Of(head) != p.Head {
		err = errStale
	}
	head = head[min(p.Start, int64(len(head))):]
	if err == nil {
		err = c.skipTo(p.Start + int64(len(head)))
	}
	if err != nil {
		c.Close()
		return nil, nil, err
	}
	input := io.MultiReader(bytes.NewReader(head), c)
	if p.End != toEnd {
		input = io.LimitReader(input, p.End-p.Start)
	}
	return c, input, nil
}

// readHeader gives options the file's header, if their framing has one.
func readHeader(f file, options *framing.Options) error {
	if !options.Framing.HasHeader() {
		return nil
	}
	c, err := openContent(f, options.Framing)
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = options.ReadStart(c)
	return err
}

func (fn *readFn) readPart(ctx context.Context, p *part, options framing.Options, isReread bool) error {
	c, input, err := p.open()
	if err != nil {
		return err
	}
	defer c.Close()
	if err := readHeader(p.file, &options); err != nil {
		return err
	}
	if !isReread {
		options.Decoded = c.Decoded
	}
	reader := framing.NewReader(input, options)
	defer reader.Close()
	read := func(send sender) error { return fn.readBatches(ctx, p, c, reader, options.HoldTail, send) }
	if (!p.Plain || p.store != nil) && p.bytes() > leastAheadBytes {
		return fn.readAhead(read)
	}
	return read(fn.sendAtOnce)
}

// readBatches sends all but the last of a part's batches, and adds its range to the claim.
func (fn *readFn) readBatches(ctx context.Context, p *part, c *content, reader *framing.Reader, holdsTail bool, send sender) (err error) {
	result := ledger.File{Identity: p.Identity, Framing: string(p.Framing), Head: p.Head}
	origin, run := batch.Origin{URI: p.URI, Key: p.Key, Range: len(fn.claim.Ranges)}, progress.From(ctx)
	counted, prior := int64(0), p.Tail
	if p.Plain {
		counted = p.Start
	}
	done := false
	for !done && (!run.Stopping() || !reader.AtRest()) {
		if fn.out.IsFull() {
			if err := send(); err != nil {
				return err
			}
		}
		first := len(fn.out.Items)
		fn.out.Origins = append(fn.out.Origins, origin)
		if done, err = reader.Fill(&fn.out); err != nil {
			return err
		}
		position := min(max(c.reached.Load(), counted), counted+p.bytes())
		run.Advance(position-counted, len(fn.out.Items)-first)
		counted = position
		whole := fn.out.Items[first:]
		if done && reader.Tail != nil && !holdsTail {
			last := fn.out.Items[len(fn.out.Items)-1]
			whole = whole[:max(0, len(whole)-1)]
			result.Tail = &ledger.Tail{Start: reader.End, Body: *reader.Tail, Letter: fn.idOf(p, last), Offset: last.Offset}
		}
		result.Samples = ledger.MergeSamples(result.Samples, samplesOf(&fn.out, whole))
		if prior != nil && len(fn.out.Items) > first {
			fn.settleTail(p, first, &result)
			prior = nil
		}
		if !done { // Fill gave back what it could not finish, so the batch may be a little short of full
			if err := send(); err != nil {
				return err
			}
		}
	}
	if err := c.checkIs(p.file); err != nil {
		return err
	}
	if done && p.End != toEnd && (reader.End != p.End || reader.Tail != nil) {
		return errStale
	}
	if done && p.End == toEnd && (reader.Tail == nil || !holdsTail) {
		result.Stat = &p.Stat
	}
	result.Body, result.Edge, result.Cursor = reader.Body, reader.Edge, ledger.Cursor{InArray: reader.InArray, Inflated: reader.Inflated}
	fn.claim.Ranges = append(fn.claim.Ranges, ledger.Range{Key: p.Key, URI: p.URI, Start: p.Start, End: reader.End, File: &result})
	return nil
}

func (fn *readFn) idOf(p *part, r batch.Record) string {
	digest := failure.DigestOf(fn.out.Payload(r))
	if r.Detail != 0 && fn.out.Details[r.Detail-1].Oversize != nil {
		digest = fn.out.Details[r.Detail-1].Oversize.Digest
	}
	return failure.ID(fn.Options.Stream, p.Key, r.Offset, failure.NoIndex, digest)
}

// settleTail deals with the batch's i-th record, which an earlier run read cut short.
func (fn *readFn) settleTail(p *part, i int, result *ledger.File) {
	result.PriorTail = p.Tail.Letter
	record := &fn.out.Items[i]
	isStillCut := result.Tail != nil && result.Tail.Offset == record.Offset
	switch {
	case fn.idOf(p, *record) == p.Tail.Letter, p.TailRecovered != nil && isStillCut: // its dead letter stands for it
		fn.out.Items = slices.Delete(fn.out.Items, i, i+1)
		if isStillCut {
			result.Tail.Letter = p.Tail.Letter
		}
	case p.TailRecovered != nil:
		detail := p.TailRecovered.Detail()
		if record.Detail != 0 {
			own := &fn.out.Details[record.Detail-1]
			detail.Oversize, detail.Meta = own.Oversize, own.Meta
		}
		fn.out.Details = append(fn.out.Details, detail)
		record.Detail = int32(len(fn.out.Details))
	default:
		result.Supersedes = true
	}
}
