package fileio

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/objects"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// file is a file as a listing found it.
type file struct {
	// URI is the same for every spelling of its path.
	URI      string      `json:"uri"`
	Stat     ledger.Stat `json:"stat"`
	Identity string      `json:"identity"`
	// store is set for an object.
	store *objects.Store
}

func uriOf(path string) string {
	if objects.IsURI(path) {
		return path
	}
	return (&url.URL{Scheme: "file", Path: path}).String()
}

// pathOf returns the path that a file: URI names, and a plain path as it is.
func pathOf(uri string) string {
	if u, err := url.Parse(uri); err == nil && u.Scheme == "file" && u.Path != "" {
		return u.Path
	}
	return uri
}

func fileOf(path string, info fs.FileInfo) file {
	f := file{URI: uriOf(path), Stat: ledger.Stat{Size: info.Size(), ModTime: info.ModTime().UnixNano()}}
	if system, ok := info.Sys().(*syscall.Stat_t); ok {
		f.Identity, f.Stat.ChangeTime = fmt.Sprintf("%d:%d", system.Dev, system.Ino), changeTime(system)
	}
	return f
}

// statPath describes the regular file at a file: URI, if there is one.
func statPath(uri string) (f file, exists bool) {
	info, err := os.Stat(pathOf(uri))
	if err != nil || !info.Mode().IsRegular() {
		return file{}, false
	}
	return fileOf(pathOf(uri), info), true
}

func canonical(path string) (string, error) {
	// Abs would cut "link/.." short before the link is followed.
	if !filepath.IsAbs(path) {
		here, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = here + string(filepath.Separator) + path
	}
	return filepath.EvalSymlinks(path)
}

// canonicalAsFarAsItExists is canonical for a path whose last names may be gone.
func canonicalAsFarAsItExists(path string) string {
	path = filepath.Clean(path)
	resolved, err := canonical(path)
	if parent := filepath.Dir(path); err != nil && parent != path {
		return filepath.Join(canonicalAsFarAsItExists(parent), filepath.Base(path))
	}
	return resolved
}

// listing gathers the files that sources name, each once.
type listing struct {
	files, folders []file
	passedOver     source.PassedOver
	sourceErrors   []batch.SourceError
	// missing are the errors of sources that name nothing.
	missing []batch.SourceError
	// visited has canonical paths, and the identities of files, which hard links share.
	visited map[string]bool
	// passed has the paths that passedOver counts.
	passed map[string]bool
	except []string
	lake   lake.Config
	// err is an outage, after which the listing is not whole.
	err error
}

// list finds the files of sources. Those under the paths in except are passed over.
func list(config lake.Config, sources, except []string) *listing {
	l := &listing{visited: map[string]bool{}, passed: map[string]bool{}, lake: config}
	for _, path := range except {
		if objects.IsURI(path) {
			l.except = append(l.except, canonicalObject(path))
		} else if path, err := canonical(path); err == nil {
			l.except = append(l.except, path)
		}
	}
	all := l.except
	for _, source := range sources {
		// A source that is named within the warehouse is meant.
		named := canonicalObject(source)
		if base, _ := doublestar.SplitPattern(pathOf(source)); !objects.IsURI(source) {
			if named, _ = canonical(pathOf(source)); named == "" {
				named, _ = canonical(base)
			}
		}
		l.except = slices.DeleteFunc(slices.Clone(all), func(except string) bool {
			return strings.HasPrefix(strings.TrimSuffix(named, "/"), except+"/")
		})
		if objects.IsURI(source) {
			l.addObjects(source)
		} else {
			l.addSource(source)
		}
	}
	if len(sources) > 1 {
		l.dropTemporaryCopies()
	}
	return l
}

// dropTemporaryCopies passes over a temporary name beside its final one. A shell that expands * spells both out.
func (l *listing) dropTemporaryCopies() {
	l.files = slices.DeleteFunc(l.files, func(f file) bool {
		final, isTemporary := finalName(pathOf(f.URI))
		isCopy := isTemporary && l.visited[final]
		if isCopy {
			l.countPassedOver(pathOf(f.URI))
		}
		return isCopy
	})
}

func schemeHint(source string) string {
	if regexp.MustCompile(`^[^/]+:[0-9]+/[^/]+$`).MatchString(source) {
		return "; a topic is written kafka://" + source
	}
	return ""
}

