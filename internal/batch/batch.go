// Package batch holds the elements of sluice's PCollections. Each is a batch,
// because Beam spends as much on an element as sluice spends on a record.
//
// A batch and all that it points to are valid until the ProcessElement that
// got it returns: its producer then reuses the memory. Runners encode what
// crosses a shuffle, so only a DoFn that keeps a batch has to copy it.
package batch

import (
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/failure"
)

// TargetBytes is about how much of a source one batch holds.
const TargetBytes = 1 << 20

// Unit is a bounded piece of work, which is committed whole or not at all.
type Unit struct {
	ID string
	// Source is the place of its source among those of the run.
	Source int
	// Bytes is about how much there is to read.
	Bytes int64
	// Most, if set, asks the reader to end the unit once it has read about so many records.
	Most int64
	// Spec says what to read, in a form that is its source's own.
	Spec []byte
}

// Bytes adds up the sizes of units.
func Bytes(units []Unit) (sum int64) {
	for _, u := range units {
		sum += u.Bytes
	}
	return sum
}

// Stamp places a batch within one attempt at a unit.
type Stamp struct {
	Attempt string
	// Seq numbers an attempt's batches from 0.
	Seq int
	// Claim says what the attempt read. It is set on the last batch, and only there.
	Claim []byte
	// Abort is set by a step that met an outage. Nothing of the attempt is committed.
	Abort *fault.Error
}

// Last reports whether this batch ends its attempt.
func (s Stamp) Last() bool { return len(s.Claim) > 0 }

// Records is a batch of records as a source holds them.
type Records struct {
	Stamp
	Data    []byte
	Items   []Record
	Origins []Origin
	Details []Detail
	// Replay is set if the records are dead letters' payloads.
	Replay *Replay
}

// Record is one record of a batch. It has no pointers, so that the garbage
// collector need not look at it.
type Record struct {
	// Start and End are its place in Data.
	Start, End int32
	// Origin is an index into Origins.
	Origin int32
	// Detail is 0, or one more than an index into Details.
	Detail int32
	// Offset is its place in its source.
	Offset int64
}

// Origin is a file or partition that records of a batch come from.
type Origin struct {
	// URI is what dead letters show, and Key is the ledger's name for it.
	URI, Key string
	// Range is the index, in the attempt's claim, of the range that counts these records.
	Range int
}

// Detail is what only some records have.
type Detail struct {
	failure.Meta
	// Skip marks a record that is counted and not parsed, such as a tombstone.
	Skip bool
	// IsDuplicate is set beside Skip for a message that was delivered before.
	IsDuplicate bool
	// Past is what was once done to the record's events, if it is read again.
	Past []Past
	// Failed has the indexes of those that were dead letters, and so were not mended by the contract.
	Failed []int
	// Only is set in a backfill. It has the events of the record that take the place of their rows; no other is parsed.
	Only []Landing
	// Damage says why the record could not be told from its neighbours, which are in it.
	Damage string
	// IsJSON marks a payload that a repair or an erasure has made, which is JSON whatever the contract's format.
	IsJSON bool
	// Oversize is set for a record whose bytes are not in the batch.
	Oversize *Oversize

	// ID is set for a dead letter's payload if a fact needs it. The two fields after it are those of the letter.
	ID         string
	Unwrapped  bool
	EventIndex int
}

// Landing is an event that has a row.
type Landing struct {
	// Index is its place in its envelope, or failure.NoIndex. At is the row's _ingest_time in microseconds, or 0.
	Index int
	At    int64
}

// Past is what a replay, a discard or an erasure did to one event, or to a whole record.
type Past struct {
	// Unwrapped is set for an event out of an envelope, which has an EventIndex.
	Unwrapped  bool
	EventIndex int
	// Skip names why it is left out. If that is empty, the rest is the repair that landed it.
	Skip              string
	Replace, With, JQ string
}

// Erased is the Skip of an erasure.
const Erased = "erased"

// ErasedEvent is the past of one in an envelope's array.
func ErasedEvent(index int) Past { return Past{Skip: Erased, Unwrapped: true, EventIndex: index} }

// Oversize describes a record that is too large to hold in memory.
type Oversize struct {
	// Ref is the URI of a file with all its bytes.
	Ref    string
	Digest failure.Digest
	// Preview is its start.
	Preview []byte
}

// Payload returns a record's bytes.
func (b *Records) Payload(r Record) []byte { return b.Data[r.Start:r.End:r.End] }

// Add appends a record to the batch, and copies its bytes.
func (b *Records) Add(payload []byte, origin Origin, offset int64, detail *Detail) {
	if n := len(b.Origins); n == 0 || b.Origins[n-1] != origin {
		b.Origins = append(b.Origins, origin)
	}
	r := Record{Start: int32(len(b.Data)), Origin: int32(len(b.Origins) - 1), Offset: offset}
	b.Data = append(b.Data, payload...)
	r.End = int32(len(b.Data))
	if detail != nil {
		b.Details = append(b.Details, *detail)
		r.Detail = int32(len(b.Details))
	}
	b.Items = append(b.Items, r)
}

// DetailOf returns a copy of a record's detail, or nil.
func (b *Records) DetailOf(r Record) *Detail {
	if r.Detail == 0 {
		return nil
	}
	return new(b.Details[r.Detail-1])
}

