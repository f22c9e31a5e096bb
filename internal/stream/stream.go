// Package stream opens a stream's tables, and commits to them exactly once.
//
// Workers write data files and send receipts. One step then commits:
//
//  1. It finishes the ledger's last entry, if that is not yet in all its tables.
//  2. It drops each unit that overlaps the ledger, or whose files are missing.
//  3. It appends an entry, on the condition that the ledger has not moved.
//     This is the decision. If it loses, it goes back to step 1.
//  4. It applies the entry to each table that gets rows. A table records the entry's
//     number in the same commit, so any process can finish another's work, and only once.
//
// It assumes only that the catalog can compare and swap one table's snapshot.
package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/resources"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/mask"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/stream/deadletter"
	"github.com/sluice/sluice/internal/stream/growth"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/schemas"
)

// Stream is a process's view of one stream's tables. It is safe for concurrent use.
type Stream struct {
	spec     Spec
	Contract *contract.Contract
	// Changes has what Open did to the tables, or would do, and Warnings what the user may not have meant by that.
	Changes  []batch.TableChange
	Warnings []string

	lake    *lake.Lake
	mask    *mask.Mask
	catalog *growth.Catalog
	// seen has the version of each table that this process last checked against the ledger, by name.
	seen sync.Map
	// forWriters has newer versions, by name, which were not checked against the ledger and are not committed to.
	forWriters sync.Map
	// indexes has a *dedupe.Index for each fact table with `dedupe`.
	indexes sync.Map
	// marked has the Watermark that each table was last given by a commit of its own.
	marked sync.Map
	drift  driftLog
	states states
	queue  commitQueue

	// mu makes this process's commits take turns, and guards what follows.
	mu     sync.Mutex
	ledger *ledger.Ledger
	// loaded names the tables of the last reload.
	loaded []string
	// lastDraft is the id of the entry that this process last tried to append.
	lastDraft string
	// hasKept is set once the contract is known to be among the kept versions.
	hasKept bool
	// settled is the latest entry that is known to be in all its tables.
	settled int64
	// published is the latest entry whose dead letters this process has sent to the topic.
	published int64
	// peers has the other streams that dedupe in a fact table, by the UUIDs of their ledgers.
	peers map[string]*Stream
	// watermark is the latest that this process knows to hold.
	watermark Watermark
	// otherLedgers has those that Pending has read, by their UUIDs, since it is asked for each of hundreds of tables.
	otherLedgers map[string]*ledger.Ledger
}

// lastSeen returns nil for a table that does not exist, as in a dry run it need not, or that was never loaded.
func (s *Stream) lastSeen(name string) *lake.Table {
	seen, _ := s.seen.Load(name)
	t, _ := seen.(*lake.Table)
	return t
}

func (s *Stream) letters() *lake.Table { return s.lastSeen(s.Contract.Tables.DeadLetters) }

