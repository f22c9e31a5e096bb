//go:build integration

package integration

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/lake/objects"
)

// bucket is a folder of a store, as one test's source.
type bucket struct {
	*fixture
	store
	client *objects.Store
	folder string
}

func (b *bucket) put(name, text string) string {
	b.must(b.client.WriteFile(b.folder+name, []byte(text)))
	return b.folder + name
}

// through makes the stream's commands reach the store by way of a proxy.
func (b *bucket) through(admit func(http.ResponseWriter, *http.Request) bool, amend func(*http.Response) error) {
	proxy := b.proxyTo(b.endpoint, admit, amend)
	for _, option := range b.options {
		b.deployment = append(b.deployment, "--catalog-option", strings.Replace(option, b.endpoint, proxy, 1))
	}
}

func TestWithObjectStores(t *testing.T) {
	servers := newFixture(t)
	for kind, at := range map[string]store{"S3": servers.startMinIO(), "GCS": servers.startFakeGCS()} {
		for name, check := range map[string]func(*bucket){
			"sources are named as files are":         namedAsFilesAre,
			"a listing has many pages":               manyPages,
			"an empty object hides no folder":        folderMarkers,
			"objects change":                         objectsChange,
			"a large object is read in ranges":       rangesThroughBrokenConnections,
			"an object is replaced while read":       replacedWhileRead,
			"a large upload comes back the same":     largeUpload,
			"a forbidden object holds no other up":   forbiddenObject,
			"an outage makes no copy new":            copyInAnOutage,
			"a pipe outlasts the warehouse's outage": pipeInAnOutage,
			"a follower needs no last line's end":    followsObjects,
		} {
			t.Run(kind+"/"+name, func(t *testing.T) {
				b := &bucket{fixture: newFixture(t), store: at, folder: fmt.Sprintf("%s/in %d/", at.root, rand.Int())}
				var err error
				b.client, err = objects.At(at.root, asProperties(at.options))
				b.must(err)
				for _, option := range at.options {
					b.deployment = append(b.deployment, "--catalog-option", option)
				}
				check(b)
			})
		}
	}
}

func namedAsFilesAre(b *bucket) {
	b.put("a/1 +%20é#?.jsonl", orders(0, 10))
	b.put("a/deep/2.gz", gzipped(orders(10, 20)))
	b.put("ab", orders(20, 30))
	b.put("b/day=1/3.jsonl", orders(30, 40))
	b.put("b/empty", "")
	for _, hidden := range []string{"a/_SUCCESS", "a/.tmp/x", "b/_x.jsonl"} {
		b.put(hidden, orders(0, 10))
	}
	b.ingest(9, 1, b.folder+"a/1 +%20é#?.jsonl")
	b.ingest(9, 1, b.folder+"a")
	b.ingest(9, 1, b.folder+"**/*.jsonl")
	b.ingest(9, 1, strings.Replace(b.folder, "s3:", "s3a:", 1))
	b.ingest(0, 0, b.folder+"[ab]")
	b.holdsOrders(40, false)
	b.fails(1, "no file matches it", "ingest", b.folder+"c")
	b.fails(1, "the bucket does not exist", "ingest", b.root+"-none/a")
}

func folderMarkers(b *bucket) {
	folder := b.put("l/d=1", "")
	b.put("l/d=1/a.json", orders(0, 10))
	if strings.HasPrefix(folder, "s3:") { // no listing of MinIO's has the folder
		b.fails(1, "delete the object", "ingest", folder)
		b.must(b.client.Remove(folder))
	}
	b.ingest(9, 1, folder)
}

func manyPages(b *bucket) {
	var uploads errgroup.Group
	uploads.SetLimit(8)
	for n := range 1100 {
		uploads.Go(func() error { return b.client.WriteFile(fmt.Sprint(b.folder, n), []byte(order(n))) })
	}
	b.must(uploads.Wait())
	b.ingest(990, 110, b.folder)
	b.holdsOrders(1100, false)
}

func objectsChange(b *bucket) {
	b.ingest(9, 1, b.put("a", orders(0, 10)))
	b.ingest(0, 0, b.put("a", orders(0, 10)))
	b.ingest(9, 1, b.put("a", orders(0, 20)))
	b.put("moved", orders(0, 20))
	b.must(b.client.Remove(b.folder + "a"))
	b.ingest(0, 0, b.folder)
	b.fails(1, "rewritten or shortened", "ingest", b.put("moved", orders(20, 30)))
	b.ingest(9, 1, b.folder, "--reingest-changed")
	b.holdsOrders(30, false)
	b.ingest(9, 1, b.put("copy", orders(20, 30))) // a second object is more events, whatever it holds
}

