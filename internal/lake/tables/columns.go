package tables

import (
	"time"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
)

// The dead-letter table's columns, in order. Add new ones at the end.
const (
	ErrorType = iota
	ErrorMessage
	Payload
	FailureTime
	ID
	Status
	Problems
	Fingerprint
	PayloadBytes
	PayloadRef
	Source
	SourceOffset
	EventIndex
	SourceTime
	Key
	Headers
	ContractVersion
	Attempts
	ResolvedTime
	Resolution
	Stream
	SourceKey
	Unwrapped
	WriterSchema
	Replays
	Wrapper
	Route
)

// AppendText adds text, or null if it is empty.
func AppendText(v *column.Vector, text string) {
	if text == "" {
		v.AppendNull()
	} else {
		v.AppendString(text)
	}
}

// AppendTime adds a time, or null for the zero time.
func AppendTime(v *column.Vector, t time.Time) {
	if t.IsZero() {
		v.AppendNull()
	} else {
		v.AppendInt(t.UnixMicro())
	}
}

// AppendIndex adds an event's index, or null for failure.NoIndex.
func AppendIndex(v *column.Vector, index int) {
	if index == failure.NoIndex {
		v.AppendNull()
	} else {
		v.AppendInt(int64(index))
	}
}

// TextAt returns a row's text, and makes no new string if that is last.
func TextAt(v *column.Vector, row int, last string) string {
	if b := v.Bytes(row); string(b) != last {
		return string(b)
	}
	return last
}

// TimeAt returns a row of a timestamp column, or the zero time for null.
func TimeAt(v *column.Vector, row int) time.Time {
	if v.IsNull(row) {
		return time.Time{}
	}
	return time.UnixMicro(v.Ints[row]).UTC()
}
