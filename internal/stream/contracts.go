package stream

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Each version of the contract that lands events is kept as a file, named by the version.
const keptSuffix = ".json"

// keptFolder is in the ledger's, where any writer may write, unless the catalog would clean it.
func (s *Stream) keptFolder(t *lake.Table) (string, lake.Storage, error) {
	if !lake.IsSelfCleaning(t.Location()) {
		return strings.TrimSuffix(t.Location(), "/") + "/_contracts", t.Storage(), nil
	}
	folder := SideFolder(s.spec.Lake.Warehouse, s.Contract, "contracts")
	storage, err := s.spec.Lake.StorageAt(folder)
	return folder, storage, err
}

// keepContract comes before an entry, so that no version lands events without being kept.
// A run's first entry looks in any case, since an older sluice may have landed with this version.
func (s *Stream) keepContract(d *ledger.Draft) error {
	if d.Version == "" || s.hasKept {
		return nil
	}
	err := s.saveKept(s.ledger.Table, s.Contract.Keep())
	s.hasKept = err == nil
	return err
}

// Inherit keeps the versions of a rebuild's original, whose repairs it may need again.
func (s *Stream) Inherit(ctx context.Context, versions []contract.Kept) error {
	return s.locked(ctx, func() (err error) {
		for i := 0; i < len(versions) && err == nil && !s.spec.IsDryRun(); i++ {
			err = s.saveKept(s.ledger.Table, versions[i])
		}
		return err
	})
}

func (s *Stream) saveKept(t *lake.Table, kept contract.Kept) error {
	folder, storage, err := s.keptFolder(t)
	if err != nil {
		return err
	}
	uri, content := folder+"/"+kept.Version+keptSuffix, kept.Encode()
	known, err := lake.ReadFile(storage, uri)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !bytes.Equal(known, content) {
		return lake.Replace(storage, uri, content)
	}
	return err
}

// KeptContracts returns the versions that have landed the stream's events, latest first.
// It lacks those of a sluice that kept none.
func (s *Stream) KeptContracts(m Snapshot) (versions []contract.Kept, err error) {
	if m.Ledger == nil {
		return nil, nil
	}
	folder, storage, err := s.keptFolder(m.Ledger)
	if err != nil {
		return nil, err
	}
	files, err := lake.List(storage, folder)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(files, func(a, b lake.Stored) int { return b.Modified.Compare(a.Modified) })
	for _, f := range files {
		if !strings.HasSuffix(f.URI, keptSuffix) {
			continue
		}
		content, err := lake.ReadFile(storage, f.URI)
		if err != nil {
			return nil, err
		}
		kept, err := contract.DecodeKept(content, s.Contract.Name, s.Contract.Tables)
		if err != nil {
			return nil, fault.Permanentf("cannot read %s: %w; restore it, or delete it to do without that version", f.URI, err)
		}
		if s.Contract.Registry != "" && kept.Registry != "" { // a registry may have moved
			kept.Contract.Registry = s.Contract.Registry
		}
		versions = append(versions, kept)
	}
	recency := func(k contract.Kept) int { return slices.Index(m.Last.Versions, k.Version) }
	slices.SortStableFunc(versions, func(a, b contract.Kept) int { return recency(b) - recency(a) })
	return versions, nil
}
