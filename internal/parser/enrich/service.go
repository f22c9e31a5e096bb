package enrich

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/base/resources"
	"github.com/sluice/sluice/internal/contract"
)

// source is a database or an API. Its errors are outages, or a *mistake.
type source interface {
	// check finds the wrong settings that can be found without a key.
	check(ctx context.Context) error
	// fetch calls found for each key, one call at a time. After an error some keys have had none.
	fetch(ctx context.Context, keys []string, found func(key string, a Answer)) error
}

// service is a source with what a process knows of it.
type service struct {
	source
	cache *cache
	down  atomic.Pointer[outage]
}

// outage spares a run the wait for a service that has just failed.
type outage struct {
	run   string
	until time.Time
	err   error
}

func (s *service) stillDown(run string) error {
	if o := s.down.Load(); o != nil && o.run == run && time.Now().Before(o.until) {
		return o.err
	}
	return nil
}

// serviceOf lets the pipelines of a run, which come and go with each commit, share connections and a cache.
func serviceOf(spec *contract.Lookup, run string) (*service, error) {
	var s source
	var settings string
	var err error
	switch {
	case spec.HTTP != nil:
		s, settings, err = newAPI(spec)
	case spec.SQL.SQLite != "":
		s, settings = sqliteFile{spec}, spec.Local.Path
	default:
		s, settings, err = newPostgres(spec)
	}
	if err != nil {
		return nil, err
	}
	id := fmt.Sprint(identify(spec), spec.Line, spec.Timeout, spec.CacheTTL, spec.CacheBytes, settings)
	open := func() (*service, error) {
		return &service{source: s, cache: &cache{ttl: spec.CacheTTL, maxBytes: spec.CacheBytes}}, nil
	}
	return resources.Shared(run, "lookup "+id, open, func(shared *service) error {
		if closer, ok := shared.source.(io.Closer); ok {
			return closer.Close()
		}
		return nil
	})
}

func identify(spec *contract.Lookup) string {
	text, _ := json.Marshal(spec) // as for the contract's version
	return string(text)
}

func variable(spec *contract.Lookup, name string) (string, error) {
	value := strings.TrimSpace(os.Getenv(name))
	if value == "" {
		return "", mistakef(spec.Line, "the environment variable %s is not set", name)
	}
	return value, nil
}

// unreachable says why a service gave no answer, without err's own text, which may quote a URL.
func unreachable(spec *contract.Lookup, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("no answer: %w", errno)
	}
	timeout, isNet := errors.AsType[net.Error](err)
	switch {
	case errors.As(err, new(*net.DNSError)):
		return errors.New("its host's name cannot be resolved")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return errors.New("its certificate is not trusted")
	case errors.Is(err, context.DeadlineExceeded) || isNet && timeout.Timeout():
		return fmt.Errorf("no answer within %s", spec.Timeout)
	}
	return errors.New("the connection failed")
}

// checkColumns refuses a field that reads none of the columns that a file or a query has.
func checkColumns(spec *contract.Lookup, what string, columns []string) error {
	for i := range spec.Fields {
		f := &spec.Fields[i]
		if !slices.ContainsFunc(f.From, func(path contract.Path) bool { return len(path) == 0 || slices.Contains(columns, path[0].Key) }) {
			return noColumn(f.Line, what, f.From[0][0].Key, columns)
		}
	}
	return nil
}

// noColumn does not list the columns: in a file without a header they are values.
func noColumn(line int, what, name string, columns []string) error {
	if nearest, likely := hint.Nearest(name, columns); likely {
		return mistakef(line, "%s has no column %q; did you mean %q?", what, name, nearest)
	}
	return mistakef(line, "%s has no column %q", what, name)
}
