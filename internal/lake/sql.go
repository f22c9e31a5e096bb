package lake

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // the driver

	"github.com/sluice/sluice/internal/base/fault"
)

// sqlPointers keeps a catalog in the tables of Iceberg's JDBC catalog, in SQLite or PostgreSQL.
type sqlPointers struct {
	db *sql.DB
	// file is SQLite's, and label names the database in errors.
	file, label     string
	name, warehouse string
	hasTables       atomic.Bool
}

// NewEmbedded returns the catalog in a file: warehouse's catalog.db.
func NewEmbedded(warehouse string) (Catalog, error) {
	return newSQL(Config{Warehouse: warehouse}.embedded())
}

func newSQL(properties iceberg.Properties) (Catalog, error) {
	p := &sqlPointers{name: cmp.Or(properties[nameKey], "default"), warehouse: properties["warehouse"], file: sqliteFile(properties["uri"])}
	var err error
	if p.file != "" {
		// EXTRA also syncs the folder, without which a power cut can bring a rolled-back journal back.
		address := url.URL{
			Scheme: "file", Path: p.file, RawQuery: "_pragma=busy_timeout(10000)&_pragma=synchronous(EXTRA)&_txlock=immediate",
		}
		if p.db, err = sql.Open("sqlite", address.String()); err != nil {
			return nil, err
		}
		p.db.SetMaxOpenConns(1)
		p.label = p.file
	} else {
		_, address, _ := strings.Cut(properties["uri"], "://") // SQLAlchemy's scheme also names a driver
		config, err := pgx.ParseConfig("postgresql://" + address)
		if err != nil {
			return nil, fault.Usagef("the catalog's uri is not like postgresql://USER@HOST:PORT/DATABASE")
		}
		config.User, config.Password = cmp.Or(properties["jdbc.user"], config.User), cmp.Or(properties["jdbc.password"], config.Password)
		config.DefaultQueryExecMode = pgx.QueryExecModeExec // a pooler may not keep prepared statements
		p.db, p.label = stdlib.OpenDB(*config), "PostgreSQL"
		p.db.SetMaxOpenConns(2)
	}
	return &pointerCatalog{pointers: p, properties: properties}, nil
}

// sqliteFile returns the path in SQLAlchemy's sqlite:///PATH, or nothing for another database.
func sqliteFile(uri string) string {
	file, _ := strings.CutPrefix(uri, "sqlite:///")
	if file == uri {
		return ""
	}
	return file
}

var catalogTables = []string{
	`CREATE TABLE IF NOT EXISTS iceberg_tables (
	catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
	metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5) DEFAULT 'TABLE',
	PRIMARY KEY (catalog_name, table_namespace, table_name))`,
	`CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
	catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL,
	property_key VARCHAR(255) NOT NULL, property_value VARCHAR(1000),
	PRIMARY KEY (catalog_name, namespace, property_key))`,
}

const whereTable = ` WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3`

// statementTimeout makes an outage of a database that has stopped answering.
const statementTimeout = 30 * time.Second

func (p *sqlPointers) Close() error              { return p.db.Close() }
func (p *sqlPointers) CatalogType() catalog.Type { return catalog.SQL }

func (p *sqlPointers) named(err error) error {
	if err == nil {
		return nil
	}
	// Classes 28, 3D and 42 are a wrong user or password, no such database, and no privilege.
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok &&
		slices.Contains([]string{"28", "3D", "42"}, fmt.Sprintf("%.2s", answer.Code)) {
		return fault.Permanentf("%s: %w", p.label, answer)
	}
	return fmt.Errorf("%s: %w", p.label, err)
}

// isUndefinedTable is how PostgreSQL says that the database has no catalog yet.
func isUndefinedTable(err error) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && answer.Code == "42P01"
}

// lacksTable reports whether a SQLite database has yet to get the table that a statement names.
// SQLite has no code of its own for a missing table.
func (p *sqlPointers) lacksTable(ctx context.Context, statement string) (bool, error) {
	if p.file == "" || p.hasTables.Load() {
		return false, nil
	}
	if _, err := os.Stat(p.file); errors.Is(err, fs.ErrNotExist) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	var tables, named int
	const count = `SELECT count(*), count(nullif(instr($1, name), 0)) FROM sqlite_master
WHERE name IN ('iceberg_tables', 'iceberg_namespace_properties')`
	if err := p.db.QueryRowContext(ctx, count, statement).Scan(&tables, &named); err != nil {
		return false, p.named(err)
	}
	p.hasTables.Store(tables == len(catalogTables))
	return named == 0, nil
}

