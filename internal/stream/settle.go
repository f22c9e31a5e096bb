package stream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// marker is a table's record of the last entry that it took from one ledger. It
// is a table property, since those outlive the expiry of snapshots, under a key
// with the ledger's UUID, since streams may share a table.
type marker struct {
	Stream   string `json:"stream"`
	Ledger   string `json:"ledger"`
	Entry    int64  `json:"entry"`
	Snapshot int64  `json:"snapshot"`
	Sequence int64  `json:"sequence"`
	// Held is what the stream has in its tables as of the entry, so that one version of a table is enough to audit it.
	Held batch.Counts `json:"held"`
}

const markerPrefix = "sluice.marker."

// settle loads the tables and finishes the last entry.
func (s *Stream) settle(ctx context.Context) error {
	if err := s.reload(ctx); err != nil || s.spec.IsDryRun() {
		return err
	}
	if s.ledger.Table == nil || slices.ContainsFunc(s.targets, func(t *target) bool { return t.Load() == nil }) {
		return fault.Permanentf("a table of the stream %s was dropped during this run; run it again", s.Contract.Name)
	}
	return s.finish(ctx)
}

// reload loads the tables, and checks that they belong together.
func (s *Stream) reload(ctx context.Context) error {
	c := s.Contract
	ledgerTable, err := s.load(ctx, c.Ledger())
	if err != nil {
		return err
	}
	if ledgerTable == nil {
		s.ledger = ledger.New()
	} else if err := s.ledger.Read(ctx, ledgerTable); err != nil {
		return err
	}
	loaded, mismatches := make([]*lake.Table, len(s.targets)), make([]error, len(s.targets))
	for i, t := range s.targets {
		if loaded[i], err = s.load(ctx, t.name); err != nil {
			return err
		}
		mismatches[i] = s.checkTable(loaded[i], t.name, s.ledger.Last.Changes[t.role])
	}
	mismatch := cmp.Or(s.checkNames(), errors.Join(mismatches...))
	if mismatch == nil {
		for i, t := range s.targets {
			t.Store(loaded[i])
		}
		return nil
	}
	// The tables were loaded after the ledger, so they may only be ahead of it.
	now, err := s.load(ctx, c.Ledger())
	if err != nil {
		return err
	}
	if now != nil && (ledgerTable == nil || now.MetadataLocation() != ledgerTable.MetadataLocation()) {
		return errReload
	}
	return Mismatch{mismatch}
}

// Mismatch is the error for tables that do not belong together.
type Mismatch struct{ error }

func (m Mismatch) Unwrap() error { return m.error }

func (s *Stream) checkNames() error {
	if s.ledger.Table == nil {
		return nil
	}
	c, properties := s.Contract, s.ledger.Table.Properties()
	if facts, letters := properties[factsKey], properties[deadLettersKey]; facts != c.Tables.Facts || letters != c.Tables.DeadLetters {
		return c.Errorf(c.Tables.Line, "the stream %s already lands in %s and %s; name those tables, or give this contract a name of its own, which reads its sources from the start",
			c.Name, facts, letters)
	}
	return nil
}

const startOver = "or start over: drop what is left of the stream's three tables, and ingest again"

func (s *Stream) checkTable(t *lake.Table, name string, change ledger.Change) error {
	c, entries := s.Contract, s.ledger.Last.Number
	if entries > 0 && (t == nil || t.UUID() != change.UUID) {
		return fault.Permanentf("the table %s was dropped or made anew, but the ledger %s says that events landed in it; restore the table, %s",
			name, c.Ledger(), startOver)
	}
	if t == nil {
		return nil
	}
	own, err := s.markerIn(t)
	switch {
	case err != nil:
		return err
	case own.Entry > change.Latest:
		return fault.Permanentf("the ledger %s ends at entry %d, but %s has entry %d, so the ledger was rolled back; restore its latest snapshot, %s",
			c.Ledger(), entries, name, own.Entry, startOver)
	case own.Entry != change.Latest && (own.Entry != change.Previous || change.Latest != entries):
		return fault.Permanentf("the table %s has entry %d of the ledger %s and lacks entry %d, so it was restored from an older state; restore its latest, %s",
			name, own.Entry, c.Ledger(), change.Latest, startOver)
	case own.Entry > 0 && t.RolledBackPast(own.Snapshot, own.Sequence):
		return fault.Permanentf("the table %s was rolled back past events that the ledger %s has as landed; make its snapshot %d current again, %s",
			name, c.Ledger(), own.Snapshot, startOver)
	}
	return nil
}

