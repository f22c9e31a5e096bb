package objects

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"

	iceio "github.com/apache/iceberg-go/io"
)

const (
	// smallObject is read with one request: metadata, manifests and most of a stream's data files.
	smallObject = 1 << 20
	// A request reaches further each time a read goes on where the last one
	// ended, so that a look at a file's head costs little and a scan few requests.
	firstRange, longestRange = 256 << 10, 64 << 20
	// attempts is how often a read is tried that brings nothing. The clients also retry by themselves.
	attempts = 3
)

// Reader reads one version of an object in ranges, and goes on after a broken
// connection. It is not safe for concurrent use.
type Reader struct {
	store  *Store
	object Object

	body io.ReadCloser // nil between requests
	// position is where body stands, end where it ends, and reach how long it was.
	position, end, reach int64
}

// NewReader returns a Reader of an object that List or Head described.
func (s *Store) NewReader(o Object) *Reader { return &Reader{store: s, object: o} }

// ReadAt returns an error that is ErrChanged or fs.ErrNotExist if that version is gone.
func (r *Reader) ReadAt(p []byte, offset int64) (n int, err error) {
	for failures := 0; n < len(p); {
		at := offset + int64(n)
		if at >= r.object.Bytes {
			return n, io.EOF
		}
		got, err := r.read(p[n:], at)
		n += got
		if got > 0 {
			failures = 0
		}
		if err == nil {
			continue
		}
		r.Close()
		failures++
		if failures == attempts || errors.Is(err, ErrChanged) || errors.Is(err, ErrRefused) || errors.Is(err, fs.ErrNotExist) {
			return n, failed("read", r.object.URI, err)
		}
	}
	return n, nil
}

func (r *Reader) read(p []byte, at int64) (int, error) {
	if r.body == nil || at != r.position || at == r.end {
		if err := r.request(at, int64(len(p))); err != nil {
			return 0, err
		}
	}
	n, err := io.ReadFull(r.body, p[:min(int64(len(p)), r.end-at)])
	r.position += int64(n)
	return n, err
}

func (r *Reader) request(at, least int64) error {
	r.Close()
	if r.reach = min(4*r.reach, longestRange); at != r.position || r.reach == 0 {
		r.reach = firstRange
	}
	r.position, r.end = at, min(at+max(r.reach, least), r.object.Bytes)
	bucket, key := split(r.object.URI)
	body, now, err := r.store.service.get(context.Background(), bucket, key, at, r.end-at)
	if err != nil {
		return err
	}
	r.body = body
	if now.Version != r.object.Version {
		return ErrChanged
	}
	return nil
}

// Close ends the request in hand.
func (r *Reader) Close() {
	if r.body != nil {
		_ = r.body.Close() // it was only read
		r.body = nil
	}
}

// Open opens an object for iceberg-go.
func (s *Store) Open(uri string) (iceio.File, error) {
	bucket, key := split(uri)
	body, o, err := s.service.get(context.Background(), bucket, key, 0, -1)
	if err != nil {
		return nil, failed("open", uri, err)
	}
	defer body.Close()
	o.URI = uri
	if o.Bytes > smallObject {
		f := &file{object: o, store: s, scan: s.NewReader(o)}
		f.SectionReader = io.NewSectionReader(f.scan, 0, o.Bytes)
		return f, nil
	}
	content := make([]byte, o.Bytes)
	if _, err := io.ReadFull(body, content); err != nil {
		return nil, failed("read", uri, err)
	}
	return &file{SectionReader: io.NewSectionReader(bytes.NewReader(content), 0, o.Bytes), object: o}, nil
}

type file struct {
	*io.SectionReader
	object Object
	// store and scan are nil if the object is in memory.
	store *Store
	scan  *Reader
}

// ReadAt makes requests of its own, since Parquet's columns are read side by side.
func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if f.scan == nil {
		return f.SectionReader.ReadAt(p, offset)
	}
	r := f.store.NewReader(f.object)
	defer r.Close()
	return r.ReadAt(p, offset)
}

func (f *file) Stat() (fs.FileInfo, error) { return info{f.object}, nil }

func (f *file) Close() error {
	if f.scan != nil {
		f.scan.Close()
	}
	return nil
}
