package conform

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/base/resources"
	"github.com/sluice/sluice/internal/base/textfile"
	"github.com/sluice/sluice/internal/contract"
)

const (
	requestTimeout = 10 * time.Second
	maxAnswerBytes = 4 << 20
)

// registry is a client of an Iglu Server, or of a static site in its layout.
type registry struct {
	url, apiKey string

	mu sync.Mutex
	// texts has an empty one for a schema that is lacking.
	texts cache[string]
}

// client follows no redirect, which would take the key, and a name from an event, to another host.
var client = &http.Client{
	Timeout:       requestTimeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func openRegistry(c *contract.Contract, r contract.Repository, run string) (source, error) {
	apiKey := strings.TrimSpace(os.Getenv(r.APIKeyEnv))
	if r.APIKeyEnv != "" && apiKey == "" {
		return nil, c.Errorf(r.Line, "the variable %s is not set; give it the API key of the Iglu registry", r.APIKeyEnv)
	}
	return resources.Shared(run, fmt.Sprint("iglu ", r.URL, r.APIKeyEnv), func() (source, error) {
		return &registry{url: strings.TrimSuffix(r.URL, "/"), apiKey: apiKey}, nil
	}, nil)
}

func (r *registry) find(ctx context.Context, key string) (file contract.SchemaFile, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	text, isKnown := r.texts.get(key)
	if !isKnown {
		if text, err = r.get(ctx, key); err != nil {
			return file, fmt.Errorf("the Iglu registry at %s: %w", r.url, err)
		}
		r.texts.put(key, text, text == "")
	}
	if text == "" {
		return file, errNoSchema
	}
	return contract.SchemaFile{Path: "iglu:" + key, Text: text}, nil
}

// doubt has a schema that could not be used fetched again soon, since someone will mend it.
func (r *registry) doubt(key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if text, isKnown := r.texts.get(key); isKnown && r.texts.entries[key].until.IsZero() {
		r.texts.put(key, text, true)
	}
}

func (r *registry) get(ctx context.Context, key string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.url+"/schemas/"+key, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Accept", "application/json")
	if r.apiKey != "" {
		request.Header.Set("Apikey", r.apiKey)
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	body = textfile.Decode(body)
	switch status := response.StatusCode; {
	case status == http.StatusNotFound:
		return "", nil
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return "", fmt.Errorf("it answered %d; check api_key_env", status)
	case status != http.StatusOK:
		return "", fmt.Errorf("it answered %d", status)
	case err != nil:
		return "", err
	case !json.Valid(body): // a proxy's page, most likely
		return "", errors.New("its answer is not a schema")
	}
	return string(body), nil
}
