package fileio

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/sluice/sluice/internal/base/checksum"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

const (
	changed     = "it was rewritten or shortened after it was ingested"
	avoidDouble = "move it out of the source and put any new records in a new file, or give "
)

// allowChanged returns why a file that has taken a track's place cannot land as a new file, or nil.
func (r *planning) allowChanged(f file, t *ledger.Track) error {
	if !r.AllowDoubles && !r.Dedupes && isCutIntoRecords(t) {
		const flags = "--reingest-changed --allow-doubles"
		if len(t.File.Samples) == 0 && t.End() > 0 { // a ledger of format 1 has none
			return &framing.Unreadable{Why: changed + ", and any records that it still has would land twice; " + avoidDouble + flags}
		}
		if hasLanded, err := r.hasLandedRecords(f, t); err != nil {
			return err
		} else if hasLanded {
			return &framing.Unreadable{Why: changed + ", and still has records that would land twice; " + avoidDouble + flags}
		}
		// An erasure asks people to take records out of the file, and those may be just the ones that were sampled.
		if isErased, err := r.HasErasures(t.Key); err != nil {
			return err
		} else if isErased {
			return &framing.Unreadable{
				Why: changed + "; if erased records were taken out, the others would land twice; " + avoidDouble + flags,
			}
		}
	}
	if !r.ReingestChanged {
		return &framing.Unreadable{Why: changed + "; give --reingest-changed to take all of it as a new file"}
	}
	return nil
}

func isCutIntoRecords(t *ledger.Track) bool { return t.File.Framing != string(framing.Whole) }

// sampledBytes is the length of the longest record that is sampled.
const sampledBytes = 1 << 20

// samplesOf samples a few of a batch's records, which are those of one file.
func samplesOf(b *batch.Records, records []batch.Record) (samples []ledger.Sample) {
	const perBatch = 5
	n := min(perBatch, len(records))
	for i := range n {
		record := records[i*(len(records)-1)/max(n-1, 1)]
		if payload := b.Payload(record); len(payload) > 0 && len(payload) <= sampledBytes {
			samples = append(samples, ledger.SampleOf(record.Offset, payload))
		}
	}
	return samples
}

// hasLandedRecords reports whether f has one of the records that were sampled of a track, at any place.
func (r *planning) hasLandedRecords(f file, t *ledger.Track) (bool, error) {
	options := framing.Options{Framing: framing.Framing(t.File.Framing), Dialect: r.Reading.Dialect, Limit: sampledBytes}
	c, err := openContent(f, options.Framing)
	if err != nil {
		return false, err
	}
	defer c.Close()
	options.Decoded = c.Decoded
	if err := readHeader(f, &options); err != nil {
		return false, err
	}
	reader := framing.NewReader(c, options)
	defer reader.Close()
	var records batch.Records
	for done := false; !done; records.Next() {
		if done, err = reader.Fill(&records); err != nil {
			return false, err
		}
		for _, record := range records.Items {
			mark := checksum.Of(records.Payload(record))
			if slices.ContainsFunc(t.File.Samples, func(s ledger.Sample) bool { return s.Mark() == mark }) {
				return true, nil
			}
		}
	}
	return false, nil
}

// joined returns the tracks of two different files that f has one after the other, as `cat a b >c` or `cat b >>a` leaves them.
// If a new file begins with one such file, and no other follows, only the first is set.
func joined(f found, head []byte, heads headIndex) (pair [2]*ledger.Track, err error) {
	firsts := []*ledger.Track{f.track}
	if f.track == nil {
		if firsts, err = wholeAt(f.file, 0, heads.beginning(head)); err != nil {
			return pair, err
		}
	}
	for _, first := range firsts {
		second, err := following(f.file, first, heads)
		if second != nil || err != nil {
			return [2]*ledger.Track{first, second}, err
		}
		if f.track == nil {
			pair[0] = first
		}
	}
	return pair, nil
}