// factTables lists those that this process has seen, by name.
func (s *Stream) factTables() (all []*lake.Table) {
	for name, seen := range s.seen.Range {
		if t := seen.(*lake.Table); t != nil && name != s.Contract.Tables.DeadLetters {
			all = append(all, t)
		}
	}
	slices.SortFunc(all, func(a, b *lake.Table) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// Attach returns the Stream that a run's DoFns share with whoever opened it in this process. It does not touch the tables.
func Attach(ctx context.Context, spec Spec) (*Stream, error) {
	return resources.Shared(spec.Run, "stream", func() (*Stream, error) {
		return newStream(ctx, spec)
	}, func(s *Stream) error {
		s.saveDrift(ctx)
		s.ForgetKeys()
		s.states.mu.Lock()
		defer s.states.mu.Unlock()
		return errors.Join(s.states.index.Close(), s.lake.Close())
	})
}

func newStream(ctx context.Context, spec Spec) (*Stream, error) {
	c, err := contract.FromBundle(spec.Contract)
	if err != nil {
		return nil, err
	}
	s := &Stream{spec: spec, Contract: c, mask: mask.For(c), lake: lake.None(), ledger: ledger.New(), peers: map[string]*Stream{}}
	s.drift.known, s.otherLedgers = map[string]bool{}, map[string]*ledger.Ledger{}
	s.states.applied, s.queue.turn = map[string]int64{}, make(chan struct{}, 1)
	if spec.Mode != Offline {
		s.lake, err = lake.Open(ctx, spec.Lake)
	}
	s.catalog = &growth.Catalog{Lake: s.lake, Ledger: c.Ledger(), IsDryRun: spec.IsDryRun()}
	if spec.RebuildOf != "" {
		s.catalog.Original = s.originalOf
	}
	return s, err
}

// Spec returns the run's, with what Open has learned from the tables.
func (s *Stream) Spec() Spec { return s.spec }

// Mask returns what hides private values from the run's user. It is nil if there are none, or they are to be shown.
func (s *Stream) Mask() *mask.Mask {
	if s.spec.Reveal {
		return nil
	}
	return s.mask
}

// Catalog returns the way by which the run's parsers know the fact tables, and add to them.
func (s *Stream) Catalog() parser.Catalog { return s.catalog }

// HasTable reports whether the catalog is known to have a table, of whatever owner.
func (s *Stream) HasTable(ctx context.Context, name string) bool {
	t, _ := s.lake.Find(ctx, name)
	return t != nil
}

// Rehearsal returns a catalog of its own that changes the tables only in memory.
func (s *Stream) Rehearsal() parser.Catalog {
	return &growth.Catalog{Lake: s.lake, Ledger: s.Contract.Ledger(), IsDryRun: true}
}

// Open makes the stream's tables, or brings them in line with the contract, and
// finishes what an earlier run left undone. A dry run only checks.
func Open(ctx context.Context, spec Spec) (s *Stream, err error) {
	err = fault.Retry(ctx, spec.RetryFor, func() (err error) {
		s, err = Attach(ctx, spec)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := s.locked(ctx, func() error { return s.prepare(ctx) }); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if !s.spec.IsDryRun() {
		s.logIgnored(ctx)
		for _, t := range s.LastSnapshot().Tables() {
			t.RenewHint(ctx)
		}
	}
	if t := s.ledger.Table; spec.Lake.Warehouse == "" && t != nil { // the catalog alone knows where things go
		s.spec.Lake.Warehouse, s.spec.Lake.Through = t.Properties().Get(warehouseKey, t.Location()), t.Properties().Get(throughKey, t.Name)
	}
	if warehouse := s.spec.Lake.Warehouse; lake.IsSelfCleaning(warehouse) && !s.spec.IsDryRun() {
		return nil, errors.Join(fault.Usagef("the catalog deletes what is in no table from %s, where the archive and oversize records would go; "+
			"give a location in another bucket as --warehouse, and copy any folders there whose names begin with _", warehouse), s.Close())
	}
	return s, nil
}

// Locations returns the folders of the tables.
func (s *Stream) Locations() (locations []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range append(s.factTables(), s.letters(), s.ledger.Table) {
		if t != nil {
			locations = append(locations, t.Location())
		}
	}
	return locations
}

// Close ends the run, and closes all its resources in this process.
func (s *Stream) Close() error { return resources.Close(s.spec.Run) }

// errReload says that a table has a newer version than the one in hand, be it a
// rival's or our own. It calls for another look at once.
var errReload = errors.New("the table has changed")

// locked runs try until it succeeds, with no other commit of this process under way.
func (s *Stream) locked(ctx context.Context, try func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fault.Retry(ctx, s.spec.RetryFor, func() error {
		for {
			if err := try(); !errors.Is(err, errReload) || ctx.Err() != nil {
				return err
			}
		}
	})
}

// View calls look with the ledger's latest state, which the tables agree with.
// The state is good until the stream's next commit or View. An outage is retried, also one that look meets.
func (s *Stream) View(ctx context.Context, look func(*ledger.State) error) error {
	return s.locked(ctx, func() error {
		if err := s.settle(ctx, nil); err != nil {
			return err
		}
		return look(s.ledger.State)
	})
}

// Refresh takes in what other processes have committed. It does not wait an outage out.
func (s *Stream) Refresh(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.reload(ctx, nil); !errors.Is(err, errReload) {
		return err
	}
	return nil
}

// Peek calls look with the ledger's state as this process last saw it.
func (s *Stream) Peek(look func(*ledger.State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	look(s.ledger.State)
}

// Entry returns the number of the latest entry that this process has seen.
func (s *Stream) Entry() (number int64) {
	s.Peek(func(state *ledger.State) { number = state.Last.Number })
	return number
}

// Progress returns a number that grows with each entry, and with each commit of anyone to a fact table that it has loaded.
func (s *Stream) Progress() int64 {
	headway := s.Entry()
	for _, facts := range s.factTables() {
		headway += facts.Sequence()
	}
	return headway
}

// table returns the version of a table that this process last saw, if that is recent: a worker may never commit.
func (s *Stream) table(ctx context.Context, name string) (*lake.Table, error) {
	if t := s.lastSeen(name); t != nil && t.Age() < lake.Freshness {
		return t, nil
	}
	if t, ok := s.forWriters.Load(name); ok && t.(*lake.Table).Age() < lake.Freshness {
		return t.(*lake.Table), nil
	}
	return s.loadForWriters(ctx, name)
}

func (s *Stream) loadForWriters(ctx context.Context, name string) (*lake.Table, error) {
	t, err := s.lake.Find(ctx, name)
	if t == nil {
		return nil, cmp.Or(err, growth.Dropped(name))
	}
	s.forWriters.Store(name, t)
	return t, nil
}

// FactTable returns a recent version of the table of some rows, and their layout.
func (s *Stream) FactTable(ctx context.Context, rows *batch.Rows) (*lake.Table, tables.Layout, error) {
	layout := s.LayoutOf(rows)
	t, err := s.table(ctx, rows.Table)
	if err != nil || rows.Added == nil || t.Takes(layout) {
		return t, layout, err
	}
	if t, err = s.loadForWriters(ctx, rows.Table); err == nil && !t.Takes(layout) {
		s.catalog.Forget(rows.Table)
		err = fmt.Errorf("the table %s has lost a column that was added to it, so its rows are parsed again", t.Name)
	}
	return t, layout, err
}

// LayoutOf returns the layout of some facts of the stream's contract.
func (s *Stream) LayoutOf(rows *batch.Rows) tables.Layout {
	return schemas.Facts(s.Contract.ForTable(rows.Table).With(rows.Added))
}

// DeadLettersOf returns a recent version of a run's dead-letter table, for a worker.
func DeadLettersOf(ctx context.Context, spec Spec) (deadletter.Table, error) {
	s, err := Attach(ctx, spec)
	if err != nil {
		return deadletter.Table{}, err
	}
	t, err := s.table(ctx, s.Contract.Tables.DeadLetters)
	return s.DeadLettersAt(t), err
}

// orReload turns err into errReload if t has a newer version than the one that err came from.
func (s *Stream) orReload(ctx context.Context, t *lake.Table, err error) error {
	if err == nil {
		return nil
	}
	if now, _ := s.lake.Find(ctx, t.Name); now != nil && now.MetadataLocation() != t.MetadataLocation() {
		return fmt.Errorf("%w: %w", errReload, err)
	}
	return err
}

// DeadLetters returns the dead-letter table as this process last saw it.
func (s *Stream) DeadLetters() deadletter.Table { return s.DeadLettersAt(s.letters()) }

// DeadLettersAt returns the stream's rows of one version of its dead-letter table.
func (s *Stream) DeadLettersAt(t *lake.Table) deadletter.Table {
	return deadletter.Table{Table: t, Contract: s.Contract, Config: s.spec.Lake}
}
