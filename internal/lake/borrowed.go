package lake

import (
	"context"
	"io/fs"
	"sync"
	"time"

	iceio "github.com/apache/iceberg-go/io"
)

// Freshness is how long a version of a table is used for its storage, whose credentials may be the catalog's loan.
const Freshness = time.Minute

// borrowed is the storage of the table that a Config goes Through.
type borrowed struct{ config Config }

var lenders = struct {
	sync.Mutex
	byFolder map[string]*Table
}{byFolder: map[string]*Table{}}

func (b *borrowed) use(operation func(Storage) error) error {
	lender, err := b.lender(context.Background())
	if err != nil {
		return err
	}
	return operation(lender.fs)
}

func (b *borrowed) lender(ctx context.Context) (t *Table, err error) {
	lenders.Lock()
	defer lenders.Unlock()
	var l *Lake
	if t = lenders.byFolder[b.config.Warehouse]; t != nil && t.Age() < Freshness {
		return t, nil
	} else if t != nil {
		l = t.lake
	} else if l, err = Open(ctx, b.config); err != nil {
		return nil, err
	}
	if t, err = l.Load(ctx, b.config.Through); err == nil {
		lenders.byFolder[b.config.Warehouse] = t
	}
	return t, err
}

func (b *borrowed) Open(name string) (file iceio.File, err error) {
	err = b.use(func(s Storage) error { file, err = s.Open(name); return err })
	return file, err
}

func (b *borrowed) Create(name string) (file iceio.FileWriter, err error) {
	err = b.use(func(s Storage) error { file, err = s.Create(name); return err })
	return file, err
}

func (b *borrowed) WriteFile(name string, content []byte) error {
	return b.use(func(s Storage) error { return s.WriteFile(name, content) })
}

func (b *borrowed) Remove(name string) error {
	return b.use(func(s Storage) error { return s.Remove(name) })
}

func (b *borrowed) WalkDir(root string, visit fs.WalkDirFunc) error {
	return b.use(func(s Storage) error { return s.WalkDir(root, visit) })
}
