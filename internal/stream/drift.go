package stream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
)

// UnreadKey is the drift of one path over a stream's life.
type UnreadKey struct {
	batch.Drift
	First time.Time `json:"first_seen"`
	Last  time.Time `json:"last_seen"`
	// Version is the contract's when the key was last seen. A later version may read it.
	Version string `json:"contract_version"`
}

// saveDriftEvery spares most commits the write. A new path is saved at once.
const saveDriftEvery = 10 * time.Second

// driftLog gathers the drift of commits for a side file. That is no part of the ledger, since a key may name a person,
// and an erasure must be able to delete it. So a kill or a rival can make its counts a little low.
type driftLog struct {
	mu      sync.Mutex
	unsaved batch.Drifts
	// known has the paths that this process has met, and whether it has saved each.
	known map[string]bool
	saved time.Time
}

func (s *Stream) driftFile() (lake.Storage, string, error) {
	file := SideFolder(s.spec.Lake.Warehouse, s.Contract, "drift") + "/keys.json"
	storage, err := s.spec.Lake.StorageAt(file)
	return storage, file, err
}

func (s *Stream) noteDrift(ctx context.Context, drift batch.Drifts) {
	if len(drift) == 0 || s.spec.IsDryRun() || s.spec.RebuildOf != "" {
		return
	}
	s.drift.mu.Lock()
	isDue := time.Since(s.drift.saved) > saveDriftEvery
	for path, d := range drift {
		s.drift.unsaved.Add(d)
		if _, isKnown := s.drift.known[path]; !isKnown && len(s.drift.known) < batch.MaxDriftPaths {
			s.drift.known[path], isDue = false, true
		}
	}
	s.drift.mu.Unlock()
	if isDue {
		s.saveDrift(ctx)
	}
}

// saveDrift only warns of a failure, since the events have landed.
func (s *Stream) saveDrift(ctx context.Context) {
	s.drift.mu.Lock()
	defer s.drift.mu.Unlock()
	if len(s.drift.unsaved) == 0 {
		return
	}
	s.drift.saved = time.Now()
	if err := s.addToDriftFile(s.drift.unsaved); err != nil {
		slog.WarnContext(ctx, "cannot note the keys that no field reads", "error", err)
		return
	}
	for path := range s.drift.unsaved {
		if _, isKnown := s.drift.known[path]; isKnown {
			s.drift.known[path] = true
		}
	}
	s.drift.unsaved = nil
}

func (s *Stream) addToDriftFile(drift batch.Drifts) error {
	keys, err := s.readDriftFile()
	if err != nil {
		return err
	}
	now, version := time.Now().UTC(), s.Contract.Version()
	for path, d := range drift {
		known, isThere := keys[path]
		if !isThere && s.drift.known[path] { // an erasure has deleted it, and these counts may be from before
			delete(s.drift.known, path)
			continue
		}
		d.Count, d.LooksLike = d.Count+known.Count, cmp.Or(d.LooksLike, known.LooksLike)
		d.Type = batch.Widest(d.Type, known.Type)
		keys[path] = UnreadKey{Drift: d, First: cmp.Or(known.First, now), Last: now, Version: version}
	}
	latestFirst := slices.SortedFunc(maps.Values(keys), func(a, b UnreadKey) int {
		return cmp.Or(b.Last.Compare(a.Last), cmp.Compare(b.Count, a.Count))
	})
	encoded, _ := json.Marshal(latestFirst[:min(len(keys), batch.MaxDriftPaths)]) // it holds only strings, numbers and times
	storage, file, err := s.driftFile()
	if err != nil {
		return err
	}
	return lake.Replace(storage, file, encoded)
}

func (s *Stream) readDriftFile() (map[string]UnreadKey, error) {
	storage, file, err := s.driftFile()
	if err != nil {
		return nil, err
	}
	encoded, err := lake.ReadFile(storage, file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var list []UnreadKey
	_ = json.Unmarshal(encoded, &list) // a damaged file is begun anew, since nothing depends on it
	keys := map[string]UnreadKey{}
	for _, k := range list {
		keys[k.Path] = k
	}
	return keys, nil
}

// UnreadKeys lists the keys that this version of the contract has left unread, the most frequent first.
func (s *Stream) UnreadKeys() ([]UnreadKey, error) {
	list := []UnreadKey{}
	if s.spec.Lake.Warehouse == "" {
		return list, nil
	}
	keys, err := s.readDriftFile()
	version := s.Contract.Version()
	list = slices.DeleteFunc(slices.AppendSeq(list, maps.Values(keys)), func(k UnreadKey) bool { return k.Version != version })
	slices.SortFunc(list, func(a, b UnreadKey) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Path, b.Path)) })
	return list, err
}

// ForgetUnreadKeys deletes the stream's record of drift.
func (s *Stream) ForgetUnreadKeys() error {
	storage, file, err := s.driftFile()
	if err != nil {
		return err
	}
	return lake.Delete(storage, file)
}
