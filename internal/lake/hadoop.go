package lake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/sluice/sluice/internal/base/fault"
)

// hadoopPointers is the catalog that Flink's catalog-type=hadoop makes. A
// table's current metadata is its highest metadata/vN.metadata.json, and
// version-hint.text says where to start looking. A commit is a hard link, which
// fails if the name is taken, also over NFS.
type hadoopPointers struct{ warehouse string }

var versionName = regexp.MustCompile(`^v([0-9]+)(\.gz\.metadata\.json|\.metadata\.json(\.gz)?)$`)

var otherVersionName = regexp.MustCompile(`^[0-9]{5}-.*\.metadata\.json$`)

func (hadoopPointers) Close() error              { return nil }
func (hadoopPointers) CatalogType() catalog.Type { return catalog.Hadoop }

func (hadoopPointers) CreateNamespace(context.Context, table.Identifier, iceberg.Properties) error {
	return nil // it is the folder that its first table makes
}

func (p hadoopPointers) folder(name table.Identifier) string {
	return p.warehouse + "/" + strings.Join(name, "/")
}

func (p hadoopPointers) folderOf(_ context.Context, name table.Identifier) (string, error) {
	entries, _ := os.ReadDir(LocalPath(p.folder(name) + "/metadata")) // most likely there is none
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return otherVersionName.MatchString(e.Name()) }) {
		return "", folderTaken(p.folder(name), "another kind of catalog; name that one")
	}
	return p.folder(name), nil
}

func versionOf(name string) (version int) {
	if match := versionName.FindStringSubmatch(path.Base(name)); match != nil {
		version, _ = strconv.Atoi(match[1])
	}
	return version
}

// versionFile returns the location of a version, or nothing if it is not there.
func versionFile(folder string, version int) (string, error) {
	for _, suffix := range []string{".metadata.json", ".gz.metadata.json", ".metadata.json.gz"} {
		location := fmt.Sprintf("%s/v%d%s", folder, version, suffix)
		if _, err := os.Stat(LocalPath(location)); !errors.Is(err, fs.ErrNotExist) {
			return location, err
		}
	}
	return "", nil
}

func (p hadoopPointers) current(_ context.Context, name table.Identifier) (string, error) {
	folder := p.folder(name) + "/metadata"
	version, _ := strconv.Atoi(readHint(folder)) // without it, the folder is listed
	location, err := versionFile(folder, version)
	if err == nil && location == "" {
		version, location, err = highestVersion(folder)
	}
	for next := location; err == nil && next != ""; next, err = versionFile(folder, version) {
		location, version = next, version+1
	}
	return location, err
}

func highestVersion(folder string) (version int, location string, err error) {
	entries, err := os.ReadDir(LocalPath(folder))
	for _, entry := range entries {
		if v := versionOf(entry.Name()); v > version {
			version, location = v, folder+"/"+entry.Name()
		}
	}
	if errors.Is(err, fs.ErrNotExist) || err == nil && version == 0 {
		err = ErrNoTable
	}
	return version, location, err
}

func (p hadoopPointers) advance(_ context.Context, name table.Identifier, base, _ string, save func(string) error) (string, error) {
	folder, version := p.folder(name)+"/metadata", versionOf(base)+1
	draft, location := folder+"/"+uuid.NewString()+".metadata.json", fmt.Sprintf("%s/v%d.metadata.json", folder, version)
	defer os.Remove(LocalPath(draft))
	if err := save(draft); err != nil {
		return "", err
	}
	if taken, err := versionFile(folder, version); err != nil || taken != "" {
		return "", err
	}
	switch err := (LocalFS{}).RenameNoReplace(draft, location); {
	case errors.Is(err, fs.ErrExist):
		return "", nil
	case errors.Is(err, errors.ErrUnsupported), errors.Is(err, syscall.EPERM):
		return "", fault.Usagef(
			"the file system of %s has no hard links, so a Hadoop catalog cannot commit atomically there; use a REST, SQL or Glue catalog",
			p.warehouse)
	case err != nil:
		return "", err
	}
	// Engines delete the oldest versions first. If the base is gone, this name may have been used and freed before.
	if _, err := os.Stat(LocalPath(base)); base != "" && err != nil {
		return "", fmt.Errorf("version %d may have come too late: %w", version, err)
	}
	writeHint(folder, strconv.Itoa(version))
	return location, nil
}
