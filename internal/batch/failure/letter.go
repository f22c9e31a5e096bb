package failure

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"time"

	"github.com/zeebo/xxh3"
)

// Status says whether a dead letter still waits for a replay.
type Status string

// The statuses. Only an open dead letter changes.
const (
	Open      Status = "open"
	Recovered Status = "recovered"
	Discarded Status = "discarded"
)

// Statuses lists the statuses of a dead letter.
func Statuses() []string { return []string{string(Open), string(Recovered), string(Discarded)} }

// NoIndex is the EventIndex of an event that stood in no envelope's array.
const NoIndex = -1

// DeadLetter is a row of the dead-letter table.
type DeadLetter struct {
	*Diagnosis
	ID          string
	Stream      string
	FailureTime time.Time

	// Payload is the exact bytes, or their start if PayloadRef names a file with all of them.
	Payload    []byte
	PayloadRef string
	// HasNoPayload is set if another program wrote the row, with a null.
	HasNoPayload bool
	// IsBinary is true if Payload is not meant as text, even should it be valid UTF-8.
	IsBinary bool
	// Text, if set, is what the table shows of such a payload: the JSON that it stands for.
	Text []byte
	// Unwrapped is true if Payload is an event out of its envelope, and not a whole record.
	Unwrapped bool

	Source string
	// SourceKey is the ledger's name for Source. It outlasts a file's rotation.
	SourceKey    string
	SourceOffset int64
	EventIndex   int
	Meta

	ContractVersion string
	Status          Status
	Attempts        int
	// Replays names the latest replays that picked it, oldest first.
	Replays      []string
	ResolvedTime time.Time
	Resolution   string
}

// Meta is what a source tells of a record besides its bytes.
type Meta struct {
	SourceTime time.Time
	// HasKey tells an empty Key from none.
	HasKey  bool
	Key     []byte
	Headers []Header
	// WriterSchema is what the record's file said of it: an Avro container's schema, or the header of CSV.
	WriterSchema string
	// Wrapper is JSON of the keys that stood beside an event in its envelope.
	Wrapper string
}

// Clone returns a copy that shares no bytes.
func (m Meta) Clone() Meta {
	m.Key, m.Headers = slices.Clone(m.Key), slices.Clone(m.Headers)
	for i := range m.Headers {
		m.Headers[i].Value = slices.Clone(m.Headers[i].Value)
	}
	return m
}

// Header is one header of a record. Its value may be null.
type Header struct {
	Key    string
	Value  []byte
	IsNull bool
}

// PayloadText returns what there is to show of the payload: the JSON that it stands for, or else its exact bytes.
func (l *DeadLetter) PayloadText() string {
	// For bytes that are not UTF-8, the table's text is only a copy without them.
	if len(l.Text) > 0 && !bytes.Equal(l.Text, bytes.ToValidUTF8(l.Payload, []byte("\ufffd"))) {
		return string(l.Text)
	}
	return string(l.Payload)
}

// Clone returns a copy that shares no bytes.
func (l DeadLetter) Clone() DeadLetter {
	l.Payload, l.Text, l.Meta = slices.Clone(l.Payload), slices.Clone(l.Text), l.Meta.Clone()
	return l
}

// Close marks the letter as recovered or discarded.
func (l *DeadLetter) Close(status Status, resolution string, at time.Time) {
	l.Status, l.Resolution, l.ResolvedTime = status, resolution, at
}

// Change is what a replay or a discard does to a dead letter. What is unset stays as it is.
type Change struct {
	// Replay names the one that picked it, and counts an attempt.
	Replay string
	// Status closes it, at Time.
	Status     Status
	Resolution string
	Time       time.Time
	// Diagnosis is what ContractVersion finds wrong with it now.
	Diagnosis       *Diagnosis
	ContractVersion string
}

// Amendment is a Change to the rows of a dead-letter file from First up to End.
type Amendment struct {
	First, End int64
	*Change
}

// Amend adds an amendment to a list, as a part of the last if it continues that.
func Amend(all []Amendment, m Amendment) []Amendment {
	if last := len(all) - 1; last >= 0 && all[last].End == m.First && (all[last].Change == m.Change || *all[last].Change == *m.Change) {
		all[last].End = m.End
		return all
	}
	return append(all, m)
}

// Digest stands for a payload's bytes: their 128-bit XXH3.
type Digest [16]byte

// DigestOf hashes a payload.
func DigestOf(payload []byte) Digest { return xxh3.Hash128(payload).Bytes() }

// ID names an event by its stream, its place in a source and its bytes.
func ID(stream, sourceKey string, offset int64, eventIndex int, payload Digest) string {
	var room [256]byte
	text := append(append(room[:0], stream...), 0)
	text = append(append(text, sourceKey...), 0)
	text = binary.AppendVarint(binary.AppendVarint(text, offset), int64(eventIndex))
	sum := xxh3.Hash128(append(text, payload[:]...)).Bytes()
	var digits [32]byte
	hex.Encode(digits[:], sum[:])
	return string(digits[:])
}
