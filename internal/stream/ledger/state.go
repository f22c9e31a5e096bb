// Package ledger keeps a stream's only state: which ranges of which sources
// have landed, and in which files.
//
// The ledger is an Iceberg table of numbered entries. An entry is one data file
// with a row of the kind "range" for each range that it commits, one of the
// kind "history", and one of the kind "commit" that lists its data files and has the counts of any replay.
// Entry N+1 is appended on the condition that the table still ends at N, and
// only after N has been applied to each of its tables. So there is
// never more than one entry to finish, and the last one says all about it.
//
// Now and then an entry is a checkpoint: its file replaces all others, and has
// the ranges of each source merged. The sum of each count over the table is
// the same before and after.
//
// docs/reference/tables.md describes the columns. A change to them, or to the JSON in the
// column detail, that an older sluice would misread needs a new FormatVersion.
package ledger

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/base/checksum"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
)

// FormatVersion is stamped on a ledger when it is made, and with the next entry of an older one.
// Version 2 only adds keys to the details, which a reader of version 1 would pass over and then drop.
const FormatVersion = 2

// State is what all entries so far add up to.
type State struct {
	// Last is the latest entry. Its Number is 0 in a new ledger.
	Last   Entry
	Tracks map[string]*Track
	// Totals adds up all counts, and Amended those that belong to no range.
	Totals, Amended batch.Counts
	History         History

	current map[string]*Track // by URI
}

// NewState returns the state of a ledger without entries.
func NewState() *State { return &State{Tracks: map[string]*Track{}, current: map[string]*Track{}} }

// At returns the source that was last seen at a URI, or nil.
func (s *State) At(uri string) *Track { return s.current[uri] }

// Add takes in ranges that no entry has, for a state that is only planned against.
func (s *State) Add(ranges ...Range) {
	for i := range ranges {
		s.add(&ranges[i], s.Last.Number, false)
	}
}

// Clone returns a copy that later entries do not change.
func (s *State) Clone() *State {
	c := NewState()
	c.Last, c.Totals, c.Amended = s.Last, s.Totals, s.Amended
	c.History.add(s.History)
	for key, t := range s.Tracks {
		own := *t
		own.Spans, own.Losses, own.Overlaps = slices.Clone(t.Spans), slices.Clone(t.Losses), slices.Clone(t.Overlaps)
		c.Tracks[key] = &own
		if s.current[t.URI] == t {
			c.current[t.URI] = &own
		}
	}
	return c
}

// Sorted returns the tracks whose keys have a prefix, in the order of those.
func (s *State) Sorted(prefix string) (tracks []*Track) {
	for _, key := range slices.Sorted(maps.Keys(s.Tracks)) {
		if strings.HasPrefix(key, prefix) {
			tracks = append(tracks, s.Tracks[key])
		}
	}
	return tracks
}

// Held is what the tables should hold of the stream.
func (s *State) Held() batch.Counts { return s.Totals.Minus(s.Last.Removed) }

// Entry is one decision. It is the detail of a "commit" row.
type Entry struct {
	Number int64     `json:"-"`
	Time   time.Time `json:"-"`
	// IDs has this entry's id and those of a few before it, latest last, so that
	// a committer that got no answer can tell whether it won.
	IDs     []string `json:"ids"`
	Changes Changes  `json:"-"`
	// Outbox is the dead letters that may not have reached the contract's topic yet.
	Outbox []OutboxItem `json:"outbox,omitempty"`
	// The rest is carried from entry to entry. Removed counts the closed dead letters that have left their table.
	Removed batch.Counts `json:"removed,omitzero"`
	// DroppedFacts counts those of the tables whose drop was accepted.
	DroppedFacts int64 `json:"dropped_facts,omitempty"`
	// Began is when the first entry's work began.
	Began time.Time `json:"began,omitzero"`
	// Fence aborts each unit that began before it, so that an erasure can delete files that are not yet committed.
	Fence time.Time `json:"fence,omitzero"`
	// Versions has the last few contracts that have landed events, latest last.
	Versions []string `json:"versions,omitempty"`
	// Writer is the one that started last of the ingests that have committed.
	Writer Writer `json:"writer,omitzero"`
}

// OutboxItem is the new dead letters of the entries up to Entry. They failed from First
// to Last, in microseconds, by which they are found if Files is empty or one of them is gone.
type OutboxItem struct {
	Entry int64           `json:"entry"`
	First int64           `json:"first"`
	Last  int64           `json:"last"`
	Files []lake.DataFile `json:"files,omitempty"`
}

// Change is what an entry does to one table.
type Change struct {
	UUID string `json:"uuid"`
	// Latest is the latest entry with files for the table, and Previous is the one before that.
	Latest   int64 `json:"latest"`
	Previous int64 `json:"previous"`
	// Facts counts all that the stream has landed in a table whose role is its name.
	Facts int64           `json:"facts,omitempty"`
	Add   []lake.DataFile `json:"add,omitempty"`
	Swaps []Swap          `json:"swaps,omitempty"`
}

