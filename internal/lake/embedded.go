package lake

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	_ "modernc.org/sqlite" // the driver
)

// Embedded is the catalog in a warehouse's catalog.db, in the tables of Iceberg's
// JDBC catalog, under the catalog name "default".
//
// iceberg-go has a catalog for such a file, but it percent-escapes locations,
// after which no other engine finds a table under a folder with a space or an
// accent in its name. This one also makes no file until it has something to
// write, and parses a table's metadata only when that has changed.
type Embedded struct {
	warehouse string

	mu     sync.Mutex
	db     *sql.DB
	loaded map[string]*table.Table
}

// NewEmbedded returns the catalog of a file: warehouse.
func NewEmbedded(warehouse string) *Embedded {
	return &Embedded{warehouse: warehouse, loaded: map[string]*table.Table{}}
}

const catalogTables = `
CREATE TABLE IF NOT EXISTS iceberg_tables (
	catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
	metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5) DEFAULT 'TABLE',
	PRIMARY KEY (catalog_name, table_namespace, table_name));
CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
	catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL,
	property_key VARCHAR(255) NOT NULL, property_value VARCHAR(1000),
	PRIMARY KEY (catalog_name, namespace, property_key));`

const whereTable = ` WHERE catalog_name = 'default' AND table_namespace = ? AND table_name = ?`

func (e *Embedded) file() string { return filepath.Join(LocalPath(e.warehouse), "catalog.db") }

// connect returns ErrNoTable if there is no catalog yet and create is false.
func (e *Embedded) connect(create bool) (*sql.DB, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.db != nil {
		return e.db, nil
	}
	if create {
		if err := makeFolder(filepath.Dir(e.file())); err != nil {
			return nil, err
		}
	} else if _, err := os.Stat(e.file()); errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoTable
	} else if err != nil {
		return nil, err
	}
	// EXTRA also syncs the folder, without which a power cut can bring a rolled-back journal back.
	address := url.URL{Scheme: "file", Path: e.file(), RawQuery: "_pragma=busy_timeout(10000)&_pragma=synchronous(EXTRA)&_txlock=immediate"}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	e.db = db
	return db, nil
}

// Close closes the database.
func (e *Embedded) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.db == nil {
		return nil
	}
	return e.db.Close()
}

// IsElsewhere reports whether an embedded catalog's table is outside its warehouse, as after that was copied.
func (l *Lake) IsElsewhere(t *Table) bool {
	e, isEmbedded := l.catalog.(*Embedded)
	if !isEmbedded {
		return false
	}
	own, err1 := os.Stat(LocalPath(e.warehouse))
	named, err2 := os.Stat(filepath.Dir(filepath.Dir(LocalPath(t.Location()))))
	return err1 == nil && err2 == nil && !os.SameFile(own, named)
}

// CatalogType says that this is a SQL catalog.
func (e *Embedded) CatalogType() catalog.Type { return catalog.SQL }

func split(name table.Identifier) (namespace, tableName string) {
	return strings.Join(name[:len(name)-1], "."), name[len(name)-1]
}

// CreateNamespace makes the catalog and the namespace, unless they exist.
func (e *Embedded) CreateNamespace(ctx context.Context, namespace table.Identifier, _ iceberg.Properties) error {
	db, err := e.connect(true)
	if err != nil {
		return err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return e.trouble(err)
	}
	if _, err = tx.ExecContext(ctx, catalogTables); err == nil {
		_, err = tx.ExecContext(ctx, `INSERT OR IGNORE INTO iceberg_namespace_properties VALUES ('default', ?, 'exists', 'true')`, strings.Join(namespace, "."))
	}
	if err != nil {
		return e.trouble(errors.Join(err, tx.Rollback()))
	}
	return e.trouble(tx.Commit())
}

func (e *Embedded) trouble(err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", e.file(), err)
	}
	return nil
}

