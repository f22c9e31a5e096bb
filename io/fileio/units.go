package fileio

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/sluice/sluice/internal/base/checksum"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

const (
	// unitBytes is large, because each unit writes a file for each partition that it meets.
	unitBytes = 256 << 20
	// splitFloor is the least input that is worth spreading over the workers.
	splitFloor = 16 << 20
	// fileWeight is what opening a file costs, and packedWeight what a compressed byte does, both in plain bytes.
	fileWeight, packedWeight = 16 << 10, 8
)

// spec is what a unit of files reads.
type spec struct {
	PlannedAt int64 `json:"planned_at"`
	Follow    bool  `json:"follow"`
	// IsReread is set if the parts have landed before, so that no limit may refuse them now.
	IsReread bool   `json:"is_reread,omitempty"`
	Parts    []part `json:"parts"`
}

// part is a stretch of a file that begins and ends between records.
type part struct {
	file
	Key     string          `json:"key"`
	Framing framing.Framing `json:"framing"`
	Head    checksum.Mark   `json:"head"`
	Start   int64           `json:"start"`
	// End is toEnd for the part that reaches the end of the file.
	End int64 `json:"end"`
	ledger.Cursor
	// Tail is the cut-off record at Start, and TailRecovered is set if a replay has landed it.
	Tail          *ledger.Tail          `json:"tail,omitempty"`
	TailRecovered *source.RecoveredTail `json:"tail_recovered,omitempty"`

	Plain bool `json:"plain"`
}

const toEnd = -1

// bytes is how much of the file itself reading the part takes.
func (p *part) bytes() int64 {
	switch {
	case !p.Plain:
		return p.Stat.Size
	case p.End == toEnd:
		return p.Stat.Size - p.Start
	}
	return p.End - p.Start
}

func (p *part) weight() int64 {
	if !p.Plain {
		return fileWeight + packedWeight*p.bytes()
	}
	return fileWeight + p.bytes()
}

func sourceErrorOf(f file, err error) batch.SourceError {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return batch.SourceError{Source: pathOf(f.URI), Message: err.Error()}
}

// parts lists what is to be read of the files that were found.
func (r *planning) parts(ctx context.Context) (parts []part) {
	var tails []*ledger.Tail
	described := r.describeFound()
	r.holes = map[string]*hole{}
	for i, f := range r.found {
		d := &described[i]
		if err := cmp.Or(d.err, r.refuseJoined(ctx, f, d.joins)); err != nil {
			r.fail(f.file, err)
			continue
		}
		if d.sound.hole != nil {
			r.holes[f.URI], r.again = d.sound.hole, append(r.again, f.URI)
		}
		if d.sound.isBlocking {
			r.blocked += f.Stat.Size - d.sound.size
		}
		whole := d.whole
		if f.track != nil {
			for _, gap := range f.track.Gaps(0, f.track.End()) {
				between := whole
				between.Start, between.End = gap[0], gap[1]
				parts = append(parts, between)
			}
			last := f.track.Spans[len(f.track.Spans)-1]
			whole.Start, whole.Cursor, whole.Tail = last.End, last.Cursor, f.track.File.Tail
			if whole.Tail != nil {
				tails = append(tails, whole.Tail)
			}
		}
		if !d.isEmpty || whole.Framing == framing.Whole {
			parts = append(parts, whole)
		}
	}
	if len(tails) > 0 {
		recovered, err := r.RecoveredTails(ctx, tails)
		for i, p := range parts {
			if p.Tail != nil {
				parts[i].TailRecovered = recovered[p.Tail.Letter]
			}
		}
		r.err = cmp.Or(r.err, err)
	}
	return parts
}

// pack makes units of like weight, as many for each worker. Plain files of lines, rows or messages are split to fit.
func (r *planning) pack(parts []part) (units []batch.Unit, err error) {
	// A file that had an error before gets a unit of its own, so that it cannot abort the work on others.
	var sound []part
	for _, p := range parts {
		if _, isSuspect := r.refused[p.URI]; !isSuspect {
			sound = append(sound, p)
		} else if units, err = r.appendUnit(units, p); err != nil {
			return nil, err
		}
	}
	parts = sound
	var left int64
	for i := range parts {
		left += parts[i].weight()
	}
	count, workers := max(left/unitBytes, 1), int64(max(r.Workers, 1))
	if left >= splitFloor {
		count = max(count-count%workers, min(workers, 2*left/splitFloor))
	}
	for ; len(parts) > 0; count = max(count-1, 1) {
		var taken []part
		for room := left / count; len(parts) > 0 && (room > 0 || count == 1); {
			p := parts[0]
			if p.End, err = r.endWithin(&p, room, count); err != nil {
				return nil, err
			}
			if p.End == parts[0].End {
				parts, left = parts[1:], left-p.weight()
			} else {
				parts[0].Start, parts[0].Tail, parts[0].TailRecovered, left = p.End, nil, nil, left-p.bytes()
			}
			taken, room = append(taken, p), room-p.weight()
		}
		if units, err = r.appendUnit(units, taken...); err != nil {
			return nil, err
		}
	}
	return units, nil
}

func (r *planning) appendUnit(units []batch.Unit, parts ...part) (_ []batch.Unit, err error) {
	u := batch.Unit{ID: fmt.Sprintf("%s@%d", parts[0].Key, parts[0].Start)}
	for i := range parts {
		u.Bytes += parts[i].bytes()
	}
	u.Spec, err = json.Marshal(spec{PlannedAt: r.state.Last.Number, Follow: r.Follow, IsReread: r.isReread, Parts: parts})
	return append(units, u), err
}

// endWithin returns where a part should end if the unit has room for so many bytes.
func (r *planning) endWithin(p *part, room, unitsLeft int64) (int64, error) {
	needsScan := (p.Framing == framing.Rows || p.Framing == framing.Delimited) && p.store == nil // which an object is not worth
	if unitsLeft == 1 || !p.Plain || p.Framing != framing.Lines && !needsScan || p.bytes() < room+batch.TargetBytes {
		return p.End, nil
	}
	c, err := openContent(p.file, p.Framing)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	var end int64
	if needsScan {
		end, err = r.nextRecord(p, c, room)
	} else {
		end, err = c.nextLine(p.Start + room)
	}
	if end < p.Start || end >= p.Start+p.bytes() {
		return p.End, err
	}
	return end, err
}

// nextRecord reads a part from its start, since a line end may be within a record.
func (r *planning) nextRecord(p *part, c *content, room int64) (int64, error) {
	options := framing.Options{Framing: p.Framing, Dialect: r.Reading.Dialect}
	if err := readHeader(p.file, &options); err != nil {
		return 0, err
	}
	length, err := framing.EndAfter(io.NewSectionReader(c.raw, p.Start, p.bytes()), options, room)
	return p.Start + length, err
}
