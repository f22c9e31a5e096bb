// Package lake is sluice's way into Iceberg: catalogs, storage, and reading and
// writing a table's files. It knows nothing of streams or the ledger.
//
// iceberg-go can lose data without an error in four ways, and each is closed here:
//
//   - Its partitioned writer drops rows when a file cannot be made. Writer is our
//     own, and compares the files' rows with those it was given.
//   - Its Hadoop catalog can lose a commit once old metadata is deleted. Old
//     metadata stays there, and every commit to one is read back.
//   - It does not check values against their columns. Package parquet does.
//   - It never syncs. LocalFS does.
package lake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
)

// Config says where the tables are. Workers get it with the job.
type Config struct {
	// Warehouse is the URI under which sluice keeps what is in no table.
	Warehouse string `json:"warehouse"`
	// Catalog and Properties are for iceberg-go's catalog.Load. If there are no
	// properties, the catalog is the SQLite file in Warehouse.
	Catalog    string            `json:"catalog,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
}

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
}

// Open connects to a catalog. It creates nothing.
func Open(ctx context.Context, config Config) (*Lake, error) {
	if len(config.Properties) == 0 {
		return &Lake{NewEmbedded(config.Warehouse)}, nil
	}
	c, err := catalog.Load(ctx, config.Catalog, config.Properties)
	if err != nil {
		return nil, fmt.Errorf("cannot open the catalog: %w", err)
	}
	return &Lake{c}, nil
}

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
	Name string
	lake *Lake
	fs   Storage
}

// Load returns the current version of the table namespace.table.
func (l *Lake) Load(ctx context.Context, name string) (*Table, error) {
	loaded, err := l.catalog.LoadTable(ctx, strings.Split(name, "."))
	if errors.Is(err, catalog.ErrNoSuchNamespace) {
		err = ErrNoTable
	}
	if err != nil {
		return nil, fmt.Errorf("cannot load the table %s: %w", name, err)
	}
	fs, err := writable(loaded.FS(ctx))
	if err != nil {
		return nil, err
	}
	return &Table{Table: loaded, Name: name, lake: l, fs: fs}, nil
}

// Storage returns the file system that holds the table.
func (t *Table) Storage() Storage { return t.fs }

// UUID tells the table from an earlier one of its name.
func (t *Table) UUID() string { return t.Metadata().TableUUID().String() }

// Storage is a file system or an object store.
type Storage = iceio.WriteFileIO

// FileWriter is a file that Storage is creating.
type FileWriter = iceio.FileWriter

// StorageAt returns the storage that holds a URI.
func (c Config) StorageAt(ctx context.Context, uri string) (Storage, error) {
	if IsLocal(uri) {
		uri = "file:///" // only the scheme counts, and a literal path need not parse as a URL
	}
	return writable(iceio.LoadFS(ctx, c.Properties, uri))
}

func writable(fs iceio.IO, err error) (Storage, error) {
	if err != nil {
		return nil, err
	}
	if storage, ok := fs.(Storage); ok {
		return storage, nil
	}
	return nil, fmt.Errorf("cannot write to storage of the kind %T", fs)
}

// Write makes a file of what fill writes. It is durable once Write returns.
func Write(storage Storage, uri string, fill func(io.Writer) error) error {
	out, err := storage.Create(uri)
	if err != nil {
		return err
	}
	return errors.Join(fill(out), out.Close())
}

// Size returns the size of a file that must exist.
func Size(storage Storage, uri string) (int64, error) {
	file, err := storage.Open(uri)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