// following returns a track with other bytes than first's, all of which come after those in f.
func following(f file, first *ledger.Track, heads headIndex) (second *ledger.Track, err error) {
	end := wholeOf(first).Length
	next, err := readAt(f, end, 2*framing.EdgeBytes)
	if err != nil {
		return nil, err
	}
	// A tool may have put a line end between the two.
	gap := len(next) - len(bytes.TrimLeft(next, "\r\n"))
	for _, skipped := range slices.Compact([]int{0, gap}) {
		tracks, err := wholeAt(f, end+int64(skipped), heads.beginning(next[skipped:]))
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(tracks, func(t *ledger.Track) bool { return wholeOf(t) != wholeOf(first) }); i >= 0 {
			return tracks[i], nil
		}
	}
	return second, nil
}

// wholeOf covers what has landed of a file from its start on.
func wholeOf(t *ledger.Track) checksum.Mark {
	if t.File.Tail != nil {
		return t.Spans[0].Body.Then(t.File.Tail.Body)
	}
	return t.Spans[0].Body
}

// wholeAt returns the tracks whose bytes f has from a position on, one for each length. It reads f only once.
func wholeAt(f file, position int64, tracks []*ledger.Track) (matching []*ledger.Track, err error) {
	tracks = slices.DeleteFunc(tracks, func(t *ledger.Track) bool { return len(t.Spans) > 1 || t.Spans[0].Start > 0 || t.End() == 0 })
	if len(tracks) == 0 {
		return nil, nil
	}
	c, err := openContent(f, framing.Auto)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	if err := c.skipTo(position); err != nil {
		return nil, err
	}
	slices.SortFunc(tracks, func(a, b *ledger.Track) int { return cmp.Compare(wholeOf(a).Length, wholeOf(b).Length) })
	var read, last checksum.Mark
	for _, t := range tracks {
		want := wholeOf(t)
		if want.Length > read.Length {
			if _, err := io.CopyN(&read, c, want.Length-read.Length); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, err
			}
		}
		if read == want && last != want {
			matching, last = append(matching, t), want
		}
	}
	return matching, nil
}

// refuseJoined returns why a file that joins two tracks must not land, or nil.
func (r *planning) refuseJoined(ctx context.Context, f found, pair [2]*ledger.Track) error {
	first, second := pair[0], pair[1]
	if first == nil {
		return nil
	}
	if second == nil {
		return r.refuseRepeat(ctx, f, first)
	}
	// Two logs may get the same lines, so one that grows by another is a join only once that is gone.
	if f.track != nil && !second.Gone {
		if _, exists := r.stat(second.URI); exists {
			return nil
		}
	}
	why := fmt.Sprintf("it joins %s and %s, whose records would land twice; ", pathOf(first.URI), pathOf(second.URI))
	return &framing.Unreadable{Why: why + avoidDouble + "--allow-doubles"}
}

// beyondChance is a number of events that no sender writes twice, byte for byte, by chance.
const beyondChance = 100

// refuseRepeat returns why a new file that begins with all of a track's records must not land, or nil.
// Nothing but the bytes says that it is that track's file, moved, and a few events may well be sent again.
func (r *planning) refuseRepeat(ctx context.Context, f found, t *ledger.Track) error {
	why := "it has all the records of " + pathOf(t.URI)
	isErased, err := r.HasErasures(t.Key)
	if err != nil {
		return err
	}
	if isErased {
		return &framing.Unreadable{Why: why + ", so events that were erased would come back; " + avoidDouble + "--allow-doubles"}
	}
	if _, exists := r.stat(t.URI); exists && !t.Gone {
		return nil
	}
	switch events := t.Counts().Events; {
	case events >= beyondChance:
		return &framing.Unreadable{Why: why + ", which is gone, and they would land twice; " + avoidDouble + "--allow-doubles"}
	case events > 1:
		slog.WarnContext(ctx, fmt.Sprintf("%s lands as a new file, though %s, which is gone", pathOf(f.URI), why))
	}
	return nil
}
