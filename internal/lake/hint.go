package lake

import (
	"context"
	"os"
	"path"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
)

// versionHint is the file in a table's metadata folder by which an engine reads it without a catalog.
// A Hadoop catalog puts a version's number there, and one in SQLite the name of the metadata file.
const versionHint = "version-hint.text"

func readHint(folder string) string {
	hint, _ := os.ReadFile(LocalPath(folder + "/" + versionHint)) // there may be none
	return strings.TrimSpace(string(hint))
}

// writeHint ignores errors, since the commit has been made, and the next one writes the hint again.
func writeHint(folder, version string) {
	draft := LocalPath(folder + "/" + uuid.NewString() + "-version-hint.temp")
	if os.WriteFile(draft, []byte(version), 0o666) == nil {
		_ = os.Remove(LocalPath(folder + "/." + versionHint + ".crc")) // Hadoop's checksum of the old one
		_ = os.Rename(draft, LocalPath(folder+"/"+versionHint))
	}
}

// renewHint looks at the catalog again after it has written, so that of two rivals the later version stays.
func (p *sqlPointers) renewHint(ctx context.Context, name table.Identifier) {
	for written := ""; p.file != ""; {
		location, err := p.current(ctx, name)
		folder, version := strings.TrimSuffix(location, "/"+path.Base(location)), strings.TrimSuffix(path.Base(location), ".metadata.json")
		if err != nil || !strings.HasPrefix(location, "file:") || version == written || version == readHint(folder) {
			return
		}
		writeHint(folder, version)
		written = version
	}
}

// RenewHint mends a version hint that a kill or another engine has left behind.
func (t *Table) RenewHint(ctx context.Context) {
	if c, isOurs := t.lake.catalog.(*pointerCatalog); isOurs {
		if p, isSQL := c.pointers.(*sqlPointers); isSQL {
			p.renewHint(ctx, t.Identifier())
		}
	}
}
