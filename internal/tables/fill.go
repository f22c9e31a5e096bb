package tables

import (
	"bytes"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/column"
	"github.com/sluice/sluice/schemas/failure"
)

// LetterRows turns letters into rows of the dead-letter table, a column at a
// time, since in a batch most columns are all null or all the same.
type LetterRows struct {
	// Vectors are those of the table's columns. They are good until the next Fill.
	Vectors []*column.Vector
	// Spelt leaves no vector of the kind column.Constant.
	Spelt bool

	letters []failure.Letter
}

// Fill makes the vectors hold letters.
func (r *LetterRows) Fill(letters []failure.Letter) {
	if r.Vectors == nil {
		r.Vectors = column.ForFields(DeadLetters().Fields)
	}
	for _, v := range r.Vectors {
		if v.Kind == column.Constant {
			v.Kind = column.Bytes
		}
		v.Truncate(0)
	}
	r.letters = letters
	r.texts(errorType, func(l *failure.Letter) string { return string(l.Type) })
	r.texts(errorMessage, func(l *failure.Letter) string { return l.Message })
	r.texts(id, func(l *failure.Letter) string { return l.ID })
	r.texts(status, func(l *failure.Letter) string { return string(l.Status) })
	r.texts(fingerprint, func(l *failure.Letter) string { return l.Fingerprint })
	r.texts(payloadRef, func(l *failure.Letter) string { return l.PayloadRef })
	r.texts(source, func(l *failure.Letter) string { return l.Source })
	r.texts(contractVersion, func(l *failure.Letter) string { return l.ContractVersion })
	r.texts(resolution, func(l *failure.Letter) string { return l.Resolution })
	r.texts(stream, func(l *failure.Letter) string { return l.Stream })
	r.texts(sourceKey, func(l *failure.Letter) string { return l.SourceKey })
	r.texts(writerSchema, func(l *failure.Letter) string { return l.WriterSchema })
	r.times(failureTime, func(l *failure.Letter) time.Time { return l.FailureTime })
	r.times(sourceTime, func(l *failure.Letter) time.Time { return l.SourceTime })
	r.times(resolvedTime, func(l *failure.Letter) time.Time { return l.ResolvedTime })
	r.numbers(sourceOffset, func(l *failure.Letter) (int64, bool) { return l.SourceOffset, l.Source != "" }) // another program's rows have none
	r.numbers(eventIndex, func(l *failure.Letter) (int64, bool) { return int64(l.EventIndex), l.EventIndex != failure.NoIndex })
	r.binaries(key, func(l *failure.Letter) ([]byte, bool) { return l.Key, l.HasKey })
	r.payloads()
	for i := range letters {
		r.appendRest(&letters[i])
	}
}

// texts makes a null of an empty text.
func (r *LetterRows) texts(index int, of func(*failure.Letter) string) {
	v, first, alike := r.Vectors[index], of(&r.letters[0]), 1
	for alike < len(r.letters) && of(&r.letters[alike]) == first {
		alike++
	}
	switch {
	case alike == len(r.letters) && first == "":
		v.AppendNulls(alike)
	case alike == len(r.letters) && !r.Spelt:
		v.Kind, v.Data = column.Constant, append(v.Data, first...)
	default:
		for i := range r.letters {
			AppendText(v, of(&r.letters[i]))
		}
	}
}

func (r *LetterRows) numbers(index int, of func(*failure.Letter) (n int64, isPresent bool)) {
	v := r.Vectors[index]
	for i := range r.letters {
		if n, isPresent := of(&r.letters[i]); isPresent {
			v.AppendNulls(i - len(v.Ints))
			v.AppendInt(n)
		}
	}
	v.AppendNulls(len(r.letters) - len(v.Ints))
}

func (r *LetterRows) times(index int, of func(*failure.Letter) time.Time) {
	r.numbers(index, func(l *failure.Letter) (int64, bool) {
		t := of(l)
		return t.UnixMicro(), !t.IsZero()
	})
}

func (r *LetterRows) binaries(index int, of func(*failure.Letter) (b []byte, isPresent bool)) {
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

func textOf(l *failure.Letter) []byte {
	if len(l.Text) > 0 {
		return l.Text
	}
	return l.Payload
}

func (r *LetterRows) payloads() {
	r.binaries(payload, func(l *failure.Letter) ([]byte, bool) { return textOf(l), !l.HasNoPayload })
	v := r.Vectors[payload]
	splitsACharacter := func(end int32) bool { return int(end) < len(v.Data) && !utf8.RuneStart(v.Data[end]) }
	areText := utf8.Valid(v.Data) && !slices.ContainsFunc(v.Ends, splitsACharacter)
	if !areText {
		v.Truncate(0)
		r.binaries(payload, func(l *failure.Letter) ([]byte, bool) {
			if text := textOf(l); utf8.Valid(text) {
				return text, !l.HasNoPayload
			}
			return bytes.ToValidUTF8(textOf(l), replacement), true
		})
	}
	r.binaries(payloadBytes, func(l *failure.Letter) ([]byte, bool) {
		return l.Payload, l.PayloadRef == "" && (l.IsBinary || !areText && !utf8.Valid(textOf(l)))
	})
}

func (r *LetterRows) appendRest(l *failure.Letter) {
	v := r.Vectors
	v[attempts].AppendInt(int64(l.Attempts))
	v[unwrapped].AppendBool(l.Unwrapped)
	problem := v[problems].Children[0].Children
	for i := range l.Problems {
		problem[0].AppendString(l.Problems[i].Code)
		problem[1].AppendString(l.Problems[i].Path)
		problem[2].AppendString(l.Problems[i].Message)
	}
	v[problems].EndItems()
	for _, h := range l.Headers {
		header := v[headers].Children[0].Children
		if header[0].AppendBytes(bytes.ToValidUTF8([]byte(h.Key), replacement)); h.IsNull {
			header[1].AppendNull()
		} else {
			header[1].AppendBytes(h.Value)
		}
	}
	v[headers].EndItems()
	for _, run := range l.Replays {
		v[replays].Children[0].AppendString(run)
	}
	v[replays].EndItems()
}

// DropPayloadBytes makes payload_bytes null in one row, for a copy whose bytes are no longer exact.
func (r *LetterRows) DropPayloadBytes() {
	r.Vectors[payloadBytes].Truncate(0)
	r.Vectors[payloadBytes].AppendNull()
}
