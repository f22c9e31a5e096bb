package fileio

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake/objects"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// look is what the last call of Lag found.
type look struct {
	entry, waiting int64
	missing        []string
	// compressed has the compressed files that had yet to land, and whether each has been decompressed on trial.
	compressed map[file]bool
}

// Lag counts the bytes that a state lacks, those of files that cannot be read included, and returns all such files.
func (p *Planner) Lag(ctx context.Context, state *ledger.State) (batch.Lag, []batch.SourceError, error) {
	if state.Last.Number != p.look.entry || !p.idle.isCurrent(time.Now()) {
		if err := p.lookAt(ctx, state); err != nil {
			return batch.Lag{}, nil, err
		}
	}
	lag := batch.Lag{Source: "files", Amount: p.look.waiting + int64(len(p.unlisted)), Unit: "bytes", Unmatched: p.look.missing}
	for _, refused := range p.refused {
		if refused.sourceError != (batch.SourceError{}) {
			lag.Amount += max(refused.file.Stat.Size, 1)
		}
	}
	isBeingWritten := func(t batch.SourceError) bool {
		return p.Follow && strings.HasSuffix(t.Message, framing.OnceWhole) && !p.refused[uriOf(t.Source)].hasStayed
	}
	return lag, slices.DeleteFunc(p.Errors(), isBeingWritten), nil
}

func (p *Planner) lookAt(ctx context.Context, state *ledger.State) error {
	p.planned, p.idle = nil, idle{}
	r, err := p.plan(ctx, state)
	if err != nil {
		return err
	}
	p.planned, p.untold = nil, nil // neither is of use to the next look
	last := p.look
	p.look = look{entry: state.Last.Number, waiting: r.blocked, missing: r.remarks.Missing, compressed: map[file]bool{}}
	var compressed []file
	for _, u := range r.units {
		var s spec
		if err := json.Unmarshal(u.Spec, &s); err != nil {
			return err
		}
		for i := range s.Parts {
			switch part := &s.Parts[i]; {
			case !part.Plain:
				f := r.listed[part.URI]
				compressed, p.look.compressed[f] = append(compressed, f), last.compressed[f]
				p.look.waiting += part.bytes()
			case !p.Follow || part.bytes() > batch.TargetBytes || !part.isHeldTail():
				p.look.waiting += part.bytes()
			}
		}
	}
	if p.Follow { // the ingest is at work on them, unless they stay while the lag does not fall
		compressed = slices.DeleteFunc(compressed, func(f file) bool {
			isTried, hasStayed := last.compressed[f]
			return !p.refused[f.URI].hasStayed && (isTried || !hasStayed || p.look.waiting < last.waiting)
		})
	}
	if p.look.waiting == 0 && len(p.holes) == 0 {
		p.idle = r.idle
	}
	return r.tryCompressed(ctx, compressed)
}

// triedBytes bounds the compressed files that one look tries. It always tries the oldest.
const triedBytes = 64 << 20

// tryCompressed decompresses files that have yet to land, since only that shows whether one is cut off or damaged.
// The oldest come first, as an ingest is likeliest to have left those behind.
func (r *planning) tryCompressed(ctx context.Context, files []file) error {
	slices.SortFunc(files, func(a, b file) int { return cmp.Compare(a.Stat.ModTime, b.Stat.ModTime) })
	var tried int64
	for _, f := range files {
		if err := ctx.Err(); err != nil {
			return err
		}
		if tried > triedBytes || f.URI == "" {
			break
		}
		tried += f.Stat.Size
		switch err := r.tryReading(f); {
		case errors.As(err, new(*framing.Unreadable)):
			r.refused[f.URI] = refusal{f, sourceErrorOf(f, err), true}
			r.look.waiting -= f.Stat.Size
		case err == nil:
			r.look.compressed[f] = true
			delete(r.refused, f.URI)
		case !errors.Is(err, errStale):
			return err
		}
	}
	return nil
}

// tryReading reads a file to its end within the limits of an ingest, and keeps nothing.
func (r *planning) tryReading(f file) error {
	c, err := openContent(f, r.Framing)
	if err != nil {
		return err
	}
	defer c.Close()
	options := framing.Options{Framing: r.Framing, Limit: r.Reading.Limit.MaxRecordBytes, Decoded: c.Decoded}
	input := io.Reader(c)
	if options.Dialect = r.Reading.Dialect; options.Framing.HasHeader() {
		if err := readHeader(f, &options); err != nil {
			return err
		}
	} else if !options.Framing.IsBinary() {
		sample, isAll, err := framing.Sample(c, false, nil)
		if err != nil {
			return err
		}
		how, _ := framing.Sniff(sample, isAll) // the plan has judged what kind of file it is
		options.Framing, input = cmp.Or(how, framing.Lines), io.MultiReader(bytes.NewReader(sample), c)
	}
	reader := framing.NewReader(input, options)
	defer reader.Close()
	var records batch.Records
	for done := false; !done && err == nil; records.Next() {
		done, err = reader.Fill(&records)
	}
	return err
}

// isHeldTail reports whether a part is only a line without its end. A follower waits for that, so it is no lag.
func (p *part) isHeldTail() bool {
	if !p.Plain || p.Framing != framing.Lines || objects.IsURI(p.URI) {
		return false
	}
	c, input, err := p.open()
	if err != nil {
		return false
	}
	defer c.Close()
	rest, err := io.ReadAll(io.LimitReader(input, p.bytes()))
	return err == nil && bytes.IndexByte(rest, '\n') < 0
}
