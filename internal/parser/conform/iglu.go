package conform

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sluice/sluice/internal/contract"
)

// source has schemas by their contract.IgluKey. Any error but errNoSchema is an outage.
type source interface {
	find(ctx context.Context, key string) (contract.SchemaFile, error)
}

func openSource(c *contract.Contract, r contract.Repository, run string) (source, error) {
	if r.URL == "" {
		return folder(r.Schemas), nil
	}
	return openRegistry(c, r, run)
}

// folder was read with the contract, so no name that an event gives comes near a file system.
type folder map[string]contract.SchemaFile

func (f folder) find(_ context.Context, key string) (contract.SchemaFile, error) {
	if file, ok := f[key]; ok {
		return file, nil
	}
	return contract.SchemaFile{}, errNoSchema
}

// A $ref may give another schema's URI, or its URL in any registry. Either way only the contract's sources are asked.
var igluReference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:^iglu:|/schemas/)(` + contract.IgluKey + `)$`) })

// maxReferences bounds the requests for one schema.
const maxReferences = 1000

func compileNamed(ctx context.Context, sources []source, key string) (*schema, *mistake) {
	asked := 0
	return compile("iglu://registry/schemas/"+key, jsonschema.Draft4, func(address string) (contract.SchemaFile, error) {
		match := igluReference().FindStringSubmatch(address)
		asked++
		if match == nil || asked > maxReferences {
			return contract.SchemaFile{}, errForeign
		}
		for _, s := range sources {
			if file, err := s.find(ctx, match[1]); !errors.Is(err, errNoSchema) {
				return file, err
			}
		}
		return contract.SchemaFile{}, errNoSchema
	})
}

var errForeign = errors.New("not the name of an Iglu schema")

// answer is a schema, or the problem of an event that names it.
type answer struct {
	schema        *schema
	code, message string
}

// resolve returns an error only for an outage.
func resolve(ctx context.Context, sources []source, uri string) (*answer, error) {
	s, m := compileNamed(ctx, sources, uri[len("iglu:"):])
	switch {
	case m == nil:
		return &answer{schema: s}, nil
	case errors.Is(m.cause, errNoSchema) && m.file.URL == "":
		return &answer{code: "not_found", message: "no repository has the schema " + uri}, nil
	case errors.Is(m.cause, errNoSchema):
		return &answer{code: "not_found", message: "no repository has a schema that " + uri + " refers to"}, nil
	case m.cause != nil && !errors.Is(m.cause, errForeign):
		return nil, m.cause
	}
	for _, s := range sources {
		if r, ok := s.(*registry); ok {
			r.doubt(strings.TrimPrefix(m.file.Path, "iglu:"))
		}
	}
	return &answer{code: "invalid_schema", message: fmt.Sprintf("the schema %s cannot be used: %.300s", uri, m.message)}, nil
}

// soundFolders has the digests that checkFolders has passed, since a follower makes Validators for each commit.
var soundFolders sync.Map

// checkFolders finds a bad file before any event does. A reference to an absent schema is none: a registry may have it.
func checkFolders(c *contract.Contract) error {
	if _, ok := soundFolders.Load(c.JSONSchema.Digest); ok {
		return nil
	}
	for _, r := range c.JSONSchema.Iglu {
		for _, key := range slices.Sorted(maps.Keys(r.Schemas)) {
			if _, m := compileNamed(context.Background(), []source{folder(r.Schemas)}, key); m != nil && !errors.Is(m.cause, errNoSchema) {
				return m.in(c)
			}
		}
	}
	soundFolders.Store(c.JSONSchema.Digest, true)
	return nil
}
