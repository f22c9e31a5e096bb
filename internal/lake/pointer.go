package lake

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/base/fault"
)

// pointers is what a SQL and a Hadoop catalog differ in: how each keeps the
// location of a table's current metadata.
type pointers interface {
	io.Closer
	CatalogType() catalog.Type
	CreateNamespace(ctx context.Context, namespace table.Identifier, props iceberg.Properties) error
	// folderOf is the location of a new table.
	folderOf(ctx context.Context, name table.Identifier) (string, error)
	// current returns ErrNoTable for a table that does not exist.
	current(ctx context.Context, name table.Identifier) (location string, err error)
	// advance saves metadata, and makes it current if base still is, or with no
	// base if there is no table. It returns no location if a rival came first.
	advance(ctx context.Context, name table.Identifier, base, folder string, save func(location string) error) (location string, err error)
}

// pointerCatalog is a catalog that writes the metadata itself.
//
// iceberg-go has such catalogs, but its SQL catalog percent-escapes locations,
// after which no other engine finds a table under a folder with a space or an
// accent in its name. Its Hadoop catalog lists all metadata for every load, and
// a process that is killed in a commit blocks the table for a minute. These also
// write nothing until they must, and parse metadata only when it has changed.
type pointerCatalog struct {
	pointers
	properties iceberg.Properties
	loaded     sync.Map // the latest *table.Table, by name
}

func (c *pointerCatalog) storageOf(location string) table.FSysF {
	return func(context.Context) (iceio.IO, error) { return storageAt(c.properties, location) }
}

func (c *pointerCatalog) LoadTable(ctx context.Context, name table.Identifier) (*table.Table, error) {
	location, err := c.current(ctx, name)
	if err != nil {
		return nil, err
	}
	// A Hadoop table that is made anew has the old one's locations.
	if known, ok := c.loaded.Load(strings.Join(name, ".")); ok &&
		c.CatalogType() != catalog.Hadoop && known.(*table.Table).MetadataLocation() == location {
		return known.(*table.Table), nil
	}
	loaded, err := table.NewFromLocation(ctx, name, location, c.storageOf(location), c)
	if err == nil {
		c.loaded.Store(strings.Join(name, "."), loaded)
	}
	return loaded, err
}

func (c *pointerCatalog) CreateTable(
	ctx context.Context, name table.Identifier, schema *iceberg.Schema, opts ...catalog.CreateTableOpt,
) (*table.Table, error) {
	config := catalog.NewCreateTableCfg()
	for _, opt := range opts {
		opt(&config)
	}
	folder, err := c.folderOf(ctx, name)
	if err != nil {
		return nil, err
	}
	metadata, err := table.NewMetadata(schema, config.PartitionSpec, config.SortOrder, folder, config.Properties)
	if err != nil {
		return nil, err
	}
	return c.publish(ctx, name, "", metadata, catalog.ErrTableAlreadyExists)
}

func (c *pointerCatalog) CommitTable(
	ctx context.Context, name table.Identifier, requirements []table.Requirement, updates []table.Update,
) (table.Metadata, string, error) {
	current, err := c.LoadTable(ctx, name)
	if err != nil {
		return nil, "", err
	}
	for _, r := range requirements {
		if err := r.Validate(current.Metadata()); err != nil {
			return nil, "", fmt.Errorf("%w: %w", table.ErrCommitFailed, err)
		}
	}
	metadata, err := table.UpdateTableMetadata(current.Metadata(), updates, current.MetadataLocation())
	if err != nil {
		return nil, "", err
	}
	if ref := lostRef(current.Metadata(), metadata); ref != "" {
		return nil, "", fmt.Errorf("%w: the snapshot of %s cannot expire", table.ErrCommitFailed, ref)
	}
	next, err := c.publish(ctx, name, current.MetadataLocation(), metadata, table.ErrCommitFailed)
	if err != nil {
		return nil, "", err
	}
	return next.Metadata(), next.MetadataLocation(), nil
}

// lostRef names a tag or branch that went with its snapshot, as one would that was made while an expiry was being worked out.
func lostRef(before, after table.Metadata) string {
	for name, ref := range before.Refs() {
		if after.SnapshotByID(ref.SnapshotID) == nil && !hasRef(after, name) {
			return name
		}
	}
	return ""
}

func hasRef(m table.Metadata, name string) bool {
	_, exists := maps.Collect(m.Refs())[name]
	return exists
}

// publish returns the error lost if a rival came first.
func (c *pointerCatalog) publish(
	ctx context.Context, name table.Identifier, base string, metadata table.Metadata, lost error,
) (*table.Table, error) {
	location, err := c.advance(ctx, name, base, metadataFolder(metadata), func(location string) error {
		storage, err := storageAt(c.properties, location)
		if err != nil {
			return err
		}
		return Write(storage, location, func(out io.Writer) error { return json.NewEncoder(out).Encode(metadata) })
	})
	if err != nil {
		return nil, err
	} else if location == "" {
		return nil, lost
	}
	published := table.New(name, metadata, location, c.storageOf(location), c)
	c.loaded.Store(strings.Join(name, "."), published)
	return published, nil
}

func metadataFolder(m table.Metadata) string {
	return strings.TrimSuffix(m.Properties().Get(table.WriteMetadataPathKey, m.Location()+"/metadata"), "/")
}

// folderTaken refuses a second table in a folder, where every event would land again and each table's files be the other's orphans.
func folderTaken(folder, owner string) error {
	return fault.Usagef("%s holds a table of %s, or choose another warehouse", folder, owner)
}
