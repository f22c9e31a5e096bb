package fileio

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/framing"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/objects"
	"github.com/sluice/sluice/internal/schemas/batch"
)

// canonicalObject spells Hadoop's names for S3 as everyone else does.
func canonicalObject(uri string) string {
	if scheme, rest, _ := strings.Cut(uri, "://"); scheme == "s3a" || scheme == "s3n" {
		return "s3://" + rest
	}
	return uri
}

// objectFile has whole seconds, which is all that some of a store's answers give.
func objectFile(store *objects.Store, o objects.Object) file {
	return file{URI: o.URI, Stat: ledger.Stat{Size: o.Bytes, ModTime: o.Modified.Unix() * 1e9}, Identity: o.URI + "@" + o.Version, store: store}
}

func (f file) object() objects.Object {
	return objects.Object{URI: f.URI, Bytes: f.Stat.Size, Version: strings.TrimPrefix(f.Identity, f.URI+"@")}
}

// objectReader reads the version that was listed, or says that it is stale.
type objectReader struct{ *objects.Reader }

func (r objectReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := r.Reader.ReadAt(p, offset)
	if errors.Is(err, objects.ErrChanged) || errors.Is(err, fs.ErrNotExist) {
		err = &fs.PathError{Op: "read", Path: "an object", Err: errStale} // which no decompressor takes for damage
	} else if errors.Is(err, objects.ErrRefused) {
		err = &fs.PathError{Op: "read", Path: "an object", Err: &framing.Unreadable{Why: errors.Unwrap(err).Error()}}
	}
	return n, err
}

func (r objectReader) Close() error {
	r.Reader.Close()
	return nil
}

// addObjects adds an object, all under a folder, or all that a glob matches.
func (l *listing) addObjects(source string) {
	store, err := l.lake.Objects(source)
	found, isGlob := 0, strings.ContainsAny(source, "*?[{")
	if err == nil {
		err = eachObject(store, canonicalObject(source), isGlob, func(o objects.Object) {
			isWithin := func(except string) bool { return strings.HasPrefix(o.URI, except+"/") }
			if found++; !l.visited[o.URI] && !slices.ContainsFunc(l.except, isWithin) {
				l.files, l.visited[o.URI] = append(l.files, objectFile(store, o)), true
			}
		})
	}
	switch {
	case err != nil && fault.ClassOf(err) == fault.Lasting:
		l.missing = append(l.missing, troubleOf(file{URI: source}, err))
	case err != nil:
		l.err = err
	case found == 0: // a store has no empty folders, so a follower waits for the first object
		l.missing = append(l.missing, batch.Trouble{Source: source, Message: noMatch})
	}
}

func eachObject(store *objects.Store, source string, isGlob bool, visit func(objects.Object)) error {
	if strings.Count(source, "/") > 2 && !strings.HasSuffix(source, "/") {
		if o, err := store.Head(source); err == nil {
			visit(o)
			return nil
		} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, objects.ErrRefused) { // a role may list only under a prefix
			return err
		}
	}
	pattern := strings.TrimSuffix(source, "/")
	prefix := pattern + "/"
	if isGlob {
		prefix = source[:strings.IndexAny(source, `*?[{\`)]
	}
	folder := prefix[:strings.LastIndex(prefix, "/")+1]
	if pattern = strings.TrimPrefix(pattern+"/", folder); isGlob && (!doublestar.ValidatePattern(pattern) || strings.Count(folder, "/") < 3) {
		return fault.Lastingf("it is no pattern of names within one bucket")
	}
	return store.List(prefix, func(o objects.Object) error {
		name := strings.TrimPrefix(o.URI, folder)
		if !isHiddenMatch(pattern, name) && (!isGlob || matchesOrIsWithin(strings.TrimSuffix(pattern, "/"), name)) {
			visit(o)
		}
		return nil
	})
}

func matchesOrIsWithin(pattern, name string) bool {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if doublestar.MatchUnvalidated(pattern, name) {
			return true
		}
	}
	return false
}
