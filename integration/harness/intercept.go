package harness

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/lake"
)

func intercept(name, location string, operation func() error) error {
	run := Interceptor(func(_ string, operation func() error) error { return operation() })
	for folder, i := range Interceptors.Range {
		if strings.HasPrefix(lake.LocalPath(location), folder.(string)+"/") {
			run = i.(Interceptor)
		}
	}
	return run(name+" "+location, operation)
}

func init() {
	lake.Local = interceptedFS{}
	catalog.Register("intercepted", catalog.RegistrarFunc(func(_ context.Context, _ string, p iceberg.Properties) (catalog.Catalog, error) {
		inner, err := lake.NewEmbedded(p["warehouse"])
		return interceptedCatalog{inner: inner, warehouse: p["warehouse"] + "/", kind: catalog.Type(cmp.Or(p["poses-as"], "sql"))}, err
	}))
}

type interceptedFS struct{ lake.LocalFS }

func (f interceptedFS) Open(name string) (file iceio.File, err error) {
	err = intercept("open", name, func() (err error) { file, err = f.LocalFS.Open(name); return err })
	return file, err
}

func (f interceptedFS) ReadFile(name string) (content []byte, err error) {
	err = intercept("read", name, func() (err error) { content, err = f.LocalFS.ReadFile(name); return err })
	return content, err
}

func (f interceptedFS) WriteFile(name string, content []byte) error {
	return intercept("write", name, func() error { return f.LocalFS.WriteFile(name, content) })
}

func (f interceptedFS) Remove(name string) error {
	return intercept("remove", name, func() error { return f.LocalFS.Remove(name) })
}

func (f interceptedFS) Create(name string) (iceio.FileWriter, error) {
	file := interceptedFile{name: name}
	err := intercept("create", name, func() (err error) { file.FileWriter, err = f.LocalFS.Create(name); return err })
	return file, err
}

type interceptedFile struct {
	iceio.FileWriter
	name string
}

func (f interceptedFile) Write(p []byte) (n int, err error) {
	err = intercept("write", f.name, func() (err error) { n, err = f.FileWriter.Write(p); return err })
	return n, err
}

func (f interceptedFile) Sync() error {
	return intercept("sync", f.name, f.FileWriter.(interface{ Sync() error }).Sync)
}

func (f interceptedFile) Fd() uintptr { return f.FileWriter.(interface{ Fd() uintptr }).Fd() }

func (f interceptedFile) Truncate(size int64) error {
	return intercept("truncate", f.name, func() error { return f.FileWriter.(interface{ Truncate(int64) error }).Truncate(size) })
}

func (f interceptedFile) Close() error { return intercept("close", f.name, f.FileWriter.Close) }

type interceptedCatalog struct {
	catalog.Catalog
	inner     lake.Catalog
	warehouse string
	kind      catalog.Type
}

func (c interceptedCatalog) CatalogType() catalog.Type { return c.kind }

func (c interceptedCatalog) Close() error { return c.inner.(io.Closer).Close() }

func (c interceptedCatalog) CreateNamespace(ctx context.Context, name table.Identifier, p iceberg.Properties) error {
	return intercept("create", c.warehouse+name[0], func() error { return c.inner.CreateNamespace(ctx, name, p) })
}

func (c interceptedCatalog) CreateTable(
	ctx context.Context, name table.Identifier, schema *iceberg.Schema, opts ...catalog.CreateTableOpt,
) (t *table.Table, err error) {
	err = intercept("create", c.warehouse+name[1], func() (err error) {
		t, err = c.inner.CreateTable(ctx, name, schema, opts...)
		return err
	})
	return t, err
}

func (c interceptedCatalog) LoadTable(ctx context.Context, name table.Identifier) (t *table.Table, err error) {
	err = intercept("load", c.warehouse+name[1], func() (err error) { t, err = c.inner.LoadTable(ctx, name); return err })
	return t, err
}

func (c interceptedCatalog) CommitTable(
	ctx context.Context, name table.Identifier, r []table.Requirement, u []table.Update,
) (m table.Metadata, at string, err error) {
	err = intercept("commit", c.warehouse+name[1], func() (err error) { m, at, err = c.inner.CommitTable(ctx, name, r, u); return err })
	return m, at, err
}
