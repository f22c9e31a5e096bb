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

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/lake/objects"
)

// bucket is a folder of a store, as one test's source.
type bucket struct {
	*harness.Fixture
	store
	client *objects.Store
	folder string
}

func (b *bucket) put(name, text string) string {
	b.Must(b.client.WriteFile(b.folder+name, []byte(text)))
	return b.folder + name
}

// through makes the stream's commands reach the store by way of a proxy.
func (b *bucket) through(admit func(http.ResponseWriter, *http.Request) bool, amend func(*http.Response) error) {
	proxy := b.ProxyTo(b.endpoint, admit, amend)
	for _, option := range b.options {
		b.Deployment = append(b.Deployment, "--catalog-option", strings.Replace(option, b.endpoint, proxy, 1))
	}
}

func TestWithObjectStores(t *testing.T) {
	servers := harness.NewFixture(t)
	for kind, at := range map[string]store{"S3": startMinIO(servers), "GCS": startFakeGCS(servers)} {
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
				b := &bucket{Fixture: harness.NewFixture(t), store: at, folder: fmt.Sprintf("%s/in %d/", at.root, rand.Int())}
				var err error
				b.client, err = objects.At(at.root, asProperties(at.options))
				b.Must(err)
				for _, option := range at.options {
					b.Deployment = append(b.Deployment, "--catalog-option", option)
				}
				check(b)
			})
		}
	}
}

func namedAsFilesAre(b *bucket) {
	b.put("a/1 +%20é#?.jsonl", harness.Orders(0, 10))
	b.put("a/deep/2.gz", harness.Gzipped(harness.Orders(10, 20)))
	b.put("ab", harness.Orders(20, 30))
	b.put("b/day=1/3.jsonl", harness.Orders(30, 40))
	b.put("b/empty", "")
	for _, hidden := range []string{"a/_SUCCESS", "a/.tmp/x", "b/_x.jsonl"} {
		b.put(hidden, harness.Orders(0, 10))
	}
	b.Ingest(9, 1, b.folder+"a/1 +%20é#?.jsonl")
	b.Ingest(9, 1, b.folder+"a")
	b.Ingest(9, 1, b.folder+"**/*.jsonl")
	b.Ingest(9, 1, strings.Replace(b.folder, "s3:", "s3a:", 1))
	b.Ingest(0, 0, b.folder+"[ab]")
	b.HoldsOrders(40, false)
	b.Fails(1, "no file matches it", "ingest", b.folder+"c")
	b.Fails(1, "the bucket does not exist", "ingest", b.root+"-none/a")
}

func folderMarkers(b *bucket) {
	folder := b.put("l/d=1", "")
	b.put("l/d=1/a.json", harness.Orders(0, 10))
	if strings.HasPrefix(folder, "s3:") { // no listing of MinIO's has the folder
		b.Fails(1, "delete the object", "ingest", folder)
		b.Must(b.client.Remove(folder))
	}
	b.Ingest(9, 1, folder)
}

func manyPages(b *bucket) {
	var uploads errgroup.Group
	uploads.SetLimit(8)
	for n := range 1100 {
		uploads.Go(func() error { return b.client.WriteFile(fmt.Sprint(b.folder, n), []byte(harness.Order(n))) })
	}
	b.Must(uploads.Wait())
	b.Ingest(990, 110, b.folder)
	b.HoldsOrders(1100, false)
}

func objectsChange(b *bucket) {
	b.Ingest(9, 1, b.put("a", harness.Orders(0, 10)))
	b.Ingest(0, 0, b.put("a", harness.Orders(0, 10)))
	b.Ingest(9, 1, b.put("a", harness.Orders(0, 20)))
	b.put("moved", harness.Orders(0, 20))
	b.Must(b.client.Remove(b.folder + "a"))
	b.Ingest(0, 0, b.folder)
	b.Fails(1, "rewritten or shortened", "ingest", b.put("moved", harness.Orders(20, 30)))
	b.Ingest(9, 1, b.folder, "--reingest-changed")
	b.HoldsOrders(30, false)
	b.Ingest(9, 1, b.put("copy", harness.Orders(20, 30))) // a second object is more events, whatever it holds
}

