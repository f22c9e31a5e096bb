package icebergio

import (
	"context"
	"strings"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/schemas/failure"
)

// adoptedKey is the source_key of a dead letter that another program wrote, such as a Flink SQL job.
const adoptedKey = "adopted"

// readAdopting is ReadLetters, but shows rows of another program as open letters
// of this stream. They become that for good when a replay rewrites their file.
func (s *Stream) readAdopting(ctx context.Context, t *lake.Table, task lake.Task, only []string, visit func([]failure.Letter) error) (adopted int64, err error) {
	// A delete renumbers the rows, so it must void the ids that a listing has shown.
	row, version := int64(0), failure.DigestOf([]byte(strings.Join(lake.Deletes(task), " ")))
	err = ReadLetters(ctx, t, task, only, func(letters []failure.Letter) error {
		var last *failure.Diagnosis
		for i := range letters {
			l := &letters[i]
			if row++; l.Status != "" {
				continue
			}
			if last == nil || last.Type != l.Type || last.Message != l.Message {
				last = failure.Diagnose(l.Type, failure.Problem{Code: adoptedKey, Path: "$", Message: l.Message})
				last.Message = l.Message
			}
			// Such a job keeps the event, out of any envelope.
			l.Diagnosis, l.Status, l.Stream, l.SourceKey, l.Unwrapped = last, failure.Open, s.Contract.Name, adoptedKey, true
			l.ID = failure.ID(l.Stream, task.File.FilePath(), row, failure.NoIndex, version)
			adopted++
		}
		return visit(letters)
	})
	return adopted, err
}

// likeness is what is left to know another program's row by once its file is gone. Rows that share it are interchangeable.
type likeness struct {
	failureTime int64
	payload     failure.Digest
}

func likenessOf(l *failure.Letter) likeness {
	return likeness{l.FailureTime.UnixMicro(), failure.DigestOf(l.Payload)}
}
