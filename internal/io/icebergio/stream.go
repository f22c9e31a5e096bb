// Package icebergio writes facts and dead letters to Iceberg, exactly once, and
// reads dead letters back for a replay.
//
// Workers write data files and send receipts. One step then commits:
//
//  1. It finishes the ledger's last entry, if that is not yet in both tables.
//  2. It drops each unit that overlaps the ledger, or whose files are missing.
//  3. It appends an entry, on the condition that the ledger has not moved.
//     This is the decision. If it loses, it goes back to step 1.
//  4. It applies the entry to each table. A table records the entry's number in
//     the same commit, so any process can finish another's work, and only once.
//
// It assumes only that the catalog can compare and swap one table's snapshot.
package icebergio

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/dedupe"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/schemas/contract"
)

// Sink says where and how one run writes. It travels with the job.
type Sink struct {
	Lake lake.Config
	// Contract is a contract's Bundle.
	Contract string
	// Properties is the path of a file of Kafka's settings, or empty.
	Properties string
	// Run names this run, and is unique.
	Run string
	// DryRun reports as usual and writes nothing.
	DryRun bool
	// NeverCreate makes a dry run of one that finds no dead-letter table.
	NeverCreate bool
	// NoTables makes a dry run that does not even look at the tables, as if there were none.
	NoTables bool
	// AsItIs opens tables that need not fit the contract's columns, and does not alter them.
	AsItIs bool
	// Writer is set for an ingest, which stands down once one that started later commits with another contract.
	Writer ledger.Writer
	// RebuildOf names the ledger that this run rebuilds. Its dead letters are no news, so they go to no topic.
	RebuildOf string
	// Command is what the history of the stream says of a run that changes dead letters.
	Command []string
	// MaxFailureRate, if set, is the largest share of dead letters that a commit may have.
	MaxFailureRate *float64
	// Partition is that of the fact table, if the contract leaves it as it is.
	Partition []contract.Partition
	// Show is how many facts each unit puts into its report.
	Show int
	// Patience is how long to retry an outage, or fault.Forever.
	Patience time.Duration
}

// RunTime is the layout of the time with which a run's name begins.
const RunTime = "20060102T150405Z"

// NewRun returns a name for a Sink's Run.
func NewRun() string {
	return time.Now().UTC().Format(RunTime) + "-" + strings.ToLower(rand.Text()[:8])
}

// Stream is a process's view of one stream's three tables. It is safe for concurrent use.
type Stream struct {
	Sink     Sink
	Contract *contract.Contract
	// Changes has what Open did to the tables, or would do, and Warnings what the user may not have meant by that.
	Changes  []TableChange
	Warnings []string

	lake *lake.Lake
	// The tables are nil if they do not exist, as in a dry run they need not.
	facts, letters atomic.Pointer[lake.Table]
	// forWriters has newer versions, by name, which were not checked against the ledger and are not committed to.
	forWriters sync.Map
	// index serves `dedupe`.
	index     *dedupe.Index
	indexOnce sync.Once

	// mu makes this process's commits take turns, and guards what follows.
	mu     sync.Mutex
	ledger *ledger.Ledger
	// lastDraft is the id of the entry that this process last tried to append.
	lastDraft string
	// hasKept is set once the contract is known to be among the kept versions.
	hasKept bool
	// settled is the latest entry that is known to be in both tables.
	settled int64
	// published is the latest entry whose dead letters this process has sent to the topic.
	published int64
	// peers has the other streams that dedupe in the fact table, by the UUIDs of their ledgers.
	peers map[string]*Stream
}

// attached lets the DoFns of a run share one Stream with whoever opened it in this process.
var attached = struct {
	sync.Mutex
	byRun map[string]*Stream
}{byRun: map[string]*Stream{}}

// attach returns the run's Stream. It does not touch the tables.
func attach(ctx context.Context, sink Sink) (*Stream, error) {
	attached.Lock()
	known := attached.byRun[sink.Run]
	attached.Unlock() // a catalog that hangs must hold up no other run
	if known != nil {
		return known, nil
	}
	c, err := contract.FromBundle(sink.Contract)
	if err != nil {
		return nil, err
	}
	s := &Stream{Sink: sink, Contract: c, lake: lake.None(), ledger: ledger.New(), peers: map[string]*Stream{}}
	if !sink.NoTables {
		if s.lake, err = lake.Open(ctx, sink.Lake); err != nil {
			return nil, err
		}
	}
	attached.Lock()
	defer attached.Unlock()
	if first := attached.byRun[sink.Run]; first != nil {
		return first, s.lake.Close()
	}
	attached.byRun[sink.Run] = s
	return s, nil
}

