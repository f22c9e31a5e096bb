package decode

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/avro"
	"github.com/sluice/sluice/internal/properties"
	"github.com/sluice/sluice/internal/schemas/failure"
)

const (
	requestTimeout = 10 * time.Second
	maxAnswerBytes = 16 << 20
	maxReferences  = 1000
	// refusalLife is how long it is believed that the registry lacks a schema. One that it has never changes.
	refusalLife = 2 * time.Second
	// maxKnown bounds the cache when records carry ids at random.
	maxKnown = 10_000
)

// registry is a client of a Confluent-compatible schema registry.
type registry struct {
	url string
	// settings is the path of the properties, which are read for each request, since tokens expire.
	settings string
	client   *http.Client

	mu    sync.Mutex
	known map[uint32]*answer
}

// answer is what the registry has under an id: an Avro schema, a JSON one, or a reason why there is none to use.
type answer struct {
	schema  *avro.Schema
	isJSON  bool
	refusal *failure.Diagnosis
	at      time.Time
}

func (a *answer) isFresh() bool {
	return a != nil && (a.refusal == nil || time.Since(a.at) < refusalLife)
}

// registries lets the pipelines of one run, which come and go with each commit, share a cache.
var registries sync.Map

func openRegistry(address string, options Options) (*registry, error) {
	key := [2]string{address, options.Run}
	if r, ok := registries.Load(key); ok {
		return r.(*registry), nil
	}
	p, err := properties.Load(options.Properties)
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if transport.TLSClientConfig, err = p.TLS("schema.registry."); err != nil {
		return nil, err
	}
	r, _ := registries.LoadOrStore(key, &registry{
		url: strings.TrimSuffix(address, "/"), settings: options.Properties, known: map[uint32]*answer{},
		client: &http.Client{Transport: transport, Timeout: requestTimeout},
	})
	return r.(*registry), nil
}

// lookUp returns an error only for an outage.
func (r *registry) lookUp(ctx context.Context, id uint32) (*answer, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.known[id]; known.isFresh() {
		return known, nil
	}
	a, err := r.fetch(ctx, id)
	if errors.Is(err, errNotFound) {
		a, err = refuse(failure.SchemaNotFound, "not_found", "the registry lacks the schema %d, or one that it refers to", id), nil
	}
	if err != nil {
		return nil, fmt.Errorf("the schema registry at %s: %w", r.url, err)
	}
	if len(r.known) >= maxKnown {
		clear(r.known)
	}
	r.known[id] = a
	return a, nil
}

func refuse(t failure.Type, code, format string, args ...any) *answer {
	return &answer{refusal: diagnose(t, code, fmt.Sprintf(format, args...)), at: time.Now()}
}

type registered struct {
	Schema     string `json:"schema"`
	SchemaType string `json:"schemaType"`
	References []struct {
		Subject string `json:"subject"`
		Version int    `json:"version"`
	} `json:"references"`
	ErrorCode int `json:"error_code"`
}

func (r *registry) fetch(ctx context.Context, id uint32) (*answer, error) {
	if id >= 1<<31 { // ids are Java's ints, and a registry calls such a path malformed
		return nil, errNotFound
	}
	top, err := r.get(ctx, fmt.Sprintf("/schemas/ids/%d", id))
	switch {
	case err != nil:
		return nil, err
	case top.SchemaType == "JSON":
		return &answer{isJSON: true}, nil
	case top.SchemaType != "" && top.SchemaType != "AVRO":
		return refuse(failure.ParseError, failure.CodeSyntax, "the schema %d is %.20s, not Avro or JSON", id, top.SchemaType), nil
	}
	references, err := r.references(ctx, top, map[string]bool{})
	if err != nil {
		return nil, err
	}
	schema, err := avro.Parse(top.Schema, references...)
	if err != nil {
		return refuse(failure.ParseError, failure.CodeSyntax, "the schema %d cannot be read: %.200s", id, err), nil
	}
	return &answer{schema: schema}, nil
}

// references returns the schemas that one refers to, each after those that it refers to in turn.
func (r *registry) references(ctx context.Context, of registered, seen map[string]bool) (texts []string, err error) {
	for _, reference := range of.References {
		path := fmt.Sprintf("/subjects/%s/versions/%d?deleted=true", url.PathEscape(reference.Subject), reference.Version)
		if seen[path] || len(seen) >= maxReferences {
			continue
		}
		seen[path] = true
		referred, err := r.get(ctx, path)
		if err != nil {
			return nil, err
		}
		inner, err := r.references(ctx, referred, seen)
		if err != nil {
			return nil, err
		}
		texts = append(append(texts, inner...), referred.Schema)
	}
	return texts, nil
}

var errNotFound = errors.New("no such schema")

func (r *registry) get(ctx context.Context, path string) (found registered, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url+path, nil)
	if err != nil {
		return found, err
	}
	request.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
	p, err := properties.Load(r.settings)
	if err != nil {
		return found, err
	}
	if user, password, ok := strings.Cut(p.First("basic.auth.user.info", "schema.registry.basic.auth.user.info"), ":"); ok {
		request.SetBasicAuth(user, password)
	} else if token := p.First("bearer.auth.token", "schema.registry.bearer.auth.token"); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := r.client.Do(request)
	if err != nil {
		return found, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&found)
	switch status := response.StatusCode; {
	case status == http.StatusNotFound && (found.ErrorCode/100 == http.StatusNotFound || errors.Is(err, io.EOF)): // else it is a proxy's, or a wrong URL's
		return found, errNotFound
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return found, fmt.Errorf("it answered %d; check basic.auth.user.info or bearer.auth.token", status)
	case status != http.StatusOK:
		return found, fmt.Errorf("it answered %d", status)
	case err != nil || found.Schema == "":
		return found, errors.New("its answer is not a schema")
	}
	return found, nil
}
