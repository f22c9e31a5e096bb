// Package registry finds the schemas that records name in a Confluent-compatible schema registry.
package registry

import (
	"cmp"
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

	"github.com/google/uuid"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake/properties"
	"github.com/sluice/sluice/internal/parser/decode"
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
// franz-go's pkg/sr reads an answer of any size, and drops the subject by which a schema's references find their context.
type registry struct {
	url     string
	auth    *registryAuth
	client  *http.Client
	compile Compile

	mu    sync.Mutex
	known map[schemaID]*answer
}

// schemaID names a schema. A number is unique only within one of a registry's contexts, which the subject tells.
type schemaID struct {
	ID
	subject string
}

// answer is what the registry has under an id: a compiled schema, or a reason why there is none to use.
type answer struct {
	compiled any
	refusal  *failure.Diagnosis
	at       time.Time
}

func (a *answer) isFresh() bool {
	return a != nil && (a.refusal == nil || time.Since(a.at) < refusalLife)
}

func newRegistry(address string, options decode.Options, compile Compile) (*registry, error) {
	p, err := properties.Load(options.Properties)
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if transport.TLSClientConfig, err = p.TLS("schema.registry."); err != nil {
		return nil, err
	}
	client := &http.Client{Transport: transport, Timeout: requestTimeout}
	auth, err := newRegistryAuth(options.Properties, p)
	if err != nil {
		return nil, err
	}
	return &registry{
		url: strings.TrimSuffix(address, "/"), auth: auth, client: client, compile: compile, known: map[schemaID]*answer{},
	}, nil
}

// lookUp returns an error only for an outage.
func (r *registry) lookUp(ctx context.Context, id schemaID) (*answer, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.known[id]; known.isFresh() {
		return known, nil
	}
	a, err := r.fetch(ctx, id)
	if errors.Is(err, errNotFound) {
		a, err = refuse(failure.SchemaNotFound, "not_found", "the registry lacks the schema %s, or one that it refers to", id.ID), nil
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
	return &answer{refusal: decode.Diagnose(t, code, fmt.Sprintf(format, args...)), at: time.Now()}
}

type registered struct {
	Schema     string `json:"schema"`
	Subject    string `json:"subject"`
	SchemaType string `json:"schemaType"`
	References []struct {
		Name    string `json:"name"`
		Subject string `json:"subject"`
		Version int    `json:"version"`
	} `json:"references"`
	ErrorCode int `json:"error_code"`
}

// byID asks with the subject, by which a registry finds the context. Some know no schema under a subject that lacks it,
// as a topic's does if its schemas are named after their records.
func (r *registry) byID(ctx context.Context, id schemaID) (registered, error) {
	if id.GUID != uuid.Nil {
		return r.get(ctx, "/schemas/guids/"+id.String())
	}
	path := "/schemas/ids/" + id.String()
	if id.subject != "" {
		if found, err := r.get(ctx, path+"?subject="+url.QueryEscape(id.subject)); !errors.Is(err, errNotFound) {
			return found, err
		}
	}
	return r.get(ctx, path)
}

// qualified puts a subject that this schema refers to into this schema's context, unless it names its own.
func (s registered) qualified(subject string) string {
	name, _, isQualified := strings.Cut(strings.TrimPrefix(s.Subject, ":"), ":")
	if !isQualified || !strings.HasPrefix(s.Subject, ":.") || strings.HasPrefix(subject, ":.") {
		return subject
	}
	return ":" + name + ":" + subject
}

func (r *registry) fetch(ctx context.Context, id schemaID) (*answer, error) {
	if id.Number >= 1<<31 { // ids are Java's ints, and a registry calls such a path malformed
		return nil, errNotFound
	}
	top, err := r.byID(ctx, id)
	if err != nil {
		return nil, err
	}
	found := Schema{Type: cmp.Or(top.SchemaType, "AVRO"), Text: top.Schema}
	if found.Type != "JSON" { // its records are read without it
		if found.References, err = r.references(ctx, top, map[string]bool{}); err != nil {
			return nil, err
		}
	}
	compiled, mistake := r.compile(found)
	if wrong, isWrong := errors.AsType[WrongType](mistake); isWrong {
		return refuse(failure.ParseError, failure.CodeSyntax, "the schema %s is %.20s, not %s", id.ID, wrong.Is, wrong.Wanted), nil
	} else if mistake != nil {
		return refuse(failure.ParseError, failure.CodeSyntax, "the schema %s cannot be read: %.200s", id.ID, mistake), nil
	}
	return &answer{compiled: compiled}, nil
}

// references returns the schemas that one refers to, each after those that it refers to in turn.
func (r *registry) references(ctx context.Context, of registered, seen map[string]bool) (all []Reference, err error) {
	for _, reference := range of.References {
		path := fmt.Sprintf("/subjects/%s/versions/%d?deleted=true", url.PathEscape(of.qualified(reference.Subject)), reference.Version)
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
		all = append(append(all, inner...), Reference{reference.Name, referred.Schema})
	}
	return all, nil
}

var errNotFound = errors.New("no such schema")

func (r *registry) get(ctx context.Context, path string) (found registered, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url+path, nil)
	if err != nil {
		return found, err
	}
	request.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
	if err := r.auth.sign(request); err != nil {
		return found, err
	}
	response, err := r.client.Do(request)
	if err != nil {
		return found, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&found)
	switch status := response.StatusCode; {
	case status == http.StatusNotFound && (found.ErrorCode/100 == http.StatusNotFound || errors.Is(err, io.EOF)):
		// else it is a proxy's, or a wrong URL's
		return found, errNotFound
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return found, fmt.Errorf("it answered %d; check basic.auth.user.info or the bearer.auth settings", status)
	case status != http.StatusOK:
		return found, fmt.Errorf("it answered %d", status)
	case err != nil || found.Schema == "":
		return found, errors.New("its answer is not a schema")
	}
	return found, nil
}
