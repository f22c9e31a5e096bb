package properties

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/internal/base/fault"
)

// OfCatalog returns the properties of a named catalog, and the names of all that
// are set up. Each of these overrides those before it: .iceberg-go.yaml,
// .pyiceberg.yaml, a file in their form if one is named, and PyIceberg's variables.
func OfCatalog(name, file string) (_ Properties, names []string, err error) {
	if name == "" {
		return Properties{}, nil, nil
	}
	home, _ := os.UserHomeDir() // a worker may have none
	catalogs := map[string]Properties{}
	for _, candidates := range [][]string{
		within(".iceberg-go.yaml", os.Getenv("GOICEBERG_HOME"), home), within(".pyiceberg.yaml", os.Getenv("PYICEBERG_HOME"), home, "."),
	} {
		for _, candidate := range candidates {
			if err := readCatalogs(candidate, catalogs); err == nil {
				break
			} else if !errors.Is(err, fs.ErrNotExist) {
				return nil, nil, err
			}
		}
	}
	if file != "" {
		if err := readCatalogs(file, catalogs); err != nil {
			return nil, nil, err
		}
	}
	for _, variable := range os.Environ() {
		key, value, _ := strings.Cut(variable, "=")
		if key, ok := strings.CutPrefix(strings.ToLower(key), "pyiceberg_catalog__"); ok {
			catalog, key, _ := strings.Cut(strings.NewReplacer("__", ".", "_", "-").Replace(key), ".")
			set(catalogs, catalog, key, value)
		}
	}
	names = slices.Sorted(maps.Keys(catalogs))
	if found := catalogs[strings.ToLower(name)]; found != nil {
		return found, append(names, name), nil
	}
	return Properties{}, names, nil
}

func within(name string, folders ...string) (paths []string) {
	for _, folder := range folders {
		if folder != "" {
			paths = append(paths, filepath.Join(folder, name))
		}
	}
	return paths
}

func set(catalogs map[string]Properties, catalog, key, value string) {
	if catalog = strings.ToLower(catalog); catalogs[catalog] == nil {
		catalogs[catalog] = Properties{}
	}
	if key == "aws-profile" { // iceberg-go's name
		key = "client.profile-name"
	}
	catalogs[catalog][key] = value
}

var yamlLine = regexp.MustCompile(`line [0-9]+:`)

func readCatalogs(file string, catalogs map[string]Properties) error {
	text, err := read(file, "the catalog's settings")
	if err != nil {
		return err
	}
	var document struct{ Catalog map[string]yaml.Node }
	if err := yaml.Unmarshal(text, &document); err != nil { // its message may quote a secret
		return fault.Usagef("%s:%s is not YAML with a mapping of names under `catalog:`",
			file, strings.TrimPrefix(yamlLine.FindString(err.Error()), "line "))
	}
	var flatten func(catalog, key string, node yaml.Node, depth int)
	flatten = func(catalog, key string, node yaml.Node, depth int) {
		var inner map[string]yaml.Node
		var value string
		if node.Decode(&inner) == nil && depth < 8 {
			for name, node := range inner {
				flatten(catalog, strings.TrimPrefix(key+"."+strings.ToLower(name), "."), node, depth+1)
			}
		} else if node.Decode(&value) == nil {
			set(catalogs, catalog, key, value)
		}
	}
	for catalog, node := range document.Catalog {
		flatten(catalog, "", node, 0)
	}
	return nil
}