func rangesThroughBrokenConnections(b *bucket) {
	const n = 30_000
	plain := strings.ReplaceAll(orders(0, n), "\n", strings.Repeat(" ", 700)+"\n")
	b.put("plain", plain)
	b.put("packed", gzipped(orders(n, 2*n)))
	var requests, longest atomic.Int64
	b.through(refusing(http.StatusServiceUnavailable, func(*http.Request) bool { return requests.Add(1)%7 == 0 }), func(answer *http.Response) error {
		if longest.Store(max(longest.Load(), answer.ContentLength)); answer.ContentLength > 50_000 && requests.Load()%2 == 0 {
			answer.Body = struct {
				io.Reader
				io.Closer
			}{io.LimitReader(answer.Body, answer.ContentLength/2), answer.Body}
		}
		return nil
	})
	b.ingest(2*n*9/10, 2*n/10, b.folder)
	if b.holdsOrders(2*n, false); longest.Load() >= int64(len(plain)) {
		b.Errorf("one request was for all of the object")
	}
}

func replacedWhileRead(b *bucket) {
	padded := func(from, to int) string {
		return strings.ReplaceAll(orders(from, to), "\n", strings.Repeat(" ", 900)+"\n")
	}
	b.put("a", padded(0, 2000)+padded(9000, 13000))
	var isReplaced atomic.Bool
	b.through(func(_ http.ResponseWriter, r *http.Request) bool {
		var start int
		if _, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d", &start); start > 1<<20 && isReplaced.CompareAndSwap(false, true) {
			b.put("a", padded(0, 6000))
		}
		return true
	}, nil)
	b.ingest(5400, 600, b.folder)
	if b.holdsOrders(6000, false); !isReplaced.Load() {
		b.Error("the object was read before it could be replaced")
	}
}

func largeUpload(b *bucket) {
	content := make([]byte, 17<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	out, err := b.client.Create(b.folder + "large")
	b.must(err)
	for piece := range slices.Chunk(content, 3_000_000) {
		_, err = out.Write(piece)
		b.must(err)
	}
	b.must(out.Close())
	in, err := b.client.Open(b.folder + "large")
	b.must(err)
	middle := make([]byte, 100)
	_, atErr := in.ReadAt(middle, 9<<20)
	all, err := io.ReadAll(in)
	if b.must(errors.Join(atErr, err, in.Close())); !bytes.Equal(all, content) || !bytes.Equal(middle, content[9<<20:][:100]) {
		b.Error("it came back changed")
	}
}

func followsObjects(b *bucket) {
	p := b.start("ingest", b.folder, "--follow", "--commit-every", "100ms")
	b.put("a", strings.TrimSpace(orders(0, 10)))
	b.put("b", `{"order_id":10,"tot`)
	b.eventually("both have landed", func() bool { return len(b.lines("facts")) == 9 && len(b.lines("dlq")) == 2 })
	b.stops(p, "Ingested 11 events")
}

// refusing answers requests with a status for as long as refuses says.
func refusing(status int, refuses func(*http.Request) bool) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		isRefused := refuses(r)
		if isRefused {
			w.WriteHeader(status)
		}
		return !isRefused
	}
}

func forbiddenObject(b *bucket) {
	b.put("open", orders(0, 10))
	b.put("locked", orders(10, 20))
	b.through(refusing(http.StatusForbidden, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "locked") }), nil)
	b.fails(1, "locked: the store refuses it", "ingest", b.folder)
	b.holdsOrders(10, false)
}

func copyInAnOutage(b *bucket) {
	b.put("log", orders(0, 10))
	b.put("log.gz", gzipped(orders(0, 10)))
	var tries atomic.Int64
	b.through(refusing(http.StatusConflict, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, ".gz") && tries.Add(1) <= 3 }), nil)
	b.ingest(9, 1, b.folder)
}

// pipeInAnOutage also has its source within the warehouse.
func pipeInAnOutage(b *bucket) {
	b.useCatalog("sqlite:///"+b.path("catalog.db"), b.root, b.options...)
	b.ingest(9, 1, b.put("a", orders(0, 10)))
	var tries atomic.Int64
	b.through(refusing(http.StatusConflict, func(r *http.Request) bool { return strings.Contains(r.RequestURI, ".segment") && tries.Add(1) <= 3 }), nil)
	b.stdin = orders(10, 20)
	b.ingest(9, 1, "-")
	if b.holdsOrders(20, false); tries.Load() <= 3 {
		b.Error("no upload was refused")
	}
}
