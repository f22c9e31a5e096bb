package deadletter

import (
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake/tables"
)

// MetaAt returns a dead letter's source time, key and headers, which point into the vectors.
func MetaAt(v []*column.Vector, row int) failure.Meta {
	meta := failure.Meta{
		SourceTime: tables.TimeAt(v[tables.SourceTime], row), HasKey: !v[tables.Key].IsNull(row), Key: v[tables.Key].Bytes(row),
	}
	header := v[tables.Headers].Children[0].Children
	for i, end := v[tables.Headers].Items(row); i < end; i++ {
		meta.Headers = append(meta.Headers,
			failure.Header{Key: string(header[0].Bytes(i)), Value: header[1].Bytes(i), IsNull: header[1].IsNull(i)})
	}
	return meta
}

// LetterReader turns rows of the dead-letter table into letters. Rows that
// repeat the one before share its strings, as most rows of a file do.
type LetterReader struct {
	last failure.DeadLetter
}

// Letter returns one row. Its payload, key and headers point into the vectors.
func (r *LetterReader) Letter(v []*column.Vector, row int) failure.DeadLetter {
	text := func(index int, last string) string { return tables.TextAt(v[index], row, last) }
	l := failure.DeadLetter{
		Diagnosis:       r.diagnosis(v, row),
		ID:              text(tables.ID, ""),
		Stream:          text(tables.Stream, r.last.Stream),
		FailureTime:     tables.TimeAt(v[tables.FailureTime], row),
		Payload:         v[tables.Payload].Bytes(row),
		HasNoPayload:    v[tables.Payload].IsNull(row),
		PayloadRef:      text(tables.PayloadRef, ""),
		Unwrapped:       v[tables.Unwrapped].Ints[row] != 0,
		Source:          text(tables.Source, r.last.Source),
		SourceKey:       text(tables.SourceKey, r.last.SourceKey),
		SourceOffset:    v[tables.SourceOffset].Ints[row],
		EventIndex:      int(v[tables.EventIndex].Ints[row]),
		ContractVersion: text(tables.ContractVersion, r.last.ContractVersion),
		Status:          failure.Status(text(tables.Status, string(r.last.Status))),
		Attempts:        int(v[tables.Attempts].Ints[row]),
		ResolvedTime:    tables.TimeAt(v[tables.ResolvedTime], row),
		Resolution:      text(tables.Resolution, r.last.Resolution),
		Meta:            MetaAt(v, row),
	}
	l.WriterSchema, l.Wrapper = text(tables.WriterSchema, r.last.WriterSchema), text(tables.Wrapper, r.last.Wrapper)
	if !v[tables.PayloadBytes].IsNull(row) {
		l.Text, l.Payload, l.IsBinary = l.Payload, v[tables.PayloadBytes].Bytes(row), true
	}
	if v[tables.EventIndex].IsNull(row) {
		l.EventIndex = failure.NoIndex
	}
	for i, end := v[tables.Replays].Items(row); i < end; i++ {
		l.Replays = append(l.Replays, string(v[tables.Replays].Children[0].Bytes(i)))
	}
	r.last = l
	return l
}

func (r *LetterReader) diagnosis(v []*column.Vector, row int) *failure.Diagnosis {
	start, end := v[tables.Problems].Items(row)
	if d := r.last.Diagnosis; d != nil && len(d.Problems) == end-start && d.Message == string(v[tables.ErrorMessage].Bytes(row)) &&
		d.Fingerprint == string(v[tables.Fingerprint].Bytes(row)) && d.Route == string(v[tables.Route].Bytes(row)) &&
		string(d.Type) == string(v[tables.ErrorType].Bytes(row)) && end-start <= failure.ProblemsInMessage {
		return d
	}
	d := &failure.Diagnosis{
		Type:        failure.Type(v[tables.ErrorType].Bytes(row)),
		Message:     string(v[tables.ErrorMessage].Bytes(row)),
		Fingerprint: string(v[tables.Fingerprint].Bytes(row)),
		Route:       string(v[tables.Route].Bytes(row)),
	}
	problem := v[tables.Problems].Children[0].Children
	for i := start; i < end; i++ {
		d.Problems = append(d.Problems,
			failure.Problem{Code: string(problem[0].Bytes(i)), Path: string(problem[1].Bytes(i)), Message: string(problem[2].Bytes(i))})
	}
	return d
}
