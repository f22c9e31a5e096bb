package httpio

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/source/archive"
)

// fakeKeeper fails with err, after it has waited for gate if there is one.
type fakeKeeper struct {
	mu   sync.Mutex
	kept []archive.Message
	err  error
	gate chan struct{}
}

func (k *fakeKeeper) Keep(ctx context.Context, messages ...archive.Message) error {
	if k.gate != nil {
		select {
		case <-k.gate:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.err == nil {
		k.kept = append(k.kept, messages...)
	}
	return k.err
}

func (k *fakeKeeper) Probe() error { return k.Keep(context.Background()) }

func (k *fakeKeeper) payloads() (all []string) {
	for _, m := range k.kept {
		all = append(all, string(m.Payload))
	}
	return all
}

func newHandler(t *testing.T, l contract.Listen) (*handler, *fakeKeeper) {
	t.Helper()
	return handlerOf(t, &contract.Contract{Listen: l})
}

func handlerOf(t *testing.T, c *contract.Contract) (*handler, *fakeKeeper) {
	t.Helper()
	l := &c.Listen
	l.MaxBytes, l.MaxInFlight, l.Timeout = cmp.Or(l.MaxBytes, 100), cmp.Or(l.MaxInFlight, 10), cmp.Or(l.Timeout, time.Minute)
	r, err := New(c)
	if err != nil {
		t.Fatal(err)
	}
	k := new(fakeKeeper)
	return r.Handler(k).(*handler), k
}

// ask sends a body of unknown length, with headers of the form "Name: value".
func ask(h http.Handler, method, path, body string, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, path, io.MultiReader(strings.NewReader(body))), httptest.NewRecorder()
	for _, header := range headers {
		if name, value, ok := strings.Cut(header, ": "); ok {
			r.Header.Add(name, value)
		}
	}
	h.ServeHTTP(w, r)
	return w
}

func expect(t *testing.T, w *httptest.ResponseRecorder, status int) {
	t.Helper()
	if w.Code != status || (status == 429 || status == 503) != (w.Header().Get("Retry-After") != "") {
		t.Errorf("the answer is %d %v %q, not %d", w.Code, w.Header(), w.Body, status)
	}
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

const asLines, asGzip = "Content-Type: Application/X-NDJSON; charset=utf-8", "Content-Encoding: gzip"

func TestBodies(t *testing.T) {
	full := strings.Repeat("x", 100)
	for name, c := range map[string]struct {
		body, header string
		status       int
		kept         []string
	}{
		"as it is":           {" a\r\n\xff\n", "", 200, []string{" a\r\n\xff\n"}},
		"empty":              {"", "", 200, []string{""}},
		"lines":              {"a\r\n\n \t\r\n b \nc", asLines, 200, []string{"a", " b ", "c"}},
		"no lines":           {"\n", asLines, 200, nil},
		"at the limit":       {full, "", 200, []string{full}},
		"over it":            {full + "x", "", 413, nil},
		"gzip at the limit":  {gzipped(full), asGzip, 200, []string{full}},
		"gzip over it":       {gzipped(full + "x"), asGzip, 413, nil},
		"gzip in many parts": {strings.Repeat(gzipped("a"), 9), asGzip, 200, []string{"aaaaaaaaa"}},
		"gzip cut short":     {gzipped("abc")[:20], asGzip, 400, nil},
		"no gzip":            {"abc", asGzip, 400, nil},
		"another encoding":   {"abc", "Content-Encoding: br", 415, nil},
	} {
		t.Run(name, func(t *testing.T) {
			h, k := newHandler(t, contract.Listen{})
			expect(t, ask(h, "POST", "/healthz", c.body, c.header), c.status)
			if !slices.Equal(k.payloads(), c.kept) {
				t.Errorf("it kept %q", k.payloads())
			}
			if h.inFlight.Load() != 0 || h.budget.used != 0 || h.budget.arriving.Len() != 0 {
				t.Error("it has not given back what it took")
			}
		})
	}
}

func TestOtherMethodsAreRefused(t *testing.T) {
	h, _ := newHandler(t, contract.Listen{})
	expect(t, ask(h, "GET", "/", ""), 405)
	expect(t, ask(h, "PUT", "/healthz", "a"), 405)
}

func TestReadinessFollowsTheArchiveWithoutTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, k := newHandler(t, contract.Listen{})
		expect(t, ask(h, "GET", "/readyz", ""), 200)
		k.err = errors.New("the disk is full")
		expect(t, ask(h, "POST", "/", "a"), 503)
		for range 3 {
			expect(t, ask(h, "GET", "/readyz", ""), 503)
			expect(t, ask(h, "GET", "/healthz", ""), 200)
			time.Sleep(probeEvery)
		}
		k.err = nil
		expect(t, ask(h, "GET", "/readyz", ""), 200)
	})
}

func TestAStalledArchiveFillsTheLimitsAndTimesOut(t *testing.T) {
	for name, l := range map[string]struct{ requests, bytes int }{"requests": {2, 1 << 20}, "bytes": {10, 5 * requestBytes / 2}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h, k := newHandler(t, contract.Listen{MaxInFlight: l.requests})
				h.budget.limit, k.gate = int64(l.bytes), make(chan struct{})
				var senders sync.WaitGroup
				for range 2 {
					senders.Go(func() { expect(t, ask(h, "POST", "/", "a"), 503) })
				}
				synctest.Wait()
				expect(t, ask(h, "POST", "/", "a"), 429)
				senders.Wait()
				expect(t, ask(h, "GET", "/readyz", ""), 503)
				close(k.gate)
				expect(t, ask(h, "POST", "/", "a"), 200)
			})
		})
	}
}

func TestABodyThatDoesNotCome(t *testing.T) {
	h, k := newHandler(t, contract.Listen{Timeout: 50 * time.Millisecond})
	server := httptest.NewServer(h)
	defer server.Close()
	for status, length := range map[int]int{413: 101, 408: 10, 400: 10} {
		connection, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		_, _ = fmt.Fprintf(connection, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\nabc", length)
		if status == 400 {
			_ = connection.(*net.TCPConn).CloseWrite()
		}
		answer, err := http.ReadResponse(bufio.NewReader(connection), nil)
		if err != nil {
			t.Fatal(err)
		}
		// On a busy machine the deadline may pass before the end of the connection is seen.
		if got := answer.StatusCode; got != status && (status != 400 || got != 408) || k.kept != nil {
			t.Errorf("the answer is %d, not %d, and it kept %q", got, status, k.payloads())
		}
		_, _ = answer.Body.Close(), connection.Close()
	}
}
