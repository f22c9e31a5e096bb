package ledger

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/base/checksum"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
)

// Claim is what one attempt at a unit says that it read.
type Claim struct {
	// PlannedAt is the ledger's last entry when the unit was planned.
	PlannedAt int64   `json:"planned_at"`
	Ranges    []Range `json:"ranges,omitempty"`
	// Replaces are the dead-letter files that a replay read.
	Replaces []OldFile `json:"replaces,omitempty"`
	// Adopted counts the rows in them that another program wrote, and that the ledger has yet to count.
	Adopted int64 `json:"adopted,omitempty"`

	// Judged has each fact table for which `entity` was checked, with the sequence number that it had.
	Judged map[string]int64 `json:"judged,omitempty"`
	// Known is set if the unit has messages that may come twice. It has the ranges of such sources that its plan compared them with.
	Known []Range `json:"known,omitempty"`
	// Removed counts the closed dead letters that the copies of Replaces lack. With SameRows, they only merge the files.
	Removed  batch.Counts `json:"removed,omitzero"`
	SameRows bool         `json:"same_rows,omitempty"`

	// An attempt is aborted if any of these is set. Stale means that the source
	// changed after the plan was made.
	Stale        bool                `json:"stale,omitempty"`
	SourceErrors []batch.SourceError `json:"troubles,omitempty"`
	Error        *fault.Error        `json:"error,omitempty"`
}

// Encode returns the claim as a batch.Stamp carries it.
func (c *Claim) Encode() []byte {
	encoded, err := json.Marshal(c)
	if err != nil {
		panic(err) // a Claim holds only strings and numbers
	}
	return encoded
}

// Range is a stretch of one source, from Start up to End, with what became of its events.
type Range struct {
	// Key names a source for good. URI is where it is now.
	Key   string `json:"key"`
	URI   string `json:"uri"`
	Start int64  `json:"start"`
	End   int64  `json:"end"`
	batch.Counts
	File   *File  `json:"file,omitempty"`
	Losses []Loss `json:"lost,omitempty"`
	// IsStart marks what lies before the offset at which a topic's first run began.
	IsStart bool `json:"is_start,omitempty"`
	// Expired says that the source may have dropped all before that offset.
	Expired int64 `json:"expired,omitempty"`
	// Partition is set in a range of a Kafka topic.
	Partition Partition `json:"partition,omitzero"`
}

// Loss is offsets that a source lost before they were read.
type Loss struct {
	Start    int64 `json:"start"`
	End      int64 `json:"end"`
	Accepted bool  `json:"accepted"`
	// Reused is set if the offsets had been read, and the broker lost them and gives them to other records.
	Reused bool `json:"reused,omitempty"`
}

// Cursor is what a reader needs to go on at the end of a range.
type Cursor struct {
	// InArray is set inside a top-level array.
	InArray bool `json:"in_array,omitempty"`
	// Inflated is what decompression has added to the offsets in an Avro container.
	Inflated int64 `json:"inflated,omitempty"`
}

// File is what a range of a file knows about it. Positions and checksums are of
// its decoded bytes, so that a log which is rotated and compressed is still the same file.
type File struct {
	// Identity is the file system's, such as device and inode.
	Identity string `json:"identity,omitempty"`
	Framing  string `json:"framing"`
	// Head covers the file's first bytes, Body the range, and Edge the range's last bytes.
	Head checksum.Mark `json:"head"`
	Body checksum.Mark `json:"body"`
	Edge checksum.Mark `json:"edge"`
	// Samples are of a few of the records.
	Samples []Sample `json:"samples,omitempty"`
	Cursor
	// Stat is set if the range reached the end that the file had then.
	Stat *Stat `json:"stat,omitempty"`
	Tail *Tail `json:"tail,omitempty"`

	// PriorTail is the id of the Tail that the plan knew, and Supersedes is set
	// if a longer record has taken its place.
	PriorTail  string `json:"prior_tail,omitempty"`
	Supersedes bool   `json:"supersedes,omitempty"`
}

// Stat is a file's size and its times, in nanoseconds.
type Stat struct {
	Size    int64 `json:"size"`
	ModTime int64 `json:"mod_time"`
	// ChangeTime is the inode's, which no tool can set back. An object has none.
	ChangeTime int64 `json:"change_time,omitempty"`
}

// Tail is a last record that was cut short. It is a dead letter for now, and
// its bytes, which begin where the range ends, may be read again.
type Tail struct {
	Start  int64         `json:"start"`
	Body   checksum.Mark `json:"body"`
	Letter string        `json:"letter"`
	// Offset is the dead letter's source_offset, which helps to find it.
	Offset int64 `json:"offset"`
}