// Open makes the stream's tables, or brings them in line with the contract, and
// finishes what an earlier run left undone. A dry run only checks.
func Open(ctx context.Context, sink Sink) (s *Stream, err error) {
	err = fault.Retry(ctx, sink.Patience, func() (err error) {
		s, err = attach(ctx, sink)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := s.locked(ctx, func() error { return s.prepare(ctx) }); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if !s.Sink.DryRun {
		s.logIgnored(ctx)
	}
	if t := s.facts.Load(); t != nil && s.Contract.Partition == nil {
		s.Sink.Partition = t.Partitions()
	}
	if t := s.ledger.Table; sink.Lake.Warehouse == "" && t != nil { // the catalog alone knows where things go
		s.Sink.Lake.Warehouse, s.Sink.Lake.Through = t.Properties().Get(warehouseKey, t.Location()), t.Properties().Get(throughKey, t.Name)
	}
	if warehouse := s.Sink.Lake.Warehouse; lake.IsSelfCleaning(warehouse) && !s.Sink.DryRun {
		return nil, errors.Join(fault.Usagef("the catalog deletes what is in no table from %s, where the archive and oversize records would go; "+
			"give a location in another bucket as --warehouse, and copy any folders there whose names begin with _", warehouse), s.Close())
	}
	return s, nil
}

// Locations returns those of the tables.
func (s *Stream) Locations() (locations []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range []*lake.Table{s.facts.Load(), s.letters.Load(), s.ledger.Table} {
		if t != nil {
			locations = append(locations, t.Location())
		}
	}
	return locations
}

// Close ends the run's use of the catalog.
func (s *Stream) Close() error {
	attached.Lock()
	defer attached.Unlock()
	delete(attached.byRun, s.Sink.Run)
	return s.lake.Close()
}

// errMoved says that a table has a newer version than the one in hand, be it a
// rival's or our own. It calls for another look at once.
var errMoved = errors.New("the table has changed")

// locked runs try until it succeeds, with no other commit of this process under way.
func (s *Stream) locked(ctx context.Context, try func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fault.Retry(ctx, s.Sink.Patience, func() error {
		for {
			if err := try(); !errors.Is(err, errMoved) || ctx.Err() != nil {
				return err
			}
		}
	})
}

// View calls look with the ledger's latest state, which the tables agree with.
// The state is good until the stream's next commit or View. An outage is retried, also one that look meets.
func (s *Stream) View(ctx context.Context, look func(*ledger.State) error) error {
	return s.locked(ctx, func() error {
		if err := s.settle(ctx); err != nil {
			return err
		}
		return look(s.ledger.State)
	})
}

// Refresh takes in what other processes have committed. It does not wait an outage out.
func (s *Stream) Refresh(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.reload(ctx); !errors.Is(err, errMoved) {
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

// Headway returns a number that grows with each entry, and with each commit of anyone to the fact table.
func (s *Stream) Headway() int64 {
	headway := s.Entry()
	if facts := s.facts.Load(); facts != nil {
		headway += facts.Sequence()
	}
	return headway
}

// load returns nil for a table that does not exist.
func (s *Stream) load(ctx context.Context, name string) (*lake.Table, error) {
	t, err := s.lake.Load(ctx, name)
	if errors.Is(err, lake.ErrNoTable) {
		return nil, nil //nolint:nilnil // absence is an answer here
	}
	return t, err
}

// table returns the version of a table that this process last saw, if that is recent: a worker may never commit.
func (s *Stream) table(ctx context.Context, seen *atomic.Pointer[lake.Table], name string) (*lake.Table, error) {
	if t := seen.Load(); t != nil && t.Age() < lake.Freshness {
		return t, nil
	}
	if t, ok := s.forWriters.Load(name); ok && t.(*lake.Table).Age() < lake.Freshness {
		return t.(*lake.Table), nil
	}
	t, err := s.lake.Load(ctx, name)
	if err == nil {
		s.forWriters.Store(name, t)
	}
	return t, err
}

// DeadLetterTable returns the dead-letter table as this process last saw it.
func (s *Stream) DeadLetterTable(ctx context.Context) (*lake.Table, error) {
	return s.table(ctx, &s.letters, s.Contract.Tables.DeadLetters)
}

// orMoved turns err into errMoved if t has a newer version than the one that err came from.
func (s *Stream) orMoved(ctx context.Context, t *lake.Table, err error) error {
	if err == nil {
		return nil
	}
	if now, _ := s.load(ctx, t.Name); now != nil && now.MetadataLocation() != t.MetadataLocation() {
		return fmt.Errorf("%w: %w", errMoved, err)
	}
	return err
}

// SideFolder returns the URI of a folder for the stream's files that are in no table.
// It is outside the tables' folders if there is a warehouse, and has a name that Spark's orphan cleanup passes over.
func SideFolder(warehouse string, c *contract.Contract, kind string) string {
	return warehouse + "/_" + kind + "/" + c.QualifiedName()
}

// OversizeFolder is that of the files in payload_ref. A rebuilt stream shares other side folders with its original, but not this.
func OversizeFolder(warehouse string, c *contract.Contract) string {
	return warehouse + "/_oversize/" + strings.TrimSuffix(c.Ledger(), "_ledger")
}
