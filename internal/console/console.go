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

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/schemas/contract"
)

//go:embed web/*.html web/*.css web/*.js web/*.svg
var web embed.FS

// Deployment is how the console reaches its streams.
type Deployment interface {
	// Load reads a contract anew, so that an edit shows without a restart.
	Load(file string) (*contract.Contract, error)
	// Open calls run with a job on a stream. With no stop, the job may only look.
	Open(ctx context.Context, c *contract.Contract, stop <-chan struct{}, run func(context.Context, *job.Job) error) error
	// CommandLine spells a command for a person to paste.
	CommandLine(c *contract.Contract, subcommand string, args ...string) string
}

// Stream is one that the console shows.
type Stream struct{ Name, File string }

// Console serves some streams. It makes one change at a time.
type Console struct {
	Deployment
	Streams  []Stream
	Access   Access
	ReadOnly bool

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
		body = map[string]string{"error": err.Error()}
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
	i := slices.IndexFunc(c.Streams, func(s Stream) bool { return s.Name == name })
	if i < 0 {
		return nil, refusal{http.StatusNotFound, "this console has no such stream"}
	}
	loaded, err := c.Load(c.Streams[i].File)
	if err == nil && loaded.Name != name {
		return nil, fault.Usagef("%s now names another stream; start the console again", loaded.File)
	}
	return loaded, err
}

// look answers with what a function makes of a stream as it is now.
func (c *Console) look(ctx context.Context, name string, answer func(context.Context, *job.Job) (any, error)) (body any, err error) {
	loaded, err := c.contractOf(name)
	if err != nil {
		return nil, err
	}
	err = c.Open(ctx, loaded, nil, func(ctx context.Context, j *job.Job) (err error) {
		body, err = answer(ctx, j)
		return err
	})
	return body, err
}

func (c *Console) looking(answer func(context.Context, *job.Job, *http.Request) (any, error)) func(*http.Request) (any, error) {
	return func(r *http.Request) (any, error) {
		return c.look(r.Context(), r.PathValue("stream"), func(ctx context.Context, j *job.Job) (any, error) { return answer(ctx, j, r) })
	}
}