// markerIn returns this ledger's marker in a table. One of an earlier ledger of the stream is an error.
func (s *Stream) markerIn(t *lake.Table) (own marker, err error) {
	c := s.Contract
	for key, text := range t.Properties() {
		ledgerUUID, isMarker := strings.CutPrefix(key, markerPrefix)
		if !isMarker {
			continue
		}
		var m marker
		switch err := json.Unmarshal([]byte(text), &m); {
		case err != nil:
			return own, fault.Permanentf("cannot read the property %s of %s: %w", key, t.Name, err)
		case s.ledger.Table != nil && ledgerUUID == s.ledger.Table.UUID():
			own = m
		case m.Ledger == c.Ledger():
			return own, fault.Permanentf("the ledger %s was dropped or made anew, and without it events would land in %s twice; restore the ledger, %s",
				c.Ledger(), t.Name, startOver)
		case m.Stream == c.Name:
			return own, c.Errorf(c.Tables.Line,
				"the stream %s already lands in %s, with the ledger %s; keep its dead letters in that ledger's namespace, or give this contract a name of its own",
				c.Name, t.Name, m.Ledger)
		}
	}
	return own, nil
}

// finish applies the last entry to each table that lacks it, side by side.
func (s *Stream) finish(ctx context.Context) error {
	last, errs := &s.ledger.Last, make([]error, len(s.targets))
	var applying sync.WaitGroup
	for i, t := range s.targets {
		applying.Go(func() { errs[i] = s.apply(ctx, t.Load(), last.Changes[t.role]) })
	}
	applying.Wait()
	err := cmp.Or(errs...)
	if err == nil {
		s.settled = last.Number
	}
	return err
}

// apply returns errReload if it committed, so that its caller looks at the tables again.
func (s *Stream) apply(ctx context.Context, t *lake.Table, change ledger.Change) error {
	own, err := s.markerIn(t)
	if err != nil || own.Entry == change.Latest {
		return err
	}
	if ids := s.ledger.Last.IDs; ids[len(ids)-1] != s.lastDraft { // else this process has just checked the files
		if err := checkFiles(t, change.Files()); errors.Is(err, fs.ErrNotExist) {
			return s.orReload(ctx, t, fault.Permanentf("cannot finish entry %d of %s: %w; restore the file, %s",
				change.Latest, s.Contract.Ledger(), err, startOver))
		} else if err != nil {
			return err
		}
	}
	properties, err := s.openingBalance(ctx, t)
	if err != nil {
		return err
	}
	commit := lake.Change{
		Add:     slices.Clone(change.Add),
		Summary: iceberg.Properties{"sluice.stream": s.Contract.Name, "sluice.entry": strconv.FormatInt(change.Latest, 10)},
		Properties: func(snapshot *table.Snapshot) iceberg.Properties {
			text, _ := json.Marshal(marker{
				s.Contract.Name, s.Contract.Ledger(), change.Latest, snapshot.SnapshotID, snapshot.SequenceNumber, s.ledger.Held(),
			})
			properties[markerPrefix+s.ledger.Table.UUID()] = string(text)
			return properties
		},
	}
	if err = s.DeadLettersAt(t).AddSwaps(ctx, change.Swaps, &commit); err == nil {
		err = t.Commit(ctx, commit)
	}
	if err != nil {
		return s.orReload(ctx, t, err)
	}
	return errReload
}

// checkFiles makes sure that files are there and whole, which no commit does.
func checkFiles(t *lake.Table, files []lake.DataFile) error {
	var checks errgroup.Group
	checks.SetLimit(8)
	for _, f := range files {
		checks.Go(func() error {
			size, err := lake.Size(t.Storage(), f.Path)
			if err == nil && size != f.Size {
				err = fmt.Errorf("%s has %d bytes of %d: %w", f.Path, size, f.Size, fs.ErrNotExist)
			}
			return err
		})
	}
	return checks.Wait()
}
