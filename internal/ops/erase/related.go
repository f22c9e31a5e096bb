package erase

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// add makes the erasure of a run's ledger.
func (r *request) add(run *driver.Run, in sources.Inputs, subject *Subject) (err error) {
	c := run.Stream.Contract
	e := &erasure{
		request: r, driver: run, stream: run.Stream, inputs: in, subject: subject, earlier: map[string]*finder{}, ids: map[string]bool{},
		traced: outcomes.New(), erased: outcomes.New(), hashes: map[uint64]int{}, everHashes: map[uint64]int{}, searched: map[string]bool{},
		known: outcomes.New(), letterIDs: map[string]bool{}, searchedState: ledger.NewState(),
	}
	e.tables = map[string]bool{}
	for _, t := range run.Stream.LastSnapshot().Facts {
		e.tables[t.Name] = true
	}
	r.erasures = append(r.erasures, e)
	first := func(is func(*erasure) bool) *erasure { return r.erasures[slices.IndexFunc(r.erasures, is)] }
	ofTables := first(func(other *erasure) bool {
		return other == e || slices.ContainsFunc(slices.Collect(maps.Keys(e.tables)), func(name string) bool { return other.tables[name] })
	})
	ofArchive := first(func(other *erasure) bool { return other.stream.Contract.QualifiedName() == c.QualifiedName() })
	ofArchive.kin = append(ofArchive.kin, e)
	e.events = cmp.Or(ofArchive.events, &events{places: map[place][]int{}, judged: map[place]opening{}})
	switch ofTables {
	case r.erasures[0]:
		e.rows = &r.Rows
	case e:
		e.rows = &Rows{}
		r.OtherTables[cmp.Or(c.Tables.Facts, c.Ledger())] = e.rows
	default:
		e.rows = ofTables.rows
	}
	e.finder, err = e.newFinder(c)
	return err
}

// addRelated adds each ledger that shares a fact table or an archive with one that has been added.
func (r *request) addRelated(ctx context.Context) error {
	seen := map[string]bool{r.erasures[0].stream.Contract.Ledger(): true}
	for i := 0; i < len(r.erasures); i++ {
		e := r.erasures[i]
		m, err := e.stream.Snapshot(ctx)
		if err != nil {
			return err
		}
		for _, related := range e.stream.RelatedTo(m) {
			if seen[related.Ledger] {
				continue
			}
			seen[related.Ledger] = true
			if err := e.open(ctx, related); err != nil && fault.ClassOf(err) == fault.Outage {
				return err
			} else if err != nil {
				r.unreachablef("the tables of %s, if they or their files still exist (%v); drop them, and delete their files",
					related.Ledger, err)
			}
		}
	}
	return nil
}

func (e *erasure) open(ctx context.Context, related stream.Related) error {
	stream, isOwn, err := e.stream.OpenRelated(ctx, related)
	if err != nil {
		return err
	}
	m, err := stream.Snapshot(ctx)
	if err == nil && m.IsStuck() {
		err = fault.Permanentf("sluice does not write their format")
	}
	if err != nil {
		return errors.Join(err, stream.Close())
	}
	c, in := stream.Contract, e.inputs
	isSameStream := c.Name == e.stream.Contract.Name
	if !isSameStream {
		in.Names = slices.Compact(slices.Sorted(slices.Values(slices.Concat(in.Names, c.Sources))))
	}
	if !isSameStream && !isOwn {
		e.unreachablef("what only the contract of the stream %s can find, since its ledger has kept none; erase with that contract too",
			c.Name)
	}
	return e.add(&driver.Run{Stream: stream, Runner: e.driver.Runner, Stop: e.driver.Stop},
		in, e.subject.in(c, stream.LastSnapshot(), isSameStream))
}

func (r *request) closeRelated() (err error) {
	for _, e := range r.erasures[1:] {
		err = errors.Join(err, e.stream.Close())
	}
	return err
}

// sharersOf returns the erasures of a fact table if this is the first of them, which does the work, and else nil.
func (e *erasure) sharersOf(t *lake.Table) []*erasure {
	sharers := slices.DeleteFunc(slices.Clone(e.erasures), func(other *erasure) bool { return other != e && !other.tables[t.Name] })
	if sharers[0] != e {
		return nil
	}
	return sharers
}
