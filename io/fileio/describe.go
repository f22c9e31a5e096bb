package fileio

import (
	"bytes"
	"cmp"
	"io"
	"time"

	"github.com/sluice/sluice/internal/base/checksum"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// description is what a look into a file shows.
type description struct {
	whole   part
	isEmpty bool
	sound   soundSize
	// joins has two files that have landed, if this one has both, or one that it begins with.
	joins [2]*ledger.Track
	err   error
}

func (r *planning) describeFound() []description {
	isText := !r.Framing.IsBinary()
	var heads headIndex
	if len(r.found) > 0 && isText && !r.AllowDoubles && !r.Dedupes {
		heads = newHeadIndex(r.state)
	}
	described := make([]description, len(r.found))
	r.sideBySide(len(r.found), func(i int, sample *[]byte) {
		f, d := r.found[i], &described[i]
		isText := isText && (f.track == nil || isCutIntoRecords(f.track))
		if isText && r.Follow && f.store == nil {
			if d.sound, d.err = r.soundSizeOf(f); d.err != nil {
				return
			}
			f.Stat.Size = d.sound.size
		}
		d.whole, d.isEmpty, d.err = r.describe(f, sample)
		if d.err == nil && isText && heads != nil {
			d.joins, d.err = joined(f, *sample, heads)
		}
	})
	return described
}

// soundSizeOf returns how much of a followed file can be read without meeting a hole.
func (r *planning) soundSizeOf(f found) (soundSize, error) {
	c, err := openContent(f.file, r.Framing)
	if err != nil {
		return soundSize{}, err
	}
	defer c.Close()
	if !c.Plain {
		return soundSize{size: f.Stat.Size}, nil
	}
	var landed int64
	if f.track != nil {
		landed = wholeEnd(f.track)
	}
	return beforeHole(f.file, c.raw, landed, r.holes[f.URI], time.Now())
}

// wholeEnd is where what has landed of a file ends, with its cut-off record.
func wholeEnd(t *ledger.Track) int64 {
	if tail := t.File.Tail; tail != nil {
		return tail.Start + tail.Body.Length
	}
	return t.End()
}

// describe returns the part that is all of a file. It leaves the file's first bytes in buffer.
func (r *planning) describe(f found, buffer *[]byte) (p part, isEmpty bool, err error) {
	p = part{file: f.file, Framing: cmp.Or(r.Framing, framing.Auto), End: toEnd}
	if f.track == nil {
		p.Key = keyOf(f.URI, r.generations(f.URI)+1)
	} else if p.Key = f.track.Key; f.track.File.Framing == string(framing.Whole) {
		p.Framing = framing.Whole
	}
	c, err := openContent(f.file, p.Framing)
	if err != nil {
		return p, false, err
	}
	defer c.Close()
	sample, isAll, err := framing.Sample(c, false, *buffer)
	*buffer = sample
	if err != nil {
		return p, false, err
	}
	written := bytes.TrimRight(sample, "\x00") // a writer may set the size first, and fill the file in later
	p.Plain, p.Head = c.Plain, checksum.Of(written[:min(len(written), framing.EdgeBytes)])
	switch t := f.track; {
	case p.Framing.HasHeader() && len(sample) > 0:
		_, err = (&framing.Options{Framing: p.Framing, Dialect: r.Reading.Dialect}).ReadStart(io.MultiReader(bytes.NewReader(sample), c))
	case p.Framing != framing.Auto:
	case t == nil || t.End() <= int64(len(sample)) && !t.Spans[0].InArray && !bytes.ContainsRune(sample[:t.End()], '\n'):
		p.Framing, err = framing.SniffFile(f.URI, sample, isAll) // less than a line has settled nothing
	default:
		p.Framing = framing.Framing(t.File.Framing)
	}
	return p, len(sample) == 0, err
}