// Swap replaces dead-letter files by a copy in which rows have changed. The
// copy has each row's id and outcome, so it can also be applied row by row. A backfill swaps files of facts.
type Swap struct {
	Old []OldFile       `json:"old"`
	New []lake.DataFile `json:"new"`
	// Removes is set if rows are left out of the copy, and SameRows if none changes.
	Removes  bool `json:"removes,omitempty"`
	SameRows bool `json:"same_rows,omitempty"`
	// In a fact table, Replaced counts the rows that a backfill has left out, and Snapshot is one that has the old files.
	Replaced int64 `json:"replaced,omitempty"`
	Snapshot int64 `json:"snapshot,omitempty"`
}

// Files lists all that a change adds.
func (c Change) Files() []lake.DataFile {
	files := slices.Clone(c.Add)
	for _, swap := range c.Swaps {
		files = append(files, swap.New...)
	}
	return files
}

// Track is all that has landed of one source.
type Track struct {
	Key, URI string
	// Since is the entry that first had it. Gone is set once another source has taken its URI.
	Since int64
	Gone  bool
	// Spans are in order, and neither overlap nor touch.
	Spans []Span
	// Losses are stretches of the spans that were never read.
	Losses []Loss
	// First is the offset at which reading began, and the source may have dropped all before Expired.
	First, Expired int64
	// Overlaps are stretches that landed twice, which the commit never allows.
	Overlaps [][2]int64
	// File has what holds for the whole of a file. Its Body and Edge are unset.
	File   File
	IsFile bool
	// Partition has what is known of a Kafka partition.
	Partition Partition
}

// Span is adjacent ranges, merged.
type Span struct {
	Start, End int64
	batch.Counts
	Body, Edge checksum.Mark
	Cursor
}

// End is where the last span ends.
func (t *Track) End() int64 { return t.Spans[len(t.Spans)-1].End }

// add takes in a range. For a checkpoint's, since and gone are what the track had.
func (s *State) add(r *Range, since int64, gone bool) {
	t := s.Tracks[r.Key]
	if t == nil {
		t = &Track{Key: r.Key, Since: since}
		s.Tracks[r.Key] = t
	}
	gone = gone || t.Gone && r.File == nil // only a file can come back to a URI
	if s.current[t.URI] == t {
		delete(s.current, t.URI)
	}
	t.URI, t.Gone = r.URI, gone
	if !gone {
		if other := s.current[r.URI]; other != nil {
			other.Gone = true
		}
		s.current[r.URI] = t
	}
	span := Span{Start: r.Start, End: r.End, Counts: r.Counts}
	if f := r.File; f != nil {
		span.Body, span.Edge, span.Cursor = f.Body, f.Edge, f.Cursor
		t.addFile(r)
	}
	for _, loss := range r.Losses {
		t.Losses = append(slices.DeleteFunc(t.Losses, func(known Loss) bool {
			return known.Start == loss.Start && known.Reused == loss.Reused
		}), loss)
	}
	t.Expired = max(t.Expired, r.Expired)
	if r.IsStart {
		t.First = r.End
	}
	t.Partition = t.Partition.with(r.Partition)
	t.insert(span)
	s.Totals.Add(r.Counts)
}

func (t *Track) addFile(r *Range) {
	t.IsFile, t.File.Identity, t.File.Framing = true, r.File.Identity, r.File.Framing
	// A head is checked at every read, so any is true; a longer one is worth more.
	if r.File.Head.Length > t.File.Head.Length {
		t.File.Head = r.File.Head
	}
	t.File.Samples = MergeSamples(t.File.Samples, r.File.Samples)
	if r.File.Stat != nil {
		t.File.Stat = r.File.Stat
	}
	if tail := t.File.Tail; r.File.Tail != nil || tail != nil && r.End > tail.Start {
		t.File.Tail = r.File.Tail
	}
}

func (t *Track) insert(span Span) {
	all := append(t.Spans, span) //nolint:gocritic // the result goes back into t.Spans below
	slices.SortFunc(all, func(a, b Span) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End)) })
	t.Spans = all[:1]
	for _, next := range all[1:] {
		last := &t.Spans[len(t.Spans)-1]
		if next.Start > last.End {
			t.Spans = append(t.Spans, next)
			continue
		}
		if end := min(next.End, last.End); next.Start < end {
			t.Overlaps = append(t.Overlaps, [2]int64{next.Start, end})
		}
		last.Add(next.Counts)
		if next.Start < next.End { // an empty one has only counts to give
			last.End, last.Body, last.Edge, last.Cursor = max(last.End, next.End), last.Body.Then(next.Body), next.Edge, next.Cursor
		}
	}
}

// Beyond lists the stretches that the track has and another, which may be nil, lacks.
func (t *Track) Beyond(other *Track) (stretches [][2]int64) {
	for _, span := range t.Spans {
		stretches = append(stretches, other.Gaps(span.Start, span.End)...)
	}
	return stretches
}

// Counts adds up those of the spans.
func (t *Track) Counts() (sum batch.Counts) {
	for _, span := range t.Spans {
		sum.Add(span.Counts)
	}
	return sum
}

// Gaps lists what is not covered of the stretch from start to end.
func (t *Track) Gaps(start, end int64) (gaps [][2]int64) {
	if t != nil {
		for _, span := range t.Spans {
			if span.Start > start && start < end {
				gaps = append(gaps, [2]int64{start, min(span.Start, end)})
			}
			start = max(start, span.End)
		}
	}
	if start < end {
		gaps = append(gaps, [2]int64{start, end})
	}
	return gaps
}
