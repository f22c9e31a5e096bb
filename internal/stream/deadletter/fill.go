package deadletter

import (
	"bytes"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake/tables"
	"github.com/sluice/sluice/schemas"
)

// LetterRows turns letters into rows of the dead-letter table, a column at a
// time, since in a batch most columns are all null or all the same.
type LetterRows struct {
	// Vectors hold the table's columns. They are good until the next Fill.
	Vectors []*column.Vector

	letters []failure.DeadLetter
}

// Fill makes the vectors hold letters.
func (r *LetterRows) Fill(letters []failure.DeadLetter) {
	if r.Vectors == nil {
		r.Vectors = column.ForFields(schemas.DeadLetters().Fields)
	}
	for _, v := range r.Vectors {
		v.Reset()
	}
	r.letters = letters
	r.texts(tables.ErrorType, func(l *failure.DeadLetter) string { return string(l.Type) })
	r.texts(tables.ErrorMessage, func(l *failure.DeadLetter) string { return l.Message })
	r.texts(tables.ID, func(l *failure.DeadLetter) string { return l.ID })
	r.texts(tables.Status, func(l *failure.DeadLetter) string { return string(l.Status) })
	r.texts(tables.Fingerprint, func(l *failure.DeadLetter) string { return l.Fingerprint })
	r.texts(tables.PayloadRef, func(l *failure.DeadLetter) string { return l.PayloadRef })
	r.texts(tables.Source, func(l *failure.DeadLetter) string { return l.Source })
	r.texts(tables.ContractVersion, func(l *failure.DeadLetter) string { return l.ContractVersion })
	r.texts(tables.Resolution, func(l *failure.DeadLetter) string { return l.Resolution })
	r.texts(tables.Stream, func(l *failure.DeadLetter) string { return l.Stream })
	r.texts(tables.SourceKey, func(l *failure.DeadLetter) string { return l.SourceKey })
	r.texts(tables.WriterSchema, func(l *failure.DeadLetter) string { return l.WriterSchema })
	r.texts(tables.Wrapper, func(l *failure.DeadLetter) string { return l.Wrapper })
	r.texts(tables.Route, func(l *failure.DeadLetter) string { return l.Route })
	r.times(tables.FailureTime, func(l *failure.DeadLetter) time.Time { return l.FailureTime })
	r.times(tables.SourceTime, func(l *failure.DeadLetter) time.Time { return l.SourceTime })
	r.times(tables.ResolvedTime, func(l *failure.DeadLetter) time.Time { return l.ResolvedTime })
	// Another program's rows have none.
	r.numbers(tables.SourceOffset, func(l *failure.DeadLetter) (int64, bool) { return l.SourceOffset, l.Source != "" })
	r.numbers(tables.EventIndex, func(l *failure.DeadLetter) (int64, bool) { return int64(l.EventIndex), l.EventIndex != failure.NoIndex })
	r.binaries(tables.Key, func(l *failure.DeadLetter) ([]byte, bool) { return l.Key, l.HasKey })
	r.payloads()
	for i := range letters {
		r.appendRest(&letters[i])
	}
}

// texts makes a null of an empty text.
func (r *LetterRows) texts(index int, of func(*failure.DeadLetter) string) {
	v, first, alike := r.Vectors[index], of(&r.letters[0]), 1
	for alike < len(r.letters) && of(&r.letters[alike]) == first {
		alike++
	}
	switch {
	case alike == len(r.letters) && first == "":
		v.AppendNulls(alike)
	case alike == len(r.letters):
		v.Kind, v.Data = column.Constant, append(v.Data, first...)
	default:
		for i := range r.letters {
			tables.AppendText(v, of(&r.letters[i]))
		}
	}
}

