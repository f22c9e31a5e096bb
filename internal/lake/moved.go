package lake

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/base/fault"
)

// checkPlace names a local warehouse that was moved, restored elsewhere or copied, since Iceberg's
// paths are absolute. It takes the result of loading a table.
func (l *Lake) checkPlace(loaded *table.Table, err error) error {
	var folder string
	if missing, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrNotExist) {
		folder = filepath.Dir(filepath.Dir(missing.Path)) // it is a file in the table's metadata
	} else if err == nil && (l.config.IsEmbedded() || l.catalog.CatalogType() == catalog.Hadoop) {
		folder = loaded.Location()
	}
	if folder == "" || !IsLocal(folder) || l.config.Warehouse == "" || !IsLocal(l.config.Warehouse) {
		return nil
	}
	folder = LocalPath(folder)
	was, now := filepath.Dir(filepath.Dir(folder)), LocalPath(l.config.Warehouse)
	if was == now {
		return nil
	}
	here, hereErr := os.Stat(filepath.Join(now, strings.TrimPrefix(folder, was)))
	there, thereErr := os.Stat(folder)
	link := "ln -s " + quoted(now) + " " + quoted(was)
	switch _, wasErr := os.Lstat(was); {
	case hereErr != nil || thereErr == nil && os.SameFile(here, there):
		return nil //nolint:nilerr // a table that has no folder in this warehouse was made elsewhere, and has not moved
	case wasErr == nil:
		return fault.Permanentf("the warehouse was copied: its tables still name their files under %s. Use that one or, to go on with this one, run: mv %s %s && %s",
			was, quoted(was), quoted(was+".before"), link)
	}
	return fault.Permanentf("the warehouse was moved: its tables name their files under %s. Move it back or, to go on here, run: mkdir -p %s && %s",
		was, quoted(filepath.Dir(was)), link)
}

// quoted makes a path one word of a shell.
func quoted(path string) string { return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'" }
