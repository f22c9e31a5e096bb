package harness

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// ProxyTo starts a proxy in front of a server. A request goes on if admit, which may answer it, says so.
func (s *Fixture) ProxyTo(server string, admit func(http.ResponseWriter, *http.Request) bool, amend func(*http.Response) error) string {
	target, err := url.Parse(server)
	s.Must(err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ModifyResponse = amend
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if admit(w, r) {
			forward.ServeHTTP(w, r)
		}
	}))
	s.Cleanup(proxy.Close)
	return proxy.URL
}

// The tests' broker has ports of its own, so that restarting it disturbs nobody's `make kafka`.
const KafkaPort, KafkaSASLPort = "19092", "19094"

func (s *Fixture) Script(path string, args ...string) string {
	s.Helper()
	command := exec.Command(path, args...)
	command.Env = append(os.Environ(), "KAFKA_PORT="+KafkaPort, AsSluice+"=1")
	said, err := command.CombinedOutput()
	if err != nil {
		s.Fatalf("%s %q: %v\n%s", path, args, err, said)
	}
	return string(said)
}

func SetCores(n int) (restore func()) {
	before := runtime.GOMAXPROCS(n)
	return func() { runtime.GOMAXPROCS(before) }
}

// Tool returns the path of something that `make integration` has installed.
func Tool(t *testing.T, path string) string {
	t.Helper()
	if os.Getenv("SLUICE_TOOLS") == "" {
		t.Fatal("SLUICE_TOOLS is not set; run `make integration`")
	}
	return filepath.Join(os.Getenv("SLUICE_TOOLS"), path)
}