func (r *LetterRows) numbers(index int, of func(*failure.DeadLetter) (n int64, isPresent bool)) {
	v := r.Vectors[index]
	for i := range r.letters {
		if n, isPresent := of(&r.letters[i]); isPresent {
			v.AppendNulls(i - len(v.Ints))
			v.AppendInt(n)
		}
	}
	v.AppendNulls(len(r.letters) - len(v.Ints))
}

func (r *LetterRows) times(index int, of func(*failure.DeadLetter) time.Time) {
	r.numbers(index, func(l *failure.DeadLetter) (int64, bool) {
		t := of(l)
		return t.UnixMicro(), !t.IsZero()
	})
}

func (r *LetterRows) binaries(index int, of func(*failure.DeadLetter) (b []byte, isPresent bool)) {
	v := r.Vectors[index]
	for i := range r.letters {
		if b, isPresent := of(&r.letters[i]); isPresent {
			v.AppendNulls(i - len(v.Ends))
			v.AppendBytes(b)
		}
	}
	v.AppendNulls(len(r.letters) - len(v.Ends))
}

var replacement = []byte(string(utf8.RuneError))

func textOf(l *failure.DeadLetter) []byte {
	if len(l.Text) > 0 {
		return l.Text
	}
	return l.Payload
}

func (r *LetterRows) payloads() {
	r.binaries(tables.Payload, func(l *failure.DeadLetter) ([]byte, bool) { return textOf(l), !l.HasNoPayload })
	v := r.Vectors[tables.Payload]
	splitsACharacter := func(end int32) bool { return int(end) < len(v.Data) && !utf8.RuneStart(v.Data[end]) }
	areText := utf8.Valid(v.Data) && !slices.ContainsFunc(v.Ends, splitsACharacter)
	if !areText {
		v.Truncate(0)
		r.binaries(tables.Payload, func(l *failure.DeadLetter) ([]byte, bool) {
			if text := textOf(l); utf8.Valid(text) {
				return text, !l.HasNoPayload
			}
			return bytes.ToValidUTF8(textOf(l), replacement), true
		})
	}
	r.binaries(tables.PayloadBytes, func(l *failure.DeadLetter) ([]byte, bool) {
		return l.Payload, l.PayloadRef == "" && (l.IsBinary || !areText && !utf8.Valid(textOf(l)))
	})
}

func (r *LetterRows) appendRest(l *failure.DeadLetter) {
	v := r.Vectors
	v[tables.Attempts].AppendInt(int64(l.Attempts))
	v[tables.Unwrapped].AppendBool(l.Unwrapped)
	appendProblems(v[tables.Problems], l.Problems)
	for _, h := range l.Headers {
		header := v[tables.Headers].Children[0].Children
		header[0].AppendBytes(bytes.ToValidUTF8([]byte(h.Key), replacement))
		if h.IsNull {
			header[1].AppendNull()
		} else {
			header[1].AppendBytes(h.Value)
		}
	}
	v[tables.Headers].EndItems()
	for _, run := range l.Replays {
		v[tables.Replays].Children[0].AppendString(run)
	}
	v[tables.Replays].EndItems()
}

func appendProblems(v *column.Vector, problems []failure.Problem) {
	problem := v.Children[0].Children
	for i := range problems {
		problem[0].AppendString(problems[i].Code)
		problem[1].AppendString(problems[i].Path)
		problem[2].AppendString(problems[i].Message)
	}
	v.EndItems()
}

// LetterJSON spells a letter as an object with the table's columns.
func (r *LetterRows) LetterJSON(l *failure.DeadLetter) []byte {
	r.Fill([]failure.DeadLetter{*l})
	return column.AppendRowJSON(nil, schemas.DeadLetters().Fields, r.Vectors, 0)
}

// DropPayloadBytes makes payload_bytes null in one row, for a copy whose bytes are no longer exact.
func (r *LetterRows) DropPayloadBytes() {
	r.Vectors[tables.PayloadBytes].Truncate(0)
	r.Vectors[tables.PayloadBytes].AppendNull()
}