// CopyFrom makes the batch a copy of one that is no replay's, and keeps its own memory.
func (b *Records) CopyFrom(other *Records) {
	b.Stamp, b.Data, b.Items = other.Stamp, append(b.Data[:0], other.Data...), append(b.Items[:0], other.Items...)
	b.Origins, b.Details = append(b.Origins[:0], other.Origins...), append(b.Details[:0], other.Details...)
	for i := range b.Details {
		b.Details[i].Meta = b.Details[i].Clone()
	}
}

// maxRecords bounds the dead letters of a batch, which for tiny records are far larger than the batch.
const maxRecords = 16 << 10

// IsFull reports whether the batch is large enough to be sent.
func (b *Records) IsFull() bool { return len(b.Data) >= TargetBytes || len(b.Items) >= maxRecords }

// Next empties the batch for the attempt's next one, and keeps its memory.
func (b *Records) Next() {
	b.Seq++
	b.Data, b.Items, b.Origins, b.Details, b.Replay = b.Data[:0], b.Items[:0], b.Origins[:0], b.Details[:0], nil
}

// Replay says which rows of a dead-letter file a batch stands for.
type Replay struct {
	// File is the reader's name for it, which the writer of dead letters can open.
	File string
	// Picked has a letter for each record of the batch.
	Picked []Picked
	// Passed are picked letters that have no record, and so stay open.
	Passed []Passed
}

// Picked is a dead letter that a replay or a discard has picked.
type Picked struct {
	Row int64
	// Group has only its type and fingerprint.
	Group *failure.Diagnosis
}

// Passed is a letter whose payload could not be had or repaired, or is held back.
type Passed struct {
	Picked
	Why    string
	IsHeld bool
}

// DeadLetters is a batch of failed events.
type DeadLetters struct {
	Stamp
	Letters []failure.DeadLetter
}

// Tally counts what became of a batch's events. The commit compares it with the rows that were written.
type Tally struct {
	Stamp
	Ranges []RangeCounts
	// Skips counts skipped events by the name of what matched them, and Repairs counts facts by the name of what mended them.
	Skips, Repairs map[string]int64
	// Routes counts events by the listed route that they took, and Overflows the facts of each table with keys that got no column.
	Routes, Overflows map[string]int64
	Drift             Drifts
	// Changes is what the parser had done to the tables for this batch.
	Changes []TableChange
	// Duplicates is a part of the skipped events.
	Duplicates int64
	// Deduped has each table to which `dedupe` was applied, with a sequence number up to which it was known.
	Deduped map[string]int64

	// In a replay, Replay is copied from the records, and Verdicts has one verdict for each record.
	Replay   *Replay
	Verdicts []Verdict
	// Failures has a diagnosis for each dead letter that was picked and failed again, and Held counts those that were held back.
	Failures []*failure.Diagnosis
	Held     int64
}

// Total adds up the counts of all ranges.
func (t *Tally) Total() (sum Counts) {
	for _, r := range t.Ranges {
		sum.Add(r.Counts)
	}
	return sum
}

// Amendments is a batch of changes to the rows of one dead-letter file, in the order of those rows.
type Amendments struct {
	Stamp
	// File is the Replay's. It is empty if the batch has no amendment.
	File  string
	Items []failure.Amendment
}

// Outcome is what became of a record.
type Outcome uint8

// The outcomes.
const (
	Landed Outcome = iota
	Skipped
	Failed
	// Opened is the outcome of a wrapper whose events each have an outcome of their own.
	Opened
)

// Verdict is the outcome of one replayed record.
type Verdict struct {
	Outcome Outcome
	// Skip names what matched a skipped record, and Repair the contract's repair that mended it.
	Skip, Repair string
	// Route is the value that routed its last fact.
	Route string
	// Facts and Letters are how many of the batch's rows and letters, in order, come from this record.
	Facts, Letters int32
	// Failure says why the record failed.
	Failure *failure.Diagnosis
}

// RangeCounts is the counts of one range of a claim.
type RangeCounts struct {
	Range int
	Counts
}

// Counts says what became of events, and later of their dead letters.
// In an ingest, Events = Facts + DeadLetters + Skipped.
type Counts struct {
	Events      int64 `json:"events,omitempty"`
	Facts       int64 `json:"facts,omitempty"`
	DeadLetters int64 `json:"dead_letters,omitempty"`
	Skipped     int64 `json:"skipped,omitempty"`
	Recovered   int64 `json:"recovered,omitempty"`
	Discarded   int64 `json:"discarded,omitempty"`
}

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.Events += other.Events
	c.Facts += other.Facts
	c.DeadLetters += other.DeadLetters
	c.Skipped += other.Skipped
	c.Recovered += other.Recovered
	c.Discarded += other.Discarded
}

// Minus returns c less other.
func (c Counts) Minus(other Counts) Counts {
	return Counts{
		c.Events - other.Events, c.Facts - other.Facts, c.DeadLetters - other.DeadLetters,
		c.Skipped - other.Skipped, c.Recovered - other.Recovered, c.Discarded - other.Discarded,
	}
}

// Open is how many of the dead letters are neither recovered nor discarded.
func (c Counts) Open() int64 { return c.DeadLetters - c.Recovered - c.Discarded }
