package httpio

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/contract"
)

// upload is a request whose body comes over a connection in memory, which obeys deadlines.
type upload struct {
	*httptest.ResponseRecorder
	body, sender net.Conn
}

func (u *upload) SetReadDeadline(at time.Time) error { return u.body.SetReadDeadline(at) }

func startUpload(h http.Handler, running *sync.WaitGroup, signature []byte) *upload {
	u := &upload{ResponseRecorder: httptest.NewRecorder()}
	u.body, u.sender = net.Pipe()
	r := httptest.NewRequest("POST", "/", u.body)
	r.Header.Set("X-Signature", fmt.Sprintf("%x", signature))
	running.Go(func() {
		h.ServeHTTP(u, r)
		_ = u.body.Close()
	})
	return u
}

func TestStalledStrangersKeepNoSenderOut(t *testing.T) {
	t.Setenv("A", "hush")
	for name, c := range map[string]struct {
		strangers, bytes int
		trickles         bool
	}{
		"more than max_in_flight": {1100, 1, false},
		"more than memory holds":  {3000, 1, false},
		"large bodies":            {40, 900_000, false},
		"a byte now and then":     {40, 900_000, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h, k := newHandler(t,
					contract.Listen{Verify: "hmac-sha256", SecretEnv: []string{"A"}, MaxBytes: 1 << 20, MaxInFlight: 1024})
				h.budget.limit = 40 << 20
				var running sync.WaitGroup
				for range c.strangers {
					u := startUpload(h, &running, sign("wrong", ""))
					running.Go(func() {
						_, err := u.sender.Write(make([]byte, c.bytes))
						for c.trickles && err == nil {
							time.Sleep(stallTime / 2)
							_, err = u.sender.Write([]byte("x"))
						}
					})
				}
				time.Sleep(2 * stallTime)
				body := strings.Repeat("x", 1<<20)
				expect(t, ask(h, "POST", "/", body, fmt.Sprintf("X-Signature: %x", sign("hush", body))), 200)
				running.Wait()
				if len(k.kept) != 1 || h.budget.used != 0 || h.budget.arriving.Len() != 0 {
					t.Errorf("it kept %d records, and holds %d bytes", len(k.kept), h.budget.used)
				}
			})
		})
	}
}

func TestOnlyAStalledBodyLosesItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, _ := newHandler(t, contract.Listen{MaxBytes: 1 << 20})
		h.budget.limit = 3 << 19
		var running sync.WaitGroup
		for pause, statuses := range map[time.Duration][2]int{stallTime / 2: {200, 429}, 2 * stallTime: {408, 200}} {
			slow := startUpload(h, &running, nil)
			_, _ = slow.sender.Write(make([]byte, 600_000))
			running.Go(func() {
				for range 10 {
					time.Sleep(pause)
					_, _ = io.WriteString(slow.sender, strings.Repeat("x", progressBytes))
				}
				_ = slow.sender.Close()
			})
			expect(t, ask(h, "POST", "/", strings.Repeat("x", 600_000)), statuses[1])
			running.Wait()
			expect(t, slow.ResponseRecorder, statuses[0])
		}
	})
}
