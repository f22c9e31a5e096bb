package deadletter

import (
	"context"
	"strings"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
	"github.com/sluice/sluice/schemas"
)

// adoptedKey is the source_key of a dead letter that another program wrote, such as a Flink SQL job.
const adoptedKey = "adopted"

// MayBeAdopted reports whether a file may have rows of another program, which have no status.
func MayBeAdopted(t *lake.Table, task lake.Task) bool {
	status, exists := t.Schema().FindFieldByName("status")
	return !exists || t.MayHaveNulls(task, status.ID)
}

// readAdopting reads a dead-letter file, and shows rows of another program as open letters
// of this stream. They become that for good when their file is rewritten.
func (t Table) readAdopting(ctx context.Context, task lake.Task, q lake.Query, visit func(*lake.Batch) error) (adopted int64, err error) {
	q.Fields = schemas.DeadLetters().Fields
	if !MayBeAdopted(t.Table, task) {
		return 0, t.Read(ctx, task, q, visit)
	}
	if q.Only != nil {
		q.Only = append([]int{tables.Status, tables.ErrorType, tables.ErrorMessage}, q.Only...)
	}
	// A delete renumbers the rows, so it must invalidate the ids that a listing has shown.
	version := failure.DigestOf([]byte(strings.Join(lake.Deletes(task), " ")))
	var rows LetterRows
	var letters []failure.DeadLetter
	err = t.Read(ctx, task, q, func(b *lake.Batch) (err error) {
		if letters, err = lettersOf(b, letters); err != nil {
			return err
		}
		var last *failure.Diagnosis
		for i := range letters {
			l := &letters[i]
			if l.Status != "" {
				continue
			}
			if last == nil || last.Type != l.Type || last.Message != l.Message {
				last = failure.Diagnose(l.Type, failure.Problem{Code: adoptedKey, Path: "$", Message: l.Message})
				last.Message = l.Message
			}
			// Such a job keeps the event, out of any envelope.
			l.Diagnosis, l.Status, l.Stream, l.SourceKey, l.Unwrapped = last, failure.Open, t.Contract.Name, adoptedKey, true
			l.ID = failure.ID(l.Stream, task.File.FilePath(), b.First+int64(i)+1, failure.NoIndex, version)
			adopted++
		}
		rows.Fill(letters)
		return visit(&lake.Batch{First: b.First, Len: b.Len, Vectors: rows.Vectors})
	})
	return adopted, err
}

// likeness is what is left to know another program's row by once its file is gone. Rows that share it are interchangeable.
type likeness struct {
	failureTime int64
	payload     failure.Digest
}

func likenessOf(l *failure.DeadLetter) likeness {
	return likeness{l.FailureTime.UnixMicro(), failure.DigestOf(l.Payload)}
}
