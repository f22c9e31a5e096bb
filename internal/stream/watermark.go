package stream

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/growth"
)

const (
	// CompleteThroughKey is a fact table's property with the earliest watermark of the streams that write to it.
	CompleteThroughKey = "sluice.complete-through"
	// watermarkPrefix and a ledger's UUID make the property with that stream's own.
	watermarkPrefix = "sluice.watermark."
	// staleAfter is how far a table that gets no rows may fall behind, since each step is a commit.
	staleAfter = 5 * time.Minute
)

// Watermark is a time before which all that had reached some sources has landed.
type Watermark struct {
	Time    time.Time `json:"time"`
	Sources string    `json:"sources"`
	// Entry is the ledger's last at that time.
	Entry int64 `json:"entry"`
	// IsInDoubt is set if the stream may have other sources than these. It then replaces no watermark of others.
	IsInDoubt bool `json:"-"`
}

func watermarkIn(t *lake.Table, ledgerUUID string) (w Watermark) {
	_ = json.Unmarshal([]byte(t.Properties()[watermarkPrefix+ledgerUUID]), &w) // it may have none
	return w
}

// Watermark returns the latest that a table has for some sources, or the zero time. Each holds for the whole stream.
func (m Snapshot) Watermark(sources string) (latest time.Time) {
	for i := 0; i < len(m.Facts) && m.Ledger != nil; i++ {
		if w := watermarkIn(m.Facts[i], m.Ledger.UUID()); w.Sources == sources && w.Time.After(latest) {
			latest = w.Time
		}
	}
	return latest
}

// watermarkFor returns the properties that bring a table up to this process's watermark, or nil.
func (s *Stream) watermarkFor(t *lake.Table) iceberg.Properties {
	own, earliest := s.ledger.Table.UUID(), s.watermark.Time
	has := watermarkIn(t, own)
	if isOthers := has.Sources != "" && has.Sources != s.watermark.Sources; !earliest.After(has.Time) || isOthers && s.watermark.IsInDoubt {
		return nil
	}
	text, _ := json.Marshal(s.watermark) // it holds only a time, a text and a number
	properties := iceberg.Properties{watermarkPrefix + own: string(text)}
	for key := range t.Properties() {
		if other, isMarker := strings.CutPrefix(key, markerPrefix); isMarker &&
			other != own && watermarkIn(t, other).Time.Before(earliest) {
			earliest = watermarkIn(t, other).Time
		}
	}
	if !earliest.IsZero() {
		properties[CompleteThroughKey] = earliest.Format(time.RFC3339Nano)
	}
	return properties
}

// tablesToMark returns those that are far behind or, if the stream isQuiet, have got rows since their last watermark.
// A quiet stream needs one table with a watermark for its sources.
func (s *Stream) tablesToMark(isQuiet bool) (due []*lake.Table) {
	tables, knowsSources := s.factTables(), false
	for _, t := range tables {
		has := watermarkIn(t, s.ledger.Table.UUID())
		if marked, isMarked := s.marked.Load(t.Name); isMarked && marked.(Watermark).Time.After(has.Time) {
			has = marked.(Watermark)
		}
		knowsSources = knowsSources || has.Sources == s.watermark.Sources
		if s.watermark.Time.Sub(has.Time) >= staleAfter || isQuiet && has.Entry < s.changeOf(t.Name).Latest {
			due = append(due, t)
		}
	}
	if isQuiet && !knowsSources && due == nil {
		return tables[:min(1, len(tables))]
	}
	return due
}

// MarkComplete takes a watermark, which goes into each later commit. It makes a commit of its own only to tablesToMark.
func (s *Stream) MarkComplete(ctx context.Context, w Watermark, isQuiet bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spec.IsDryRun() || s.ledger.Table == nil || !w.Time.After(s.watermark.Time) {
		return nil
	}
	w.Time, w.Entry = w.Time.UTC().Truncate(time.Millisecond), s.ledger.Last.Number
	s.watermark = w
	tables := s.tablesToMark(isQuiet)
	return errors.Join(growth.SideBySide(len(tables), func(i int) error {
		t := tables[i]
		s.marked.Store(t.Name, w) // after an error too, so that a follower does not try at each turn
		if properties := s.watermarkFor(t); properties != nil {
			return t.SetProperties(ctx, properties)
		}
		return nil
	})...)
}