func (l *listing) addSource(source string) {
	path := pathOf(source)
	if _, err := os.Lstat(path); err == nil || !strings.ContainsAny(path, "*?[{") {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			l.missing = append(l.missing, batch.SourceError{Source: source, Message: doesNotExist + schemeHint(source)})
		} else {
			l.add(path)
		}
		return
	}
	matches, err := doublestar.FilepathGlob(path, doublestar.WithFailOnIOErrors(), doublestar.WithNoFollow())
	if err != nil {
		l.addError(source, err)
		return
	}
	slices.Sort(matches)
	base, _ := doublestar.SplitPattern(path)
	l.watchFolder(base)
	isMatched, pattern := false, filepath.Clean(path)
	for i, match := range matches {
		if i == 0 || filepath.Dir(match) != filepath.Dir(matches[i-1]) {
			l.watchFolder(filepath.Dir(match))
		}
		if isPassedOverMatch(pattern, match, false) && (isPassedOverMatch(pattern, match, true) || !isFolder(match)) {
			if resolved, err := canonical(match); err == nil {
				l.passOver(resolved)
			}
			continue
		}
		isMatched = true
		l.add(match)
	}
	if !isMatched {
		l.missing = append(l.missing, batch.SourceError{Source: source, Message: noMatch})
	}
}

const noMatch, doesNotExist = "no file matches it", "it does not exist"

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// watchFolder notes a folder in which a glob may get more matches.
func (l *listing) watchFolder(path string) {
	if info, err := os.Stat(path); err == nil {
		if path, err := canonical(path); err == nil {
			l.folders = append(l.folders, fileOf(path, info))
		}
	}
}

// countedPerFolder bounds the walk of a hidden folder, which may be a repository or a snapshot of the whole disk.
const countedPerFolder = 10_000

// passOver counts a file, or the files in a folder.
func (l *listing) passOver(path string) {
	entries := 0
	_ = filepath.WalkDir(path, func(inner string, entry fs.DirEntry, err error) error { // the visit returns no error
		entries++
		switch {
		case entries > countedPerFolder || l.isExcepted(inner):
			return fs.SkipAll
		case err == nil && !entry.IsDir() && !l.passed[inner] && !l.visited[inner]:
			l.passed[inner] = true
			l.countPassedOver(inner)
		}
		return nil
	})
}

func (l *listing) isExcepted(path string) bool {
	return slices.ContainsFunc(l.except, func(except string) bool {
		rest, ok := strings.CutPrefix(path, except)
		return ok && (rest == "" || rest[0] == filepath.Separator)
	})
}

func (l *listing) addError(source string, err error) {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	l.sourceErrors = append(l.sourceErrors, batch.SourceError{Source: source, Message: err.Error()})
}

func (l *listing) add(path string) {
	resolved, err := canonical(path)
	if err != nil {
		l.addError(path, err)
		return
	}
	l.addCanonical(resolved)
}

func (l *listing) addCanonical(path string) {
	if l.visited[path] || l.isExcepted(path) {
		return
	}
	l.visited[path] = true
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist): // removed since its folder was read
	case err != nil:
		l.addError(path, err)
	case info.IsDir():
		l.folders = append(l.folders, fileOf(path, info))
		l.addFolder(path)
	case info.Mode().IsRegular():
		if f := fileOf(path, info); !l.visited[f.Identity] {
			l.files, l.visited[f.Identity] = append(l.files, f), f.Identity != ""
		}
	}
}

func (l *listing) addFolder(path string) {
	entries, err := os.ReadDir(path)
	if err != nil {
		l.addError(path, err)
	}
	for _, entry := range entries {
		switch inner := filepath.Join(path, entry.Name()); {
		case isPassedOver(entry.Name(), false) && (isPassedOver(entry.Name(), true) || !isFolder(inner)):
			l.passOver(inner)
		case entry.Type()&fs.ModeSymlink != 0:
			l.add(inner)
		default:
			l.addCanonical(inner)
		}
	}
}

// siblings lists the files in the same folder as a URI, where rotation puts a log.
func siblings(uri string) (files []file) {
	if objects.IsURI(uri) {
		return nil
	}
	folder := filepath.Dir(pathOf(uri))
	entries, _ := os.ReadDir(folder) // if it cannot be read, the log is reported as changed
	for _, entry := range entries {
		// An editor's backup has the old bytes and the old inode, but the file that it leaves is no new log.
		if _, isTemporary := finalName(entry.Name()); isTemporary || !entry.Type().IsRegular() {
			continue
		}
		if f, exists := statPath(uriOf(filepath.Join(folder, entry.Name()))); exists {
			files = append(files, f)
		}
	}
	return files
}

func (l *listing) countPassedOver(path string) {
	_, isTemporary := finalName(nameOf(path))
	l.passedOver.Add(path, isTemporary)
}
