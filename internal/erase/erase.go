// Package erase removes one person's events from every copy that sluice keeps.
//
// It remembers where their events were in the sources, and nothing of who they
// are. Counts stay as they were, so the audit balances. Each step can be
// repeated, and they come in an order in which a second run finds what a killed one left.
package erase

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/past"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/failure"
)

// Report is what was removed or, in a dry run, would be.
type Report struct {
	Facts       int64 `json:"facts"`
	DeadLetters int64 `json:"dead_letters"`
	// Archived counts records, and Oversize files.
	Archived int64 `json:"archived_records"`
	Oversize int   `json:"oversize_files"`
	// Snapshots were expired, so that the Files which still had the rows could be deleted.
	Snapshots int `json:"expired_snapshots"`
	Files     int `json:"deleted_files"`
	// Unreachable lists the copies that a person must see to.
	Unreachable []string `json:"unreachable"`
}

// place is a record's in its source.
type place struct {
	key    string
	offset int64
}

// note adds some of the record's events to a past, as erased.
func (at place) note(p *past.Past, indexes []int) {
	for _, index := range indexes {
		if index == failure.NoIndex {
			p.Add(at.key, at.offset, batch.Past{Skip: past.Erased})
		} else {
			p.Add(at.key, at.offset, batch.ErasedEvent(index))
		}
	}
}

type erasure struct {
	*Report
	job     *job.Job
	stream  *icebergio.Stream
	inputs  job.Inputs
	subject *Subject
	dryRun  bool

	finder *finder
	// oversize has the names of the subject's files, and deleted the URIs of those that are done.
	oversize, deleted map[string]bool
	// places has the subject's records among those that have landed, with the indexes of their events.
	places map[place][]int
	// judged has the wrappers of which only places can tell, with what a repair got out of each, if any did.
	judged map[place][]byte
	// ids has the _id of each fact that matches, and traced the events that were found by way of such facts.
	ids    map[string]bool
	traced *past.Past
	// hashes counts their facts by identity, which is nil if that could match another person's.
	identity *past.Identity
	hashes   map[uint64]int
	// everHashes also has those that an earlier run erased. If that was killed, older files still have them.
	everHashes map[uint64]int
	erased     *past.Past
	// searched has the data files that hold nothing of them.
	searched map[string]bool
}

// Run erases a subject. The inputs say where topics are. The report holds even with an error.
func Run(ctx context.Context, j *job.Job, in job.Inputs, subject *Subject, dryRun bool) (_ *Report, err error) {
	e := &erasure{
		Report: &Report{Unreachable: []string{}}, job: j, stream: j.Stream, inputs: in, subject: subject, dryRun: dryRun,
		oversize: map[string]bool{}, deleted: map[string]bool{}, places: map[place][]int{}, hashes: map[uint64]int{}, everHashes: map[uint64]int{},
		judged: map[place][]byte{}, ids: map[string]bool{}, traced: past.New(), erased: past.New(), searched: map[string]bool{},
	}
	if e.finder, err = e.newFinder(); err != nil {
		return e.Report, err
	}
	for _, step := range []func(context.Context, icebergio.Moment) error{
		e.findOversize,
		e.fromWaitingArchive,
		e.fence, // what has read the archive as it was cannot land
		e.searchSources,
		e.saveTraced,
		e.fromFacts,
		e.fromLetters,
		e.fromFactsAgain, // a replay may have moved a dead letter there meanwhile
		e.deleteOversize,
		e.fence, // no file that is left uncommitted can land
		e.purge,
		e.fromLandedArchive, // last, since it tells a second run which rows were theirs
		e.deleteOversize,
		e.listWaiting,
		e.listOthers,
	} {
		m, err := e.stream.Moment(ctx)
		if err == nil {
			err = step(ctx, m)
		}
		if err != nil {
			return e.Report, fmt.Errorf("the erasure is not complete; run it again: %w", err)
		}
	}
	return e.Report, nil
}

func hasTables(m icebergio.Moment) bool { return len(m.Tables()) == 3 }

func (e *erasure) unreachablef(format string, args ...any) {
	e.Unreachable = append(e.Unreachable, fmt.Sprintf(format, args...))
}

func (e *erasure) fence(ctx context.Context, m icebergio.Moment) (err error) {
	if !e.dryRun && hasTables(m) {
		_, err = e.stream.Fence(ctx)
	}
	return err
}

// listWaiting tells of what was not searched, since it has yet to land from a file or topic.
func (e *erasure) listWaiting(ctx context.Context, m icebergio.Moment) error {
	survey, err := e.job.NewSurvey(ctx, e.inputs)
	if err != nil {
		return err
	}
	defer survey.Close()
	lags, _, err := survey.Lag(ctx, m.State)
	for i := 0; i < len(lags)-1 && err == nil; i++ { // the last is the archive's
		if lag := lags[i]; lag.Amount > 0 {
			e.unreachablef("%d %s of %s have yet to land, and were not searched; run this again once they have", lag.Amount, lag.Unit, lag.Source)
		}
	}
	return err
}

func (e *erasure) listOthers(_ context.Context, m icebergio.Moment) error {
	c := e.stream.Contract
	if c.DeadLetterTopic != "" && e.DeadLetters > 0 {
		e.unreachablef("%s has a copy of each dead letter, until its retention ends", c.DeadLetterTopic)
	}
	for _, source := range slices.Concat(c.Sources, e.inputs.Names) {
		if text := source + " may keep messages, if it or its topic retains them"; strings.HasPrefix(source, "pubsub:") && !slices.Contains(e.Unreachable, text) {
			e.unreachablef("%s", text)
		}
	}
	if !hasTables(m) {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(m.Ledger.Properties())) {
		if name, isRelative := strings.CutPrefix(key, icebergio.RelativePrefix); isRelative {
			e.unreachablef("the tables of %s, from a rebuild, if they still exist; drop them, and delete their files", name)
		}
	}
	for _, a := range m.History.Actions {
		if e.subject.IsIn(strings.Join(a.Command, " ")) {
			e.unreachablef("the ledger's history, and the resolutions of its dead letters, have the repair or reason of the run %s", a.Run)
		}
	}
	e.unreachablef("backups, older versions in a versioned bucket, and whatever was made from %s", c.Tables.Facts)
	return nil
}
