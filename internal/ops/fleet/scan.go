package fleet

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
)

// Files lists the contracts that some paths name: each file, and the YAML files of each folder. It goes on past an error.
func Files(paths []string) (files []string, err error) {
	for _, path := range paths {
		info, statErr := os.Stat(path)
		if statErr != nil {
			err = errors.Join(err, statErr)
			continue
		}
		if !info.IsDir() {
			files = append(files, filepath.Clean(path))
			continue
		}
		entries, readErr := os.ReadDir(path)
		err = errors.Join(err, readErr)
		for _, entry := range entries {
			extension := strings.ToLower(filepath.Ext(entry.Name()))
			if (extension == ".yaml" || extension == ".yml") && !strings.HasPrefix(entry.Name(), ".") && !entry.IsDir() {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
	}
	if err != nil {
		err = fault.Usagef("cannot list the contracts: %w", err)
	}
	return slices.Compact(slices.Sorted(slices.Values(files))), err
}

// version is what a file holds at one time: a contract, or a mistake.
type version struct {
	contract *contract.Contract
	err      error
	// text tells versions apart. It has the files that the contract names too.
	text string
}

// scan has a version for each file.
type scan map[string]version

func scanPaths(paths []string) (scan, error) {
	files, err := Files(paths)
	found := scan{}
	for _, file := range files {
		c, err := contract.Load(file)
		if err != nil {
			found[file] = version{err: err, text: err.Error()}
		} else {
			found[file] = version{contract: c, text: c.Bundle()}
		}
	}
	return found, err
}

func (s scan) agreesOn(file string, other scan) bool { return s[file].text == other[file].text }

func (s scan) equals(other scan) bool {
	return maps.EqualFunc(s, other, func(a, b version) bool { return a.text == b.text })
}

func (s scan) union(others ...scan) scan {
	all := maps.Clone(s)
	for _, other := range others {
		maps.Copy(all, other)
	}
	return all
}

// copyFrom makes a file what it is in another scan, which may lack it.
func (s scan) copyFrom(other scan, file string) {
	if v, isThere := other[file]; isThere {
		s[file] = v
	} else {
		delete(s, file)
	}
}