// OldFile is a dead-letter file as it was read: with these delete files applied.
type OldFile struct {
	Path    string   `json:"path"`
	Deletes []string `json:"deletes,omitempty"`
}

// reach is where a range ends if its tail counts, as even an empty one does.
func (r *Range) reach() int64 {
	end := r.End
	if r.File != nil && r.File.Tail != nil {
		end += max(r.File.Tail.Body.Length, 1)
	}
	return end
}

// Admission decides which claims may go into the next entry.
type Admission struct {
	state *State
	taken map[string][]Range
}

// Admission begins the decision on the entry after s's last.
func (s *State) Admission() *Admission { return &Admission{state: s, taken: map[string][]Range{}} }

// Admit reports whether a claim overlaps neither the ledger nor a claim that was admitted before.
func (a *Admission) Admit(c *Claim) bool {
	if c.Known != nil && !a.isAllKnown(c.Known) {
		return false
	}
	var newcomers map[string]bool
	for i := range c.Ranges {
		r := &c.Ranges[i]
		if slices.ContainsFunc(a.taken[r.Key], func(other Range) bool { return r.Start < other.reach() && other.Start < r.reach() }) {
			return false
		}
		track := a.state.Tracks[r.Key]
		if track != nil && !track.admits(r, c.PlannedAt) {
			return false
		}
		if track == nil && r.File != nil && r.File.Identity != "" {
			if newcomers == nil {
				newcomers = a.state.identitiesSince(c.PlannedAt)
			}
			// A rival has taken this very file under the name that it had before or after a rename.
			if newcomers[r.File.Identity] {
				return false
			}
		}
	}
	for _, r := range c.Ranges {
		a.taken[r.Key] = append(a.taken[r.Key], r)
	}
	return true
}

// RedeliveredSuffix ends the key of a source whose messages may also be in other such sources.
const RedeliveredSuffix = "-pubsub"

// isAllKnown reports whether no range of such a source has landed beside the known ones.
func (a *Admission) isAllKnown(ranges []Range) bool {
	known := NewState()
	known.Add(ranges...)
	isNew := func(key string, start, end int64) bool {
		return strings.HasSuffix(key, RedeliveredSuffix) && known.Tracks[key].Gaps(start, end) != nil
	}
	for key, t := range a.state.Tracks {
		if slices.ContainsFunc(t.Spans, func(s Span) bool { return isNew(key, s.Start, s.End) }) {
			return false
		}
	}
	for key, taken := range a.taken {
		if slices.ContainsFunc(taken, func(r Range) bool { return isNew(key, r.Start, r.End) }) {
			return false
		}
	}
	return true
}

func (s *State) identitiesSince(entry int64) map[string]bool {
	identities := map[string]bool{}
	if entry < s.Last.Number {
		for _, t := range s.Tracks {
			if t.Since > entry {
				identities[t.File.Identity] = true
			}
		}
	}
	return identities
}

func (t *Track) admits(r *Range, plannedAt int64) bool {
	for _, span := range t.Spans {
		if r.Start < span.End && span.Start < r.reach() && r.Start < r.reach() && span.Start < span.End {
			return false
		}
	}
	if r.File == nil {
		// A topic's start is that of whoever records one first, even if that is offset 0.
		return !r.IsStart
	}
	// Two rivals may each have met another file under one new name.
	if t.Since > plannedAt && t.File.Identity != r.File.Identity {
		return false
	}
	if r.File.Tail != nil && t.End() > r.End {
		return false
	}
	if tail := t.File.Tail; tail != nil && r.reach() > tail.Start {
		return r.Start <= tail.Start && r.File.PriorTail == tail.Letter
	}
	return !r.File.Supersedes
}

// Changes reports whether an admitted range tells the ledger anything new.
func (s *State) Changes(r *Range) bool {
	if r.Start < r.End || r.Counts != (batch.Counts{}) || len(r.Losses) > 0 {
		return true
	}
	t := s.Tracks[r.Key]
	if t == nil {
		return r.File == nil
	}
	if r.Partition.TopicID != "" && t.Partition.TopicID == "" {
		return true
	}
	return r.Expired > t.Expired || t.URI != r.URI || t.Gone || r.File != nil && r.File.Stat != nil && t.File.isOutdatedBy(r.File)
}

func (f *File) isOutdatedBy(later *File) bool {
	return f.Stat == nil || *f.Stat != *later.Stat || f.Identity != later.Identity
}
