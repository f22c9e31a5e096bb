package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/current"
	"github.com/sluice/sluice/internal/stream/growth"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// states is a process's part in keeping the stream's current tables.
type states struct {
	mu    sync.Mutex
	index current.Index
	// applied has, for each fact table, the last entry that its current state is known to have.
	applied map[string]int64
}

// currentOf returns the current state of a fact table, or nil.
func (s *Stream) currentOf(name string, facts *lake.Table, state *ledger.State) *current.Table {
	own := s.Contract.ForTable(name)
	resolved := s.Contract.CurrentOf(name, growth.AddedIn(facts, own))
	if resolved == nil {
		return nil
	}
	return &current.Table{Current: resolved, Contract: own, Lake: s.lake, HasSkips: state.Totals.Skipped > 0, Generation: s.generationOf}
}

// generationOf counts the partitions that had a partition's URI before it. Another stream's has none.
func (s *Stream) generationOf(ctx context.Context, key string) (n int, err error) {
	isKnown := false
	count := func(state *ledger.State) {
		own := state.Tracks[key]
		isKnown = own != nil
		for _, other := range state.Tracks {
			if isKnown && other.URI == own.URI && cmp.Or(cmp.Compare(other.Since, own.Since), cmp.Compare(other.Key, own.Key)) < 0 {
				n++
			}
		}
	}
	if s.Peek(count); !isKnown {
		err = s.View(ctx, func(state *ledger.State) error {
			count(state)
			return nil
		})
	}
	return n, err
}

// UpdateRecorded updates each current state that was ever made of a fact table, whatever the contract says, and returns their tables.
// One that fails holds up no other.
func (s *Stream) UpdateRecorded(ctx context.Context, facts *lake.Table) (updated []CurrentState, err error) {
	s.states.mu.Lock()
	defer s.states.mu.Unlock()
	s.Peek(func(*ledger.State) { s.states.index.Folder = cmp.Or(s.states.index.Folder, s.indexFolder()) })
	for _, t := range current.RecordedIn(facts, current.Table{Lake: s.lake, Generation: s.generationOf}) {
		found, failed := t.Find(ctx)
		if found != nil && !s.spec.IsDryRun() {
			failed = t.Update(ctx, &s.states.index)
		}
		switch {
		case failed == nil && found != nil:
			updated = append(updated, CurrentState{t, found})
		case failed != nil && (found != nil || fault.ClassOf(failed) == fault.Outage): // else another table has its name by now
			err = errors.Join(err, fmt.Errorf("cannot update %s, which can also be dropped: %w", t.Table, failed))
		}
	}
	return updated, err
}

// CurrentState is one with its table, which is nil if that has yet to be made.
type CurrentState struct {
	*current.Table
	Found *lake.Table
}

// CurrentStates returns those of a snapshot's fact tables. It leaves out one whose name another table has.
func (s *Stream) CurrentStates(ctx context.Context, m Snapshot) (all []CurrentState, err error) {
	for i := 0; i < len(m.Facts) && s.Contract.HasCurrent(); i++ {
		t := s.currentOf(m.Facts[i].Name, m.Facts[i], m.State)
		if t == nil {
			continue
		}
		found, err := t.Find(ctx)
		if err != nil && fault.ClassOf(err) == fault.Outage {
			return nil, err
		}
		all = append(all, CurrentState{t, found})
	}
	return all, nil
}

// checkCurrent refuses a contract whose current state would take the place of another table.
func (s *Stream) checkCurrent(ctx context.Context) error {
	if !s.Contract.HasCurrent() || s.Contract.Mirror != nil || s.spec.Mode == Inspect {
		return nil
	}
	for _, name := range s.Contract.ListedTables() {
		if t := s.currentOf(name, nil, s.ledger.State); t != nil {
			if _, err := t.Find(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// UpdateCurrent brings each current state up to date. One that fails holds up no other.
func (s *Stream) UpdateCurrent(ctx context.Context) error { return s.updateCurrent(ctx, true) }

// FollowCurrent is UpdateCurrent for those whose facts this process has seen grow since it last tried. It makes no other request.
func (s *Stream) FollowCurrent(ctx context.Context) error { return s.updateCurrent(ctx, false) }

func (s *Stream) updateCurrent(ctx context.Context, isAll bool) error {
	if !s.Contract.HasCurrent() || s.spec.IsDryRun() {
		return nil
	}
	s.states.mu.Lock()
	defer s.states.mu.Unlock()
	var names []string
	var state ledger.State
	latest := map[string]int64{}
	s.Peek(func(now *ledger.State) {
		if state.Totals = now.Totals; s.isSuperseded() || s.ledger.Table == nil {
			return
		}
		s.states.index.Folder = cmp.Or(s.states.index.Folder, s.indexFolder())
		for _, name := range s.allTables() {
			latest[name] = s.changeOf(name).Latest
			if applied, isKnown := s.states.applied[name]; (isAll || !isKnown || applied != latest[name]) &&
				name != s.Contract.Tables.DeadLetters {
				names = append(names, name)
			}
		}
	})
	slices.Sort(names)
	var errs []error
	for _, name := range slices.Compact(names) {
		err := s.updateCurrentOf(ctx, name, &state)
		if errs = append(errs, err); err == nil || fault.ClassOf(err) != fault.Outage {
			s.states.applied[name] = latest[name]
		}
	}
	return errors.Join(errs...)
}

func (s *Stream) updateCurrentOf(ctx context.Context, name string, state *ledger.State) error {
	if own := s.Contract.ForTable(name); own == nil || own.Current == nil && own.Mirror == nil {
		return nil
	}
	facts, err := s.lake.Find(ctx, name)
	t := s.currentOf(name, facts, state)
	if facts == nil || t == nil {
		return err
	}
	if err := t.Update(ctx, &s.states.index); err != nil {
		return fmt.Errorf("cannot update %s: %w", t.Table, err)
	}
	return nil
}

// IndexFolderKey is the environment's variable for the folder of the indexes of keys.
const IndexFolderKey = "SLUICE_INDEX_DIR"

// indexFolder is within a warehouse on this machine, and else in the user's cache. It is "" if there is none.
func (s *Stream) indexFolder() string {
	if folder := os.Getenv(IndexFolderKey); folder != "" {
		return filepath.Join(folder, s.ledger.Table.UUID())
	} else if warehouse := s.spec.Lake.Warehouse; lake.IsLocal(warehouse) && warehouse != "" {
		return filepath.Join(lake.LocalPath(warehouse), "_index", s.Contract.Ledger())
	} else if folder, err := os.UserCacheDir(); err == nil {
		return filepath.Join(folder, "sluice", "index", s.ledger.Table.UUID())
	}
	return ""
}
