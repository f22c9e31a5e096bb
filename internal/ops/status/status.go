// Package status says how far a stream has come. It writes nothing, and reads no record.
package status

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/source/archive"
)

// Stream is the status of one stream.
type Stream struct {
	Name     string `json:"name"`
	Contract string `json:"contract"`
	Facts    int64  `json:"facts"`
	Open     int64  `json:"open"`
	// Lag has the sources that have anything yet to land.
	Lag        []batch.Lag `json:"lag"`
	LastCommit *time.Time  `json:"last_commit"`
	// CompleteThrough is a time before which all that had reached the sources has landed, or nil if none is known.
	CompleteThrough *time.Time `json:"complete_through"`
	Tables          []Table    `json:"tables"`
	// KnowsSources is false if no source can tell what it has. LacksFacts is set while a current state is behind.
	KnowsSources bool `json:"-"`
	LacksFacts   bool `json:"-"`
	// Unmatched has the sources that name no file.
	Unmatched []string `json:"-"`
	// Error says what could not be read, and so is missing from the figures.
	Error string `json:"error,omitempty"`
}

// Table is one of a stream's tables, as it is now.
type Table struct {
	Name string `json:"name"`
	// Rows are those of the data files, less position deletes. Other streams' rows count.
	Rows     int64  `json:"rows"`
	Metadata string `json:"metadata"`
	// Incomplete is set for a current state that lacks some facts, or may lack what an open dead letter has.
	Incomplete bool `json:"incomplete,omitempty"`
}

// Read fills in the status of a run's stream. What it has read before an error stands.
func (s *Stream) Read(ctx context.Context, run *driver.Run, in sources.Inputs) error {
	began := time.Now().UTC()
	now, err := run.Stream.Snapshot(ctx)
	if err != nil {
		return err
	}
	totals, err := now.AllTime(ctx)
	if err != nil {
		return err
	}
	s.Facts, s.Open = totals.Facts, totals.Open()
	if traffic := now.History.Traffic; len(traffic) > 0 {
		s.LastCommit = new(time.Unix(traffic[len(traffic)-1].To-1, 0).UTC())
	}
	for _, t := range now.Tables() {
		s.Tables = append(s.Tables, tableOf(t))
	}
	isCurrent, err := s.readCurrent(ctx, run.Stream, now)
	if err != nil {
		return err
	}
	survey, err := sources.NewSurvey(run, in)
	if err != nil {
		return err
	}
	lags, unreadable, err := survey.Lag(ctx, now.State)
	through := now.Watermark(in.Key())
	for i := 0; i < len(lags) && through.IsZero(); i++ { // an ingest has never found these sources sound, so this may be a typo
		s.Unmatched = append(s.Unmatched, lags[i].Unmatched...)
	}
	s.Lag = append(s.Lag, slices.DeleteFunc(lags, func(lag batch.Lag) bool { return lag.Amount == 0 })...)
	for _, e := range unreadable {
		err = errors.Join(err, fault.Permanentf("cannot read %s: %s", e.Source, e.Message))
	}
	// Nothing can be said of a source that the contract does not name, nor of a subscription's backlog.
	isArchived := len(now.Tracks) > 0 && len(now.Sorted(archive.KeyPrefix)) == len(now.Tracks) || run.Stream.Contract.Listen.Line > 0
	s.KnowsSources = (len(in.Names) > 0 || isArchived) && !slices.ContainsFunc(in.Names, sources.IsReceived)
	if err == nil && len(s.Lag)+len(s.Unmatched) == 0 && s.KnowsSources && now.IsSettled() {
		through = began
	}
	s.LacksFacts = !isCurrent
	if !through.IsZero() && isCurrent {
		s.CompleteThrough = &through
	}
	return err
}

func tableOf(t *lake.Table) Table {
	own := Table{Name: t.Name, Metadata: t.MetadataLocation()}
	if snapshot := t.CurrentSnapshot(); snapshot != nil && snapshot.Summary != nil {
		totals := snapshot.Summary.Properties
		own.Rows = int64(totals.GetInt("total-records", 0) - totals.GetInt("total-position-deletes", 0))
	}
	return own
}
