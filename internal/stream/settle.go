package stream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/growth"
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
	// In a fact table, it counts the facts of that table alone.
	Held batch.Counts `json:"held"`
}

const markerPrefix = "sluice.marker."

// settle loads the ledger, the tables of its last entry and some more, and finishes that entry.
func (s *Stream) settle(ctx context.Context, more func() []string) error {
	if err := s.reload(ctx, more); err != nil || s.spec.IsDryRun() {
		return err
	}
	if s.ledger.Table == nil || s.letters() == nil {
		return fault.Permanentf("a table of the stream %s was dropped during this run; run it again", s.Contract.Name)
	}
	return s.finish(ctx)
}

func (s *Stream) roleOf(table string) ledger.Role { return ledger.RoleOf(s.ledger.Table, table) }

// changeOf returns what the ledger's last entry has of a table.
func (s *Stream) changeOf(table string) ledger.Change {
	return s.ledger.Last.Changes[s.roleOf(table)]
}

// allTables names each table that is or may be the stream's, but for the ledger.
func (s *Stream) allTables() []string {
	names := slices.AppendSeq(s.Contract.ListedTables(), maps.Keys(growth.ClaimsIn(s.ledger.Table)))
	for role := range s.ledger.Last.Changes {
		names = append(names, role.TableIn(s.ledger.Table))
	}
	return names
}

// tablesToLoad leaves out the tables of routes that are known to have the last entry, so that a commit costs what its own tables do.
func (s *Stream) tablesToLoad(more func() []string) []string {
	c, last := s.Contract, &s.ledger.Last
	names := []string{c.Tables.DeadLetters}
	if c.Routing == nil {
		names = append(names, c.Tables.Facts)
	}
	for role, change := range last.Changes {
		if name := role.TableIn(s.ledger.Table); change.Latest == last.Number &&
			markerOf(s.ledger.Table, s.lastSeen(name)).Entry != last.Number {
			names = append(names, name)
		}
	}
	if more != nil {
		names = append(names, more()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s *Stream) readLedger(ctx context.Context) error {
	t, err := s.lake.Find(ctx, s.Contract.Ledger())
	switch {
	case err != nil:
		return err
	case t == nil:
		s.ledger = ledger.New()
		return nil
	}
	return s.ledger.Read(ctx, t)
}

// reload loads the ledger and then some tables, and checks that they belong together. More, which may be nil, names further ones.
func (s *Stream) reload(ctx context.Context, more func() []string) error {
	if err := s.readLedger(ctx); err != nil {
		return err
	}
	names, ledgerTable := s.tablesToLoad(more), s.ledger.Table
	loaded, mismatches := make([]*lake.Table, len(names)), make([]error, len(names))
	errs := growth.SideBySide(len(names), func(i int) (err error) {
		if loaded[i], err = s.lake.Find(ctx, names[i]); err == nil {
			mismatches[i] = s.checkTable(loaded[i], names[i], s.changeOf(names[i]))
		}
		return err
	})
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	mismatch := cmp.Or(s.checkNames(), errors.Join(mismatches...))
	if mismatch == nil {
		for i, t := range loaded {
			s.seen.Store(names[i], s.ifOwn(t))
		}
		s.loaded = names
		return nil
	}
	// The tables were loaded after the ledger, so they may only be ahead of it.
	now, err := s.lake.Find(ctx, s.Contract.Ledger())
	if err != nil {
		return err
	}
	if now != nil && (ledgerTable == nil || now.MetadataLocation() != ledgerTable.MetadataLocation()) {
		return errReload
	}
	return Mismatch{mismatch}
}

// ifOwn returns nil for a table that the stream has claimed and another owner has made.
func (s *Stream) ifOwn(t *lake.Table) *lake.Table {
	if t == nil || s.changeOf(t.Name).UUID != "" || slices.Contains(s.Contract.NamedTables(), t.Name) ||
		s.ledger.Table != nil && growth.IsMadeFor(t, s.ledger.Table.UUID()) {
		return t
	}
	return nil
}

// finish applies the last entry to each table that lacks it, side by side.
func (s *Stream) finish(ctx context.Context) error {
	errs := growth.SideBySide(len(s.loaded), func(i int) error {
		if t := s.lastSeen(s.loaded[i]); t != nil {
			return s.apply(ctx, t, s.changeOf(t.Name))
		}
		return nil
	})
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil && !errors.Is(err, errReload) }); i >= 0 {
		return errs[i]
	}
	err := cmp.Or(errs...)
	if err == nil {
		s.settled = s.ledger.Last.Number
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
	held := s.ledger.Held()
	if role := s.roleOf(t.Name); role != ledger.DeadLetters {
		held.Facts = s.ledger.FactsIn(role)
		s.noteSecrets(t, properties)
		maps.Copy(properties, s.watermarkFor(t))
	}
	commit := lake.Change{
		Add:     slices.Clone(change.Add),
		Summary: iceberg.Properties{"sluice.stream": s.Contract.Name, "sluice.entry": strconv.FormatInt(change.Latest, 10)},
		Properties: func(snapshot *table.Snapshot) iceberg.Properties {
			text, _ := json.Marshal(marker{
				s.Contract.Name, s.Contract.Ledger(), change.Latest, snapshot.SnapshotID, snapshot.SequenceNumber, held,
			})
			properties[markerPrefix+s.ledger.Table.UUID()] = string(text)
			return properties
		},
	}
	if s.roleOf(t.Name) == ledger.DeadLetters {
		err = s.DeadLettersAt(t).AddSwaps(ctx, change.Swaps, &commit)
	} else {
		err = addFactSwaps(ctx, t, change.Swaps, &commit)
	}
	if err == nil {
		err = t.Commit(ctx, commit)
	}
	if err != nil {
		return s.orReload(ctx, t, err)
	}
	return errReload
}

// checksAtOnce covers a month of daily partitions in the time of one request.
const checksAtOnce = 32

// checkFiles makes sure that files are there and whole, which no commit does.
func checkFiles(t *lake.Table, files []lake.DataFile) error {
	var checks errgroup.Group
	checks.SetLimit(checksAtOnce)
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
