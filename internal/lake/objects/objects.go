// Package objects reads and writes S3 and GCS, as a warehouse and as a source.
//
// iceberg-go's own clients are made anew, with a search for credentials, each
// time a table is loaded, and cannot tie a read to one version of an object.
package objects

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	iceio "github.com/apache/iceberg-go/io"
)

var schemes = map[string]func(map[string]string) (service, error){"s3": newS3, "s3a": newS3, "s3n": newS3, "gs": newGCS}

// OfferToIceberg gives iceberg-go a driver for each store that the program has given it none for.
// Its REST and Glue clients take storage, and the credentials that a catalog vends, in no other way.
var OfferToIceberg = sync.OnceFunc(func() {
	for scheme := range schemes {
		if slices.Contains(iceio.GetRegisteredSchemes(), scheme) {
			continue
		}
		iceio.Register(scheme, func(_ context.Context, _ *url.URL, properties map[string]string) (iceio.IO, error) {
			return At(scheme+"://", properties)
		})
	}
})

// IsURI reports whether a location is in an object store.
func IsURI(uri string) bool {
	scheme, _, hasScheme := strings.Cut(uri, "://")
	return hasScheme && schemes[scheme] != nil
}

// Object is one version of an object. Its URI is literal, with no percent-escapes.
type Object struct {
	URI      string
	Bytes    int64
	Modified time.Time
	// Version is S3's ETag or GCS's generation.
	Version string
}

// service is what S3 and GCS have in common. An object that is not there is fs.ErrNotExist.
type service interface {
	head(ctx context.Context, bucket, key string) (Object, error)
	// get reads length bytes from an offset, or with -1 the rest. Bytes is set only for a read of all.
	get(ctx context.Context, bucket, key string, offset, length int64) (io.ReadCloser, Object, error)
	// list gives each object's key as its URI, in order, from about the key after on.
	list(ctx context.Context, bucket, prefix, after string, visit func(Object) error) error
	create(ctx context.Context, bucket, key string) io.WriteCloser
	remove(ctx context.Context, bucket, key string) error
}

// Store is a client of one service, for all its buckets.
type Store struct{ service service }

// maxStores bounds the cache beside a catalog that hands out new credentials with every answer.
const maxStores = 64

var stores = struct {
	sync.Mutex
	bySettings map[string]*Store
}{bySettings: map[string]*Store{}}

// At returns the store of a URI, set up by Iceberg's properties for it.
func At(uri string, properties map[string]string) (*Store, error) {
	scheme, _, _ := strings.Cut(uri, "://")
	settings := maps.Clone(properties)
	maps.DeleteFunc(settings, func(name, _ string) bool {
		group, _, _ := strings.Cut(name, ".")
		return group != "s3" && group != "gcs" && group != "client"
	})
	key := fmt.Sprint(scheme, settings)
	stores.Lock()
	defer stores.Unlock()
	if stores.bySettings[key] == nil {
		if err := checkSecurity(settings); err != nil {
			return nil, err
		}
		connected, err := schemes[scheme](settings)
		if err != nil {
			return nil, err
		}
		if len(stores.bySettings) >= maxStores {
			clear(stores.bySettings)
		}
		stores.bySettings[key] = &Store{connected}
	}
	return stores.bySettings[key], nil
}

func split(uri string) (bucket, key string) {
	_, rest, _ := strings.Cut(uri, "://")
	bucket, key, _ = strings.Cut(rest, "/")
	return bucket, key
}

// ErrChanged says that an object was replaced while it was read.
var ErrChanged = errors.New("it was replaced while it was read")

// ErrRefused is within the error for a request that the store will not serve.
var ErrRefused = errors.New("the store refuses it")

// failed names the object in an error. A connection's EOF must not pass for the end of the data.
func failed(operation, uri string, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New(err.Error())
	}
	return &fs.PathError{Op: operation, Path: uri, Err: err}
}

// Head describes the object at a URI.
func (s *Store) Head(uri string) (Object, error) {
	bucket, key := split(uri)
	o, err := s.service.head(context.Background(), bucket, key)
	o.URI = uri
	return o, failed("stat", uri, err)
}

// Stat is Head, as iceberg-go has it.
func (s *Store) Stat(uri string) (fs.FileInfo, error) {
	o, err := s.Head(uri)
	return info{o}, err
}

// List visits the objects whose URIs begin with a prefix, in order, a page at a time.
func (s *Store) List(prefix string, visit func(Object) error) error {
	return s.ListAfter(prefix, "", visit)
}

// ListAfter is List for the objects whose URIs sort after another.
func (s *Store) ListAfter(prefix, after string, visit func(Object) error) error {
	bucket, start := split(prefix)
	_, afterKey := split(after)
	root := strings.TrimSuffix(strings.TrimSuffix(prefix, start), "/") + "/"
	return failed("list", prefix, s.service.list(context.Background(), bucket, start, afterKey, func(o Object) error {
		if o.URI <= afterKey || strings.HasSuffix(o.URI, "/") { // the latter is what a console makes for a folder
			return nil
		}
		o.URI = root + o.URI
		return visit(o)
	}))
}

// WalkDir visits the objects under a folder, and no folders.
func (s *Store) WalkDir(root string, visit fs.WalkDirFunc) error {
	return s.List(strings.TrimSuffix(root, "/")+"/", func(o Object) error { return visit(o.URI, fs.FileInfoToDirEntry(info{o}), nil) })
}

// Remove deletes an object.
func (s *Store) Remove(uri string) error {
	bucket, key := split(uri)
	return failed("remove", uri, s.service.remove(context.Background(), bucket, key))
}

// Create begins an object, which appears whole when it is closed.
func (s *Store) Create(uri string) (iceio.FileWriter, error) {
	bucket, key := split(uri)
	return writer{s.service.create(context.Background(), bucket, key), uri}, nil
}

// WriteFile writes a whole object.
func (s *Store) WriteFile(uri string, content []byte) error {
	out, err := s.Create(uri)
	if err == nil {
		_, err = out.Write(content)
	}
	if err != nil {
		return err
	}
	return out.Close()
}

// partBytes is how much of an upload is held in memory, and sent again after a failure.
const partBytes = 8 << 20

type writer struct {
	out io.WriteCloser
	uri string
}

func (w writer) Write(p []byte) (int, error) {
	n, err := w.out.Write(p)
	return n, failed("write", w.uri, err)
}

func (w writer) ReadFrom(in io.Reader) (int64, error) { return io.Copy(struct{ io.Writer }{w}, in) }
func (w writer) Close() error                         { return failed("write", w.uri, w.out.Close()) }

type info struct{ Object }

func (i info) Name() string       { return path.Base(i.URI) }
func (i info) Size() int64        { return i.Bytes }
func (i info) Mode() fs.FileMode  { return 0o444 }
func (i info) ModTime() time.Time { return i.Modified }
func (i info) IsDir() bool        { return false }
func (i info) Sys() any           { return nil }