// LoadTable returns a table's current version.
func (e *Embedded) LoadTable(ctx context.Context, name table.Identifier) (*table.Table, error) {
	db, err := e.connect(false)
	if err != nil {
		return nil, err
	}
	namespace, tableName := split(name)
	var location string
	err = db.QueryRowContext(ctx, `SELECT metadata_location FROM iceberg_tables`+whereTable, namespace, tableName).Scan(&location)
	if errors.Is(err, sql.ErrNoRows) || err != nil && strings.Contains(err.Error(), "no such table") {
		return nil, ErrNoTable
	} else if err != nil {
		return nil, e.trouble(err)
	}
	e.mu.Lock()
	known := e.loaded[strings.Join(name, ".")]
	e.mu.Unlock()
	if known != nil && known.MetadataLocation() == location {
		return known, nil
	}
	loaded, err := table.NewFromLocation(ctx, name, location, storageOf(location), e)
	if err != nil {
		return nil, err
	}
	return e.remember(loaded), nil
}

func storageOf(location string) table.FSysF {
	return func(ctx context.Context) (iceio.IO, error) { return Config{}.StorageAt(ctx, location) }
}

func (e *Embedded) remember(t *table.Table) *table.Table {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.loaded[strings.Join(t.Identifier(), ".")] = t
	return t
}

// CreateTable makes a table in the folder WAREHOUSE/NAMESPACE/TABLE.
func (e *Embedded) CreateTable(ctx context.Context, name table.Identifier, schema *iceberg.Schema, opts ...catalog.CreateTableOpt) (*table.Table, error) {
	config := catalog.NewCreateTableCfg()
	for _, opt := range opts {
		opt(&config)
	}
	namespace, tableName := split(name)
	metadata, err := table.NewMetadata(schema, config.PartitionSpec, config.SortOrder, e.warehouse+"/"+namespace+"/"+tableName, config.Properties)
	if err != nil {
		return nil, err
	}
	return e.publish(ctx, name, metadata, 0, catalog.ErrTableAlreadyExists,
		`INSERT OR IGNORE INTO iceberg_tables (metadata_location, catalog_name, table_namespace, table_name) VALUES (?, 'default', ?, ?)`,
		namespace, tableName)
}

// CommitTable makes a table's next version, if the current one meets the requirements.
func (e *Embedded) CommitTable(ctx context.Context, name table.Identifier, requirements []table.Requirement, updates []table.Update) (table.Metadata, string, error) {
	current, err := e.LoadTable(ctx, name)
	if err != nil {
		return nil, "", err
	}
	for _, r := range requirements {
		if err := r.Validate(current.Metadata()); err != nil {
			return nil, "", fmt.Errorf("%w: %w", table.ErrCommitFailed, err)
		}
	}
	base := current.MetadataLocation()
	metadata, err := table.UpdateTableMetadata(current.Metadata(), updates, base)
	if err != nil {
		return nil, "", err
	}
	digits, _, _ := strings.Cut(path.Base(base), "-")
	version, _ := strconv.Atoi(digits) // it only orders the files for a person
	namespace, tableName := split(name)
	next, err := e.publish(ctx, name, metadata, version+1, table.ErrCommitFailed,
		`UPDATE iceberg_tables SET metadata_location = ?, previous_metadata_location = metadata_location`+whereTable+` AND metadata_location = ?`,
		namespace, tableName, base)
	if err != nil {
		return nil, "", err
	}
	return next.Metadata(), next.MetadataLocation(), nil
}

// publish writes metadata and runs a statement that takes its location, then
// args. If that changes no row, a rival came first and the error is lost.
func (e *Embedded) publish(ctx context.Context, name table.Identifier, metadata table.Metadata, version int, lost error, statement string, args ...any) (*table.Table, error) {
	db, err := e.connect(true)
	if err != nil {
		return nil, err
	}
	location := fmt.Sprintf("%s/%05d-%s.metadata.json", metadataFolder(metadata), version, uuid.New())
	storage, err := Config{}.StorageAt(ctx, location)
	if err != nil {
		return nil, err
	}
	if err := Write(storage, location, func(out io.Writer) error { return json.NewEncoder(out).Encode(metadata) }); err != nil {
		return nil, err
	}
	result, err := db.ExecContext(ctx, statement, append([]any{location}, args...)...)
	if err != nil {
		return nil, e.trouble(err)
	}
	if changed, err := result.RowsAffected(); err != nil {
		return nil, e.trouble(err)
	} else if changed == 0 {
		return nil, lost
	}
	return e.remember(table.New(name, metadata, location, storageOf(location), e)), nil
}

func metadataFolder(m table.Metadata) string {
	return strings.TrimSuffix(m.Properties().Get(table.WriteMetadataPathKey, m.Location()+"/metadata"), "/")
}
