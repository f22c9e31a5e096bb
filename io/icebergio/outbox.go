package icebergio

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/schemas/failure"
)

// publishedKey is the ledger's property with the last entry whose dead letters have reached the topic.
const publishedKey = "sluice.published"

const (
	// maxParcels bounds an entry through a long outage of the topic.
	maxParcels = 32
	// parseLead is more than the time from an event's failure to its writer's first batch.
	parseLead = time.Minute
)

// unpublished returns the parcels that the topic still lacks.
func (s *Stream) unpublished() []ledger.Parcel {
	published := int64(s.ledger.Table.Properties().GetInt(publishedKey, 0))
	return slices.DeleteFunc(slices.Clone(s.ledger.Last.Outbox), func(p ledger.Parcel) bool { return p.Entry <= published })
}

// nextOutbox returns the outbox of an entry of units.
func (s *Stream) nextOutbox(units []*unit) []ledger.Parcel {
	outbox, parcel := s.unpublished(), ledger.Parcel{Entry: s.ledger.Last.Number + 1, Since: time.Now()}
	for _, u := range units {
		for _, f := range u.letters {
			f.Columns, f.Splits = nil, nil
			if parcel.Files = append(parcel.Files, f); u.began.Add(-parseLead).Before(parcel.Since) {
				parcel.Since = u.began.Add(-parseLead)
			}
		}
	}
	if len(parcel.Files) == 0 || s.Contract.DeadLetterTopic == "" {
		return outbox
	}
	if outbox = append(outbox, parcel); len(outbox) > maxParcels || outbox[0].Files == nil {
		earliest := slices.MinFunc(outbox, func(a, b ledger.Parcel) int { return a.Since.Compare(b.Since) })
		outbox = []ledger.Parcel{{Entry: parcel.Entry, Since: earliest.Since}}
	}
	return outbox
}

// Publish calls send with the committed dead letters that it has not had yet,
// and then moves the cursor. It holds no commit up. After an error, or beside
// a rival, some letters are sent again.
func (s *Stream) Publish(ctx context.Context, send func(context.Context, []failure.Letter) error) error {
	var parcels []ledger.Parcel
	var ledgerTable *lake.Table
	s.mu.Lock()
	if ledgerTable = s.ledger.Table; ledgerTable != nil && s.settled == s.ledger.Last.Number {
		parcels = s.unpublished()
	}
	s.mu.Unlock()
	for _, parcel := range parcels {
		if parcel.Entry <= s.published {
			continue
		}
		if err := s.sendParcel(ctx, parcel, func(letters []failure.Letter) error { return send(ctx, letters) }); err != nil {
			return err
		}
		if err := ledgerTable.SetProperties(ctx, iceberg.Properties{publishedKey: strconv.FormatInt(parcel.Entry, 10)}); err != nil {
			return err
		}
		s.published = parcel.Entry
	}
	return nil
}

func (s *Stream) sendParcel(ctx context.Context, parcel ledger.Parcel, send func([]failure.Letter) error) (err error) {
	t := s.letters.Load()
	tasks := make([]lake.Task, len(parcel.Files))
	for i, f := range parcel.Files {
		if tasks[i], err = t.TaskOf(f); err != nil {
			return err
		}
	}
	if err := checkFiles(t, parcel.Files); len(tasks) == 0 || errors.Is(err, fs.ErrNotExist) { // so look for them by their time
		since := iceberg.GreaterThanEqual(iceberg.Reference("failure_time"), iceberg.Timestamp(parcel.Since.UnixMicro()))
		if tasks, err = t.Tasks(ctx, since); err != nil {
			return err
		}
	}
	for _, task := range tasks {
		err := ReadLetters(ctx, t, task, nil, func(letters []failure.Letter) error {
			return send(slices.DeleteFunc(letters, func(l failure.Letter) bool { return l.Stream != s.Contract.Name || l.FailureTime.Before(parcel.Since) }))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