func rangesThroughBrokenConnections(b *bucket) {
	const n = 30_000
	plain := strings.ReplaceAll(harness.Orders(0, n), "\n", strings.Repeat(" ", 700)+"\n")
	b.put("plain", plain)
	b.put("packed", harness.Gzipped(harness.Orders(n, 2*n)))
	var requests, longest atomic.Int64
	b.through(refusing(http.StatusServiceUnavailable, func(*http.Request) bool {
		return requests.Add(1)%7 == 0
	}), func(answer *http.Response) error {
		longest.Store(max(longest.Load(), answer.ContentLength))
		if answer.ContentLength > 50_000 && requests.Load()%2 == 0 {
			answer.Body = struct {
				io.Reader
				io.Closer
			}{io.LimitReader(answer.Body, answer.ContentLength/2), answer.Body}
		}
		return nil
	})
	b.Ingest(2*n*9/10, 2*n/10, b.folder)
	b.HoldsOrders(2*n, false)
	if longest.Load() >= int64(len(plain)) {
		b.Errorf("one request was for all of the object")
	}
}

func replacedWhileRead(b *bucket) {
	padded := func(from, to int) string {
		return strings.ReplaceAll(harness.Orders(from, to), "\n", strings.Repeat(" ", 900)+"\n")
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
	b.Ingest(5400, 600, b.folder)
	b.HoldsOrders(6000, false)
	if !isReplaced.Load() {
		b.Error("the object was read before it could be replaced")
	}
}

func largeUpload(b *bucket) {
	content := make([]byte, 17<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	out, err := b.client.Create(b.folder + "large")
	b.Must(err)
	for piece := range slices.Chunk(content, 3_000_000) {
		_, err = out.Write(piece)
		b.Must(err)
	}
	b.Must(out.Close())
	in, err := b.client.Open(b.folder + "large")
	b.Must(err)
	middle := make([]byte, 100)
	_, atErr := in.ReadAt(middle, 9<<20)
	all, err := io.ReadAll(in)
	b.Must(errors.Join(atErr, err, in.Close()))
	if !bytes.Equal(all, content) || !bytes.Equal(middle, content[9<<20:][:100]) {
		b.Error("it came back changed")
	}
}

func followsObjects(b *bucket) {
	p := b.Start("ingest", b.folder, "--follow", "--commit-every", "100ms")
	b.put("a", strings.TrimSpace(harness.Orders(0, 10)))
	b.put("b", `{"order_id":10,"tot`)
	b.Eventually("both have landed", func() bool { return len(b.Lines("facts")) == 9 && len(b.Lines("dlq")) == 2 })
	b.Stops(p, "Ingested 11 events")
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
	b.put("open", harness.Orders(0, 10))
	b.put("locked", harness.Orders(10, 20))
	b.through(refusing(http.StatusForbidden, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "locked") }), nil)
	b.Fails(1, "locked: the store refuses it", "ingest", b.folder)
	b.HoldsOrders(10, false)
}

func copyInAnOutage(b *bucket) {
	b.put("log", harness.Orders(0, 10))
	b.put("log.gz", harness.Gzipped(harness.Orders(0, 10)))
	var tries atomic.Int64
	b.through(refusing(http.StatusConflict, func(r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, ".gz") && tries.Add(1) <= 3
	}), nil)
	b.Ingest(9, 1, b.folder)
}

// pipeInAnOutage also has its source within the warehouse.
func pipeInAnOutage(b *bucket) {
	b.UseCatalog("sqlite:///"+b.Path("catalog.db"), b.root, b.options...)
	b.Ingest(9, 1, b.put("a", harness.Orders(0, 10)))
	var tries atomic.Int64
	b.through(refusing(http.StatusConflict, func(r *http.Request) bool {
		return strings.Contains(r.RequestURI, ".segment") && tries.Add(1) <= 3
	}), nil)
	b.Stdin = harness.Orders(10, 20)
	b.Ingest(9, 1, "-")
	b.HoldsOrders(20, false)
	if tries.Load() <= 3 {
		b.Error("no upload was refused")
	}
}
