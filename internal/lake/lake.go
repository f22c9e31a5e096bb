// Package lake is sluice's way into Iceberg: catalogs, storage, and reading and
// writing a table's files. It knows nothing of streams or the ledger.
//
// iceberg-go can lose data without an error in four ways, and each is closed here:
//
//   - Its partitioned writer drops rows when a file cannot be made. Writer is our
//     own, and compares the files' rows with those it was given.
//   - Its Hadoop catalog can lose a commit once old metadata is deleted. Ours
//     keeps old metadata, and every commit to one is read back.
//   - It does not check values against their columns. Package parquet does.
//   - It never syncs. LocalFS does.
package lake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/lake/objects"
)

// Catalog is as much of a catalog as sluice uses.
type Catalog interface {
	table.CatalogIO
	CatalogType() catalog.Type
	CreateNamespace(ctx context.Context, namespace table.Identifier, props iceberg.Properties) error
	CreateTable(ctx context.Context, name table.Identifier, schema *iceberg.Schema, opts ...catalog.CreateTableOpt) (*table.Table, error)
}

// Lake is an open catalog. It is safe for concurrent use.
type Lake struct {
	catalog Catalog
	config  Config
}

// Open connects to a catalog. It creates nothing.
func Open(ctx context.Context, config Config) (*Lake, error) {
	p, err := config.all()
	if err != nil {
		return nil, err
	}
	l := &Lake{config: config}
	switch p["type"] {
	case "":
		l.catalog, err = NewEmbedded(config.Warehouse)
	case "sql":
		l.catalog, err = newSQL(p)
	case "hadoop":
		l.catalog = &pointerCatalog{pointers: hadoopPointers{config.Warehouse}, properties: p}
	case "rest":
		objects.OfferToIceberg()
		l.catalog, err = newREST(ctx, p)
	case "glue":
		objects.OfferToIceberg()
		l.catalog, err = newGlue(p)
	default: // one that the program has registered with iceberg-go
		objects.OfferToIceberg()
		l.catalog, err = catalog.Load(ctx, config.Catalog, p)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the catalog: %w", err)
	}
	return l, nil
}

// None returns a Lake that has no tables, and can be given none.
func None() *Lake { return &Lake{} }

// Close lets go of the catalog's connections.
func (l *Lake) Close() error {
	if closer, ok := l.catalog.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// ErrNoTable is what Load says of a table that does not exist.
var ErrNoTable = catalog.ErrNoSuchTable

// Table is one version of a table. A commit returns the next.
type Table struct {
	*table.Table
	Name   string
	lake   *Lake
	fs     Storage
	loaded time.Time
}

// Load returns the current version of the table namespace.table.
func (l *Lake) Load(ctx context.Context, name string) (*Table, error) {
	if l.catalog == nil {
		return nil, ErrNoTable
	}
	loaded, storage, err := l.load(ctx, name)
	if err != nil {
		return nil, err
	}
	storage = l.renewing(name, storage)
	if _, isOurs := l.catalog.(*pointerCatalog); !isOurs { // iceberg-go's scans must use that storage too
		useStorage := func(context.Context) (iceio.IO, error) { return storage, nil }
		loaded = table.New(loaded.Identifier(), loaded.Metadata(), loaded.MetadataLocation(), useStorage, l.catalog)
	}
	return &Table{Table: loaded, Name: name, lake: l, fs: storage, loaded: time.Now()}, nil
}

// Find is Load, but returns nil for a table that does not exist.
func (l *Lake) Find(ctx context.Context, name string) (*Table, error) {
	t, err := l.Load(ctx, name)
	if errors.Is(err, ErrNoTable) {
		return nil, nil //nolint:nilnil // absence is an answer here
	}
	return t, err
}

func (l *Lake) load(ctx context.Context, name string) (*table.Table, Storage, error) {
	loaded, err := l.catalog.LoadTable(ctx, strings.Split(name, "."))
	if errors.Is(err, catalog.ErrNoSuchNamespace) {
		err = ErrNoTable
	}
	if err := l.checkPlace(loaded, err); err != nil {
		return nil, nil, err
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot load the table %s: %w", name, err)
	}
	if IsLocal(loaded.MetadataLocation()) {
		return loaded, Local, nil
	}
	driver, err := loaded.FS(ctx)
	if _, canWrite := driver.(Storage); !canWrite && err == nil && objects.IsURI(loaded.MetadataLocation()) {
		// The program that has imported the library gave iceberg-go a driver of its own.
		driver, err = objects.At(loaded.MetadataLocation(), l.config.Properties)
	}
	storage, err := writable(driver, err)
	return loaded, storage, err
}

// Storage returns the file system that holds the table.
func (t *Table) Storage() Storage { return t.fs }

// UUID tells the table from an earlier one of its name.
func (t *Table) UUID() string { return t.Metadata().TableUUID().String() }

// Age is how long ago this version was loaded.
func (t *Table) Age() time.Duration { return time.Since(t.loaded) }
