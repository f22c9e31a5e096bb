package ledger

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake/tables"
)

// The places of the columns of schemas.Ledger.
const (
	entryColumn = iota
	ordinalColumn
	kindColumn
	timeColumn
	keyColumn
	sourceColumn
	startColumn
	endColumn
	firstCountColumn
)

func countsOf(c *batch.Counts) []*int64 {
	return []*int64{&c.Events, &c.Facts, &c.DeadLetters, &c.Skipped, &c.Recovered, &c.Discarded}
}

const rangeKind, historyKind, commitKind = "range", "history", "commit"

// row is a row of the table. One of the kind commit has only counts in its Range.
type row struct {
	entry   int64
	ordinal int
	kind    string
	time    time.Time
	Range
	detail []byte
}

// rangeDetail is the detail of a "range" row. Only a checkpoint sets Since and Gone.
type rangeDetail struct {
	File    *File  `json:"file,omitempty"`
	Losses  []Loss `json:"lost,omitempty"`
	Since   int64  `json:"since,omitempty"`
	Gone    bool   `json:"gone,omitempty"`
	First   int64  `json:"first,omitempty"`
	Expired int64  `json:"expired,omitempty"`

	Partition Partition `json:"partition,omitzero"`
}

func newRow(kind string, r Range, detail any) row {
	encoded, err := json.Marshal(detail)
	if err != nil {
		panic(err) // details hold only strings, bytes and numbers
	}
	return row{kind: kind, Range: r, detail: encoded}
}

// checkpointRows returns rows that add up to the state's tracks.
func (s *State) checkpointRows() (rows []row) {
	for _, key := range slices.Sorted(maps.Keys(s.Tracks)) {
		t := s.Tracks[key]
		for _, span := range t.Spans {
			detail := rangeDetail{
				Since: t.Since, Gone: t.Gone, Losses: t.Losses, First: t.First, Expired: t.Expired, Partition: t.Partition,
			}
			if t.IsFile {
				detail.File = new(t.File)
				detail.File.Body, detail.File.Edge, detail.File.Cursor = span.Body, span.Edge, span.Cursor
			}
			rows = append(rows,
				newRow(rangeKind, Range{Key: t.Key, URI: t.URI, Start: span.Start, End: span.End, Counts: span.Counts}, detail))
		}
	}
	return rows
}

// apply takes in rows that come after all that the state has, in order.
func (s *State) apply(rows []row) error {
	for i := range rows {
		r := &rows[i]
		var err error
		switch r.kind {
		case rangeKind:
			detail := rangeDetail{Since: r.entry}
			err = json.Unmarshal(r.detail, &detail)
			r.File, r.Losses, r.Expired = detail.File, detail.Losses, detail.Expired
			r.Partition = detail.Partition
			s.add(&r.Range, detail.Since, detail.Gone)
			s.Tracks[r.Key].First = max(s.Tracks[r.Key].First, detail.First)
		case historyKind:
			var history History
			err = json.Unmarshal(r.detail, &history)
			s.History.add(history)
		case commitKind:
			if s.Last.Number != 0 && r.entry != s.Last.Number+1 {
				return fmt.Errorf("entry %d follows entry %d", r.entry, s.Last.Number)
			}
			s.Last = Entry{Number: r.entry, Time: r.time}
			s.Totals.Add(r.Counts)
			s.Amended.Add(r.Counts)
			if i == len(rows)-1 {
				err = json.Unmarshal(r.detail, &s.Last)
			}
		default:
			err = fmt.Errorf("unknown kind %q", r.kind)
		}
		if err != nil {
			return fmt.Errorf("entry %d: %w", r.entry, err)
		}
	}
	return nil
}

func (r *row) appendTo(v []*column.Vector) {
	v[entryColumn].AppendInt(r.entry)
	v[ordinalColumn].AppendInt(int64(r.ordinal))
	v[kindColumn].AppendString(r.kind)
	tables.AppendTime(v[timeColumn], r.time)
	tables.AppendText(v[keyColumn], r.Key)
	tables.AppendText(v[sourceColumn], r.URI)
	if r.kind == rangeKind {
		v[startColumn].AppendInt(r.Start)
		v[endColumn].AppendInt(r.End)
	} else {
		v[startColumn].AppendNull()
		v[endColumn].AppendNull()
	}
	for i, count := range countsOf(&r.Counts) {
		v[firstCountColumn+i].AppendInt(*count)
	}
	v[len(v)-1].AppendBytes(r.detail)
}

func rowAt(v []*column.Vector, i int) row {
	r := row{
		entry: v[entryColumn].Ints[i], ordinal: int(v[ordinalColumn].Ints[i]),
		kind: string(v[kindColumn].Bytes(i)), time: tables.TimeAt(v[timeColumn], i),
		Range: Range{
			Key: string(v[keyColumn].Bytes(i)), URI: string(v[sourceColumn].Bytes(i)),
			Start: v[startColumn].Ints[i], End: v[endColumn].Ints[i],
		},
		detail: slices.Clone(v[len(v)-1].Bytes(i)),
	}
	for k, count := range countsOf(&r.Counts) {
		*count = v[firstCountColumn+k].Ints[i]
	}
	return r
}
