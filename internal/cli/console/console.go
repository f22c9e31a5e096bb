// Package console is the web console: a page that is embedded in the program, and the JSON that it asks for.
package console

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
)

//go:embed web/*.html web/*.css web/*.js web/*.svg
var web embed.FS

// Deployment is how the console reaches its streams.
type Deployment interface {
	// Load reads a contract anew, so that an edit shows without a restart.
	Load(file string) (*contract.Contract, error)
	// Open calls run with a driver.Run on a stream. With no stop, the run may only look.
	Open(ctx context.Context, c *contract.Contract, stop <-chan struct{}, run func(context.Context, *driver.Run) error) error
	// Inputs returns the sources that a contract names.
	Inputs(c *contract.Contract) (sources.Inputs, error)
	// CommandLine spells a command for a person to paste.
	CommandLine(c *contract.Contract, subcommand string, args ...string) string
}

// Stream is a stream that the console shows.
type Stream struct {
	Name, File string
	// Problem, if set, says why a daemon does not run the file. Name is then the file's.
	Problem string
}

// Console serves some streams. It makes one change at a time.
type Console struct {
	Deployment
	// Streams lists those that there are now.
	Streams  func() []Stream
	Access   Access
	ReadOnly bool
	// Place says where the tables are looked for, and has no secret.
	Place string
	// Timeout is how long the catalog may take to give a stream's tables.
	Timeout time.Duration

	// tiles has a *tile for each stream's name.
	tiles   sync.Map
	runs    runs
	samples samples
}

// Handler returns the page and its routes.
func (c *Console) Handler() http.Handler {
	page, _ := fs.Sub(web, "web") // the folder is embedded
	routes := http.NewServeMux()
	routes.Handle("GET /", http.FileServerFS(page))
	routes.HandleFunc("GET /api/", noRoute)
	routes.HandleFunc("POST /api/", noRoute)
	for pattern, answer := range map[string]func(*http.Request) (any, error){
		"GET /api/console":                               c.status,
		"GET /api/streams/{stream}/version":              c.looking(c.version),
		"GET /api/streams/{stream}/standing":             c.standing,
		"POST /api/find":                                 c.search,
		"GET /api/streams":                               c.streams,
		"GET /api/streams/{stream}":                      c.looking(c.stream),
		"GET /api/streams/{stream}/groups/{fingerprint}": c.looking(c.group),
		"GET /api/streams/{stream}/letters/{id}":         c.looking(c.letter),
		"POST /api/streams/{stream}/preview":             c.looking(c.preview),
		"POST /api/streams/{stream}/runs":                c.startRun,
		"GET /api/runs/{id}":                             c.runs.status,
		"POST /api/runs/{id}/cancel":                     c.runs.cancel,
	} {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			body, err := answer(r)
			reply(w, body, err)
		})
	}
	return c.Access.guard(routes)
}

// status answers without the catalog.
func (c *Console) status(*http.Request) (any, error) {
	return map[string]any{"read_only": c.ReadOnly, "place": c.Place, "run": c.runs.last()}, nil
}

func noRoute(w http.ResponseWriter, _ *http.Request) {
	reply(w, nil, refusal{http.StatusNotFound, "the console has no such route"})
}

// Close stops a change that is under way, and waits for its last commit.
func (c *Console) Close() { c.runs.close() }

// refusal is an error with its HTTP status.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

func reply(w http.ResponseWriter, body any, err error) {
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		status := http.StatusServiceUnavailable
		if refused, ok := errors.AsType[refusal](err); ok {
			status = refused.status
		} else if fault.ClassOf(err) == fault.Usage {
			status = http.StatusBadRequest
		}
		w.WriteHeader(status)
		failure := map[string]any{"error": err.Error()}
		if m, ok := errors.AsType[mistake](err); ok {
			failure["place"] = m.place
		}
		body = failure
	}
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

const maxRequestBytes = 1 << 20

func readBody(r *http.Request, into any) error {
	decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxRequestBytes))
	decoder.DisallowUnknownFields() // a misspelt pick must not widen to everything
	if err := decoder.Decode(into); err != nil {
		return fault.Usagef("cannot read the request: %w", err)
	}
	return nil
}

func (c *Console) contractOf(name string) (*contract.Contract, error) {
	streams := c.Streams()
	i := slices.IndexFunc(streams, func(s Stream) bool { return s.Name == name && s.Problem == "" })
	if i < 0 {
		return nil, refusal{http.StatusNotFound, "this console has no such stream"}
	}
	loaded, err := c.Load(streams[i].File)
	if err == nil && loaded.Name != name {
		return nil, fault.Usagef("%s now names another stream; start the console again", loaded.File)
	}
	return loaded, err
}

// look calls visit with a stream as it is now.
func (c *Console) look(ctx context.Context, name string, visit func(context.Context, *driver.Run) error) error {
	loaded, err := c.contractOf(name)
	if err != nil {
		return err
	}
	return c.lookWith(ctx, loaded, visit)
}

// lookWith limits only the opening, since a large table may rightly take long to count.
func (c *Console) lookWith(ctx context.Context, loaded *contract.Contract, visit func(context.Context, *driver.Run) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timedOut := fault.Permanentf("no answer within %s from %s; check that it is up and can be reached", c.Timeout, c.Place)
	timer := time.AfterFunc(c.Timeout, func() { cancel(timedOut) })
	defer timer.Stop()
	err := c.Open(ctx, loaded, nil, func(ctx context.Context, run *driver.Run) error {
		timer.Stop()
		return visit(ctx, run)
	})
	if err != nil && errors.Is(context.Cause(ctx), timedOut) {
		return timedOut
	}
	return err
}

func (c *Console) looking(answer func(context.Context, *driver.Run, *http.Request) (any, error)) func(*http.Request) (any, error) {
	return func(r *http.Request) (body any, err error) {
		err = c.look(r.Context(), r.PathValue("stream"), func(ctx context.Context, run *driver.Run) (err error) {
			body, err = answer(ctx, run, r)
			return err
		})
		return body, err
	}
}
