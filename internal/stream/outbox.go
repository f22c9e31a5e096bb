package stream

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"math"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/deadletter"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// publishedKey is the ledger's property with the last entry whose dead letters have reached the topic.
const publishedKey = "sluice.published"

// maxOutboxItems bounds an entry through a long outage of the topic.
const maxOutboxItems = 32

// unpublished returns the items that the topic still lacks.
func (s *Stream) unpublished() []ledger.OutboxItem {
	published := max(s.published, int64(s.ledger.Table.Properties().GetInt(publishedKey, 0)))
	return slices.DeleteFunc(slices.Clone(s.ledger.Last.Outbox), func(p ledger.OutboxItem) bool { return p.Entry <= published })
}

// nextOutbox returns the outbox of an entry of units.
func (s *Stream) nextOutbox(units []*unit) []ledger.OutboxItem {
	outbox, item := s.unpublished(), ledger.OutboxItem{Entry: s.ledger.Last.Number + 1, First: math.MaxInt64}
	if s.Contract.DeadLetterTopic == "" || s.spec.RebuildOf != "" {
		return outbox
	}
	failureTime, _ := s.letters().Schema().FindFieldByName("failure_time")
	for _, u := range units {
		for _, f := range u.tables[s.Contract.Tables.DeadLetters].Files {
			for _, c := range f.Columns {
				if c.ID == failureTime.ID {
					item.First = min(item.First, int64(binary.LittleEndian.Uint64(c.Lower)))
					item.Last = max(item.Last, int64(binary.LittleEndian.Uint64(c.Upper)))
				}
			}
			f.Columns, f.Splits = nil, nil
			item.Files = append(item.Files, f)
		}
	}
	if len(item.Files) == 0 {
		return outbox
	}
	if outbox = append(outbox, item); len(outbox) <= maxOutboxItems {
		return outbox
	}
	// The first stays as it is: a publisher may be at it, and must be able to get done with it.
	for _, p := range outbox[1:] {
		item.First, item.Last, item.Files = min(item.First, p.First), max(item.Last, p.Last), nil
	}
	return []ledger.OutboxItem{outbox[0], item}
}

// Publish calls send with the committed dead letters that it has not had yet,
// and then moves the cursor. It holds no commit up. After an error, or beside
// a rival, some letters are sent again.
func (s *Stream) Publish(ctx context.Context, send func(context.Context, []failure.DeadLetter) error) error {
	for {
		ledgerTable, item := s.nextOutboxItem()
		if item == nil {
			return nil
		}
		if err := s.sendOutboxItem(ctx, *item, func(letters []failure.DeadLetter) error { return send(ctx, letters) }); err != nil {
			return err
		}
		if err := ledgerTable.SetProperties(ctx, iceberg.Properties{publishedKey: strconv.FormatInt(item.Entry, 10)}); err != nil {
			return err
		}
		s.mu.Lock()
		s.published = item.Entry
		s.mu.Unlock()
	}
}

// nextOutboxItem returns the first item to send, if it is in the dead-letter table by now.
func (s *Stream) nextOutboxItem() (*lake.Table, *ledger.OutboxItem) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ledger.Table == nil {
		return nil, nil
	}
	if items := s.unpublished(); len(items) > 0 && items[0].Entry <= s.settled {
		return s.ledger.Table, &items[0]
	}
	return nil, nil
}

func (s *Stream) sendOutboxItem(ctx context.Context, item ledger.OutboxItem, send func([]failure.DeadLetter) error) error {
	t := s.letters()
	tasks, err := t.TasksOf(item.Files)
	if err != nil {
		return err
	}
	if err := checkFiles(t, item.Files); len(tasks) == 0 || errors.Is(err, fs.ErrNotExist) { // so look for them by their time
		at := iceberg.Reference("failure_time")
		within := iceberg.NewAnd(iceberg.GreaterThanEqual(at, iceberg.Timestamp(item.First)),
			iceberg.LessThanEqual(at, iceberg.Timestamp(item.Last)))
		if tasks, err = t.Tasks(ctx, within); err != nil {
			return err
		}
	}
	for _, task := range tasks {
		err := deadletter.ReadLetters(ctx, t, task, nil, func(letters []failure.DeadLetter) error {
			letters = slices.DeleteFunc(letters, func(l failure.DeadLetter) bool {
				return l.Stream != s.Contract.Name || l.FailureTime.UnixMicro() < item.First || l.FailureTime.UnixMicro() > item.Last
			})
			for i := range letters {
				letters[i] = *s.mask.Letter(&letters[i])
			}
			return send(letters)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
