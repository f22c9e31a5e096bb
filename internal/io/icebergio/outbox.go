package icebergio

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"math"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/schemas/failure"
)

// publishedKey is the ledger's property with the last entry whose dead letters have reached the topic.
const publishedKey = "sluice.published"

// maxParcels bounds an entry through a long outage of the topic.
const maxParcels = 32

// unpublished returns the parcels that the topic still lacks.
func (s *Stream) unpublished() []ledger.Parcel {
	published := max(s.published, int64(s.ledger.Table.Properties().GetInt(publishedKey, 0)))
	return slices.DeleteFunc(slices.Clone(s.ledger.Last.Outbox), func(p ledger.Parcel) bool { return p.Entry <= published })
}

// nextOutbox returns the outbox of an entry of units.
func (s *Stream) nextOutbox(units []*unit) []ledger.Parcel {
	outbox, parcel := s.unpublished(), ledger.Parcel{Entry: s.ledger.Last.Number + 1, First: math.MaxInt64}
	if s.Contract.DeadLetterTopic == "" || s.Sink.RebuildOf != "" {
		return outbox
	}
	failureTime, _ := s.letters.Load().Schema().FindFieldByName("failure_time")
	for _, u := range units {
		for _, f := range u.letters {
			for _, c := range f.Columns {
				if c.ID == failureTime.ID {
					parcel.First = min(parcel.First, int64(binary.LittleEndian.Uint64(c.Lower)))
					parcel.Last = max(parcel.Last, int64(binary.LittleEndian.Uint64(c.Upper)))
				}
			}
			f.Columns, f.Splits = nil, nil
			parcel.Files = append(parcel.Files, f)
		}
	}
	if len(parcel.Files) == 0 {
		return outbox
	}
	if outbox = append(outbox, parcel); len(outbox) <= maxParcels {
		return outbox
	}
	// The first stays as it is: a publisher may be at it, and must be able to get done with it.
	for _, p := range outbox[1:] {
		parcel.First, parcel.Last, parcel.Files = min(parcel.First, p.First), max(parcel.Last, p.Last), nil
	}
	return []ledger.Parcel{outbox[0], parcel}
}

// Publish calls send with the committed dead letters that it has not had yet,
// and then moves the cursor. It holds no commit up. After an error, or beside
// a rival, some letters are sent again.
func (s *Stream) Publish(ctx context.Context, send func(context.Context, []failure.Letter) error) error {
	for {
		ledgerTable, parcel := s.nextParcel()
		if parcel == nil {
			return nil
		}
		if err := s.sendParcel(ctx, *parcel, func(letters []failure.Letter) error { return send(ctx, letters) }); err != nil {
			return err
		}
		if err := ledgerTable.SetProperties(ctx, iceberg.Properties{publishedKey: strconv.FormatInt(parcel.Entry, 10)}); err != nil {
			return err
		}
		s.mu.Lock()
		s.published = parcel.Entry
		s.mu.Unlock()
	}
}

// nextParcel returns the first parcel to send, if it is in the dead-letter table by now.
func (s *Stream) nextParcel() (*lake.Table, *ledger.Parcel) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ledger.Table == nil {
		return nil, nil
	}
	if parcels := s.unpublished(); len(parcels) > 0 && parcels[0].Entry <= s.settled {
		return s.ledger.Table, &parcels[0]
	}
	return nil, nil
}

func (s *Stream) sendParcel(ctx context.Context, parcel ledger.Parcel, send func([]failure.Letter) error) error {
	t := s.letters.Load()
	tasks, err := t.TasksOf(parcel.Files)
	if err != nil {
		return err
	}
	if err := checkFiles(t, parcel.Files); len(tasks) == 0 || errors.Is(err, fs.ErrNotExist) { // so look for them by their time
		at := iceberg.Reference("failure_time")
		within := iceberg.NewAnd(iceberg.GreaterThanEqual(at, iceberg.Timestamp(parcel.First)), iceberg.LessThanEqual(at, iceberg.Timestamp(parcel.Last)))
		if tasks, err = t.Tasks(ctx, within); err != nil {
			return err
		}
	}
	for _, task := range tasks {
		err := readLetters(ctx, t, task, nil, func(letters []failure.Letter) error {
			return send(slices.DeleteFunc(letters, func(l failure.Letter) bool {
				return l.Stream != s.Contract.Name || l.FailureTime.UnixMicro() < parcel.First || l.FailureTime.UnixMicro() > parcel.Last
			}))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
