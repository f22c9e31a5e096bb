package fileio

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake/objects"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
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
	return file{
		URI: o.URI, Stat: ledger.Stat{Size: o.Bytes, ModTime: o.Modified.Unix() * 1e9}, Identity: o.URI + "@" + o.Version, store: store,
	}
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
	found, first := 0, len(l.files)
	if err == nil {
		err = eachObject(store, canonicalObject(source), func(o objects.Object, isPassedOver bool) {
			isExcepted := slices.ContainsFunc(l.except, func(except string) bool { return strings.HasPrefix(o.URI, except+"/") })
			if !isPassedOver {
				found++
			}
			switch {
			case isExcepted || l.visited[o.URI] || o.Bytes == 0 && strings.HasSuffix(o.URI, "_$folder$"): // EMR marks a folder so
			case !isPassedOver:
				l.files, l.visited[o.URI] = append(l.files, objectFile(store, o)), true
			case !l.passed[o.URI]:
				l.passed[o.URI] = true
				l.countPassedOver(o.URI)
			}
		})
	}
	l.files = append(l.files[:first], withoutFolderMarkers(l.files[first:])...)
	switch {
	case err != nil && fault.ClassOf(err) == fault.Permanent:
		l.missing = append(l.missing, sourceErrorOf(file{URI: source}, err))
	case err != nil:
		l.err = err
	case found == 1 && len(l.files) == first+1 && isFolderMarker(l.files[first], source):
		l.files = l.files[:first]
		l.missing = append(l.missing, batch.SourceError{Source: source,
			Message: "it is an empty object, and the store lists nothing under its name; " +
				"MinIO hides a folder behind such an object, so delete the object"})
	case found == 0: // a store has no empty folders, so a follower waits for the first object
		l.missing = append(l.missing, batch.SourceError{Source: source, Message: noMatch})
	}
}

// isFolderMarker reports whether a source that is named like a folder is an empty object.
func isFolderMarker(f file, source string) bool {
	return f.URI == canonicalObject(source) && f.Stat.Size == 0 && path.Ext(f.URI) == ""
}

// withoutFolderMarkers drops the empty objects that have the name of a folder, as some tools make one for each.
func withoutFolderMarkers(files []file) []file {
	if !slices.ContainsFunc(files, func(f file) bool { return f.Stat.Size == 0 }) {
		return files
	}
	folders := map[string]bool{}
	for _, f := range files {
		for uri := f.URI; strings.Contains(uri, "/") && !folders[uri[:strings.LastIndexByte(uri, '/')]]; {
			uri = uri[:strings.LastIndexByte(uri, '/')]
			folders[uri] = true
		}
	}
	return slices.DeleteFunc(files, func(f file) bool { return f.Stat.Size == 0 && folders[f.URI] })
}

// eachObject visits what a source names. One name can be that of an object and of a folder, and then it names both.
func eachObject(store *objects.Store, source string, visit func(o objects.Object, isPassedOver bool)) error {
	if strings.Count(source, "/") > 2 && !strings.HasSuffix(source, "/") {
		o, err := store.Head(source)
		if err == nil {
			visit(o, false)
			// A role may be allowed to read an object, and not to list.
			if err := eachListed(store, source, false, visit); !errors.Is(err, objects.ErrRefused) || o.Bytes == 0 {
				return err
			}
			return nil
		} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, objects.ErrRefused) { // a role may list only under a prefix
			return err
		}
	}
	return eachListed(store, source, strings.ContainsAny(source, "*?[{"), visit)
}

func eachListed(store *objects.Store, source string, isGlob bool, visit func(o objects.Object, isPassedOver bool)) error {
	pattern := strings.TrimSuffix(source, "/")
	prefix := pattern + "/"
	if isGlob {
		prefix = source[:strings.IndexAny(source, `*?[{\`)]
	}
	folder := prefix[:strings.LastIndex(prefix, "/")+1]
	if pattern = strings.TrimPrefix(pattern+"/", folder); isGlob &&
		(!doublestar.ValidatePattern(pattern) || strings.Count(folder, "/") < 3) {
		return fault.Permanentf("it is no pattern of names within one bucket")
	}
	return store.List(prefix, func(o objects.Object) error {
		name := strings.TrimPrefix(o.URI, folder)
		if !isGlob || matchesOrIsWithin(strings.TrimSuffix(pattern, "/"), name) {
			visit(o, isPassedOverMatch(pattern, name, false))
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
