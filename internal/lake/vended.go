package lake

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	iceio "github.com/apache/iceberg-go/io"

	"github.com/sluice/sluice/internal/lake/objects"
)

// Freshness is how long a version of a table is used for its storage, whose credentials may be the catalog's loan.
const Freshness = time.Minute

// vended is the storage of a table whose catalog hands out credentials. One step can outlast
// those, so it loads the table again when they are no longer fresh, or when an operation fails.
type vended struct {
	load func(context.Context) (Storage, error)

	mu      sync.Mutex
	current Storage
	loaded  time.Time
}

// storage returns a storage that was loaded within an age.
func (v *vended) storage(age time.Duration) (Storage, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.current == nil || time.Since(v.loaded) >= age {
		renewed, err := v.load(context.Background())
		if err != nil {
			return nil, err
		}
		v.current, v.loaded = renewed, time.Now()
	}
	return v.current, nil
}

// use runs an operation that can be repeated.
func (v *vended) use(operation func(Storage) error) error {
	first, err := v.storage(Freshness)
	if err != nil {
		return err
	}
	if err = operation(first); err == nil || errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if renewed, _ := v.storage(0); renewed != nil && renewed != first { // equal credentials give the same store
		return operation(renewed)
	}
	return err
}

func (v *vended) Open(name string) (file iceio.File, err error) {
	err = v.use(func(s Storage) error { file, err = s.Open(name); return err })
	return file, err
}

func (v *vended) Create(name string) (file iceio.FileWriter, err error) {
	err = v.use(func(s Storage) error { file, err = s.Create(name); return err })
	return file, err
}

func (v *vended) WriteFile(name string, content []byte) error {
	return v.use(func(s Storage) error { return s.WriteFile(name, content) })
}

func (v *vended) Remove(name string) error {
	return v.use(func(s Storage) error { return s.Remove(name) })
}

func (v *vended) Stat(name string) (info fs.FileInfo, err error) {
	err = v.use(func(s Storage) error { info, err = Stat(s, name); return err })
	return info, err
}

func (v *vended) WalkDir(root string, visit fs.WalkDirFunc) error {
	s, err := v.storage(Freshness)
	if err != nil {
		return err
	}
	return s.WalkDir(root, visit)
}

// renewing wraps the storage that came with a table, if its credentials may expire.
func (l *Lake) renewing(name string, storage Storage) Storage {
	if _, isStore := storage.(*objects.Store); !isStore || l.config.Properties["type"] != "rest" {
		return storage
	}
	return &vended{current: storage, loaded: time.Now(), load: func(ctx context.Context) (Storage, error) {
		_, renewed, err := l.load(ctx, name)
		return renewed, err
	}}
}

// throughStorages has a *vended for each warehouse that is in a table's folder.
var throughStorages sync.Map

// throughStorage returns the storage of the table that the Config goes Through.
func (c Config) throughStorage() Storage {
	var l *Lake
	storage, _ := throughStorages.LoadOrStore(c.Warehouse, &vended{load: func(ctx context.Context) (storage Storage, err error) {
		if l == nil {
			if l, err = Open(ctx, c); err != nil {
				return nil, err
			}
		}
		_, storage, err = l.load(ctx, c.Through)
		return storage, err
	}})
	return storage.(Storage)
}
