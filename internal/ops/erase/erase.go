// Package erase removes one person's events from every copy that sluice keeps.
//
// It remembers where their events were in the sources, and nothing of who they
// are. Counts stay as they were, so the audit balances. Each step can be
// repeated, and they come in an order in which a second run finds what a killed one left.
package erase

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// place is a record's in its source.
type place struct {
	key    string
	offset int64
}

// note adds some of the record's events to a past, as erased.
func (at place) note(p *outcomes.Set, indexes []int) {
	for _, index := range indexes {
		if index == failure.NoIndex {
			p.Add(at.key, at.offset, batch.Past{Skip: outcomes.Erased})
		} else {
			p.Add(at.key, at.offset, batch.ErasedEvent(index))
		}
	}
}

// request is what the erasures of all related ledgers share.
type request struct {
	*Report
	dryRun bool
	// erasures has the named stream's first.
	erasures []*erasure
	// oversize has the names of the subject's files, and deleted the URIs of the files that are counted.
	oversize, deleted map[string]bool
	// failedStates is why some current states could not be updated.
	failedStates error
}

// events is what is known of a stream's records. A rebuild shares it with its original, as it does the archive and the past.
type events struct {
	// places has the subject's records among those that have landed, with the indexes of their events.
	places map[place][]int
	// judged has the wrappers of which only places can tell.
	judged map[place]opening
}

// erasure is the work on one ledger's tables.
type erasure struct {
	*request
	*events
	driver  *driver.Run
	stream  *stream.Stream
	inputs  sources.Inputs
	subject *Subject
	rows    *Rows
	// tables has the names of its fact tables.
	tables map[string]bool
	// kin are the erasures of the archive. Only the first of them has them.
	kin []*erasure

	finder *finder
	// earlier has a finder for each kept version of the contract.
	earlier map[string]*finder
	// ids has the _id of each fact that matches, and traced the events that were found by way of such facts.
	ids            map[string]bool
	traced, erased *outcomes.Set
	// known is the stream's past before this erasure, and letterIDs has the dead letters that it removes.
	known     *outcomes.Set
	letterIDs map[string]bool
	// hashes counts their facts that do not match themselves, by identity. That is nil if it could match another person's.
	identity *outcomes.Identity
	hashes   map[uint64]int
	// everHashes also has those that are gone from the table. Older files may still have them.
	everHashes map[uint64]int
	// searchedState has the records that were all searched.
	searchedState *ledger.State
	// searched has the data files that hold nothing of them.
	searched map[string]bool
}

var steps = []func(*erasure, context.Context, stream.Snapshot) error{
	(*erasure).findOversize,
	(*erasure).fromWaitingArchive,
	(*erasure).fence, // what has read the archive as it was cannot land
	(*erasure).searchSources,
	(*erasure).saveTraced,
	(*erasure).fromFacts,
	(*erasure).fromLetters,
	(*erasure).fromFactsAgain, // a replay may have moved a dead letter there meanwhile
	(*erasure).deleteOversize,
	(*erasure).fence, // no file that is left uncommitted can land
	(*erasure).purge,
	(*erasure).fromCurrent,
	(*erasure).fromLandedArchive, // last, since it tells a second run which rows were theirs
	(*erasure).deleteOversize,
	(*erasure).forgetUnreadKeys,
	(*erasure).listWaiting,
	(*erasure).listOthers,
}

// Run erases a subject. The inputs say where topics are. The report holds even with an error.
func Run(ctx context.Context, run *driver.Run, in sources.Inputs, subject *Subject, dryRun bool) (*Report, error) {
	r := &request{Report: newReport(), dryRun: dryRun, oversize: map[string]bool{}, deleted: map[string]bool{}}
	if old := run.Stream.PendingRename(); old != "" {
		return r.Report, fault.Usagef("the column %s has yet to be renamed, so a dry run would miss its rows; run an ingest first", old)
	}
	err := r.add(run, in, subject)
	if err == nil {
		err = r.addRelated(ctx)
	}
	for i := 0; i < len(r.erasures) && err == nil; i++ {
		if err := r.erasures[i].checkSharedLetters(ctx); err != nil {
			return r.Report, errors.Join(err, r.closeRelated())
		}
	}
	if err == nil {
		err = r.run(ctx)
	}
	if err = errors.Join(err, r.failedStates, r.closeRelated()); err != nil {
		return r.Report, fmt.Errorf("the erasure is not complete; run it again: %w", err)
	}
	return r.Report, nil
}

// run takes each step for all ledgers before the next, since one's step may remove what leads another to its rows.
func (r *request) run(ctx context.Context) error {
	for _, step := range steps {
		for _, e := range r.erasures {
			m, err := e.stream.Snapshot(ctx)
			if err != nil {
				return err
			}
			if err := step(e, ctx, m); err != nil {
				return err
			}
		}
	}
	return nil
}

// forgetUnreadKeys deletes them all, since a sender may have made a key of the subject.
func (e *erasure) forgetUnreadKeys(_ context.Context, m stream.Snapshot) error {
	if e.dryRun || !m.HasTables() {
		return nil
	}
	return e.stream.ForgetUnreadKeys()
}

func (e *erasure) fence(ctx context.Context, m stream.Snapshot) (err error) {
	if !e.dryRun && m.HasTables() {
		_, err = e.stream.Fence(ctx)
	}
	return err
}