// exec runs a statement whose first parameter is the catalog's name, and reports whether it changed a row.
func (p *sqlPointers) exec(ctx context.Context, statement string, args ...any) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	result, err := p.db.ExecContext(ctx, statement, append([]any{p.name}, args...)...)
	if err != nil {
		return false, err
	}
	changed, err := result.RowsAffected()
	return changed > 0, err
}

// text runs a query as exec runs a statement. It returns nothing if there is no row, or no catalog yet.
func (p *sqlPointers) text(ctx context.Context, query string, args ...any) (string, error) {
	if isBlank, err := p.lacksTable(ctx, query); isBlank || err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	var text sql.NullString
	err := p.db.QueryRowContext(ctx, query, append([]any{p.name}, args...)...).Scan(&text)
	if errors.Is(err, sql.ErrNoRows) || isUndefinedTable(err) {
		return "", nil
	}
	return text.String, p.named(err)
}

func (p *sqlPointers) CreateNamespace(ctx context.Context, namespace table.Identifier, _ iceberg.Properties) error {
	if p.file != "" {
		if err := makeFolder(filepath.Dir(p.file)); err != nil {
			return err
		}
	}
	const insert = `INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value) VALUES ($1, $2, 'exists', 'true') ON CONFLICT DO NOTHING`
	isBlank, err := p.lacksTable(ctx, insert)
	if err != nil {
		return err
	}
	if !isBlank {
		_, err = p.exec(ctx, insert, strings.Join(namespace, "."))
	}
	if !isBlank && !isUndefinedTable(err) { // making the tables takes a privilege that a user need not have
		return p.named(err)
	}
	tx, err := p.db.BeginTx(ctx, nil)
	if err != nil {
		return p.named(err)
	}
	defer tx.Rollback() //nolint:errcheck // it fails after a commit
	statements := catalogTables
	if p.file == "" { // PostgreSQL's IF NOT EXISTS does not hold against a rival
		statements = append([]string{`SELECT pg_advisory_xact_lock(hashtext('iceberg_tables'))`}, statements...)
	}
	for _, statement := range statements {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return p.named(err)
		}
	}
	if _, err := tx.ExecContext(ctx, insert, p.name, strings.Join(namespace, ".")); err != nil {
		return p.named(err)
	}
	return p.named(tx.Commit())
}

func split(name table.Identifier) (namespace, tableName string) {
	return strings.Join(name[:len(name)-1], "."), name[len(name)-1]
}

func (p *sqlPointers) folderOf(ctx context.Context, name table.Identifier) (string, error) {
	namespace, tableName := split(name)
	folder, err := p.text(ctx,
		`SELECT property_value FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2 AND property_key = 'location'`,
		namespace)
	if err != nil {
		return "", err
	}
	folder = cmp.Or(strings.TrimSuffix(folder, "/"), p.warehouse+"/"+namespace) + "/" + tableName
	other, err := p.text(ctx,
		`SELECT catalog_name FROM iceberg_tables WHERE catalog_name <> $1 AND substr(metadata_location, 1, length($2)) = $2`, folder+"/")
	if other != "" {
		return "", folderTaken(folder, fmt.Sprintf("the catalog %q in the same database; give --catalog-option name=%s", other, other))
	}
	if _, notNumber := strconv.Atoi(readHint(folder + "/metadata")); notNumber == nil {
		return "", folderTaken(folder, "a Hadoop catalog; give --catalog hadoop")
	}
	return folder, err
}

func (p *sqlPointers) current(ctx context.Context, name table.Identifier) (string, error) {
	namespace, tableName := split(name)
	location, err := p.text(ctx, `SELECT metadata_location FROM iceberg_tables`+whereTable, namespace, tableName)
	if err == nil && location == "" {
		err = ErrNoTable
	}
	return location, err
}

func (p *sqlPointers) advance(ctx context.Context, name table.Identifier, base, folder string, save func(string) error) (string, error) {
	digits, _, _ := strings.Cut(path.Base(base), "-")
	version, err := strconv.Atoi(digits) // it only orders the files for a person
	if err == nil {
		version++
	}
	location := fmt.Sprintf("%s/%05d-%s.metadata.json", folder, version, uuid.New())
	if err := save(location); err != nil {
		return "", err
	}
	namespace, tableName := split(name)
	var won bool
	if base == "" {
		won, err = p.exec(ctx, `INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
			namespace, tableName, location)
	} else {
		won, err = p.exec(ctx, `UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = metadata_location`+
			whereTable+` AND metadata_location = $5`,
			namespace, tableName, location, base)
	}
	if !won {
		return "", p.named(err)
	}
	p.renewHint(ctx, name)
	return location, p.named(err)
}
