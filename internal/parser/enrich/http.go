package enrich

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/base/textfile"
	"github.com/sluice/sluice/internal/contract"
)

const (
	// requestsAtOnce bounds what a process asks of one API.
	requestsAtOnce = 8
	maxRedirects   = 5
	// maxURLBytes is what most servers take. Some answer a longer one by hanging up, which would pass for an outage.
	maxURLBytes = 8000
)

// api answers with one GET request for each key.
type api struct {
	spec   *contract.Lookup
	client *http.Client
	header http.Header
	// query has the parameters of query_env.
	query string
	slots chan struct{}
}

// newAPI also returns the settings that came from the environment.
func newAPI(spec *contract.Lookup) (s source, settings string, err error) {
	header, query := http.Header{"Accept": {"application/json"}, "User-Agent": {"sluice"}}, url.Values{}
	for name, value := range spec.HTTP.Headers {
		header.Set(name, value)
	}
	for name, from := range spec.HTTP.HeadersEnv {
		value, err := variable(spec, from)
		header.Set(name, value)
		if err != nil {
			return nil, "", err
		}
	}
	for name, from := range spec.HTTP.QueryEnv {
		value, err := variable(spec, from)
		query.Set(name, value)
		if err != nil {
			return nil, "", err
		}
	}
	for name := range header {
		if strings.ContainsFunc(header.Get(name), unicode.IsControl) {
			return nil, "", mistakef(spec.Line, "the value of the header %s has a line break or another control character", name)
		}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = requestsAtOnce
	client := &http.Client{Transport: transport, Timeout: spec.Timeout, CheckRedirect: stayOnHost}
	return &api{spec, client, header, query.Encode(), make(chan struct{}, requestsAtOnce)}, fmt.Sprint(header, query), nil
}

func stayOnHost(next *http.Request, via []*http.Request) error {
	if first := via[0].URL; len(via) > maxRedirects || next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
		return http.ErrUseLastResponse
	}
	return nil
}

// check has nothing to ask: an API need not answer for a made-up key.
func (*api) check(context.Context) error { return nil }

// fetch goes on past a key that fails, and stops once several in a row have.
func (a *api) fetch(ctx context.Context, keys []string, found func(string, Answer)) error {
	var requests errgroup.Group
	var mu sync.Mutex
	failures := 0
	for _, key := range keys {
		a.slots <- struct{}{}
		mu.Lock()
		isDown := failures >= requestsAtOnce/2
		mu.Unlock()
		if isDown {
			<-a.slots
			break
		}
		requests.Go(func() error {
			defer func() { <-a.slots }()
			answer, err := a.get(ctx, key)
			mu.Lock()
			defer mu.Unlock()
			failures++
			if err == nil {
				failures = 0
				found(key, answer)
			}
			return err
		})
	}
	return requests.Wait()
}

// address fills in the URL. It has none for a value that would make a step of the path empty, . or .., since
// servers resolve those even when they are escaped.
func (a *api) address(key string) (address string, ok bool) {
	values := strings.Split(key, Separator)
	fill := func(text string) string {
		return contract.Placeholder.ReplaceAllStringFunc(text, func(placeholder string) string {
			i := slices.IndexFunc(a.spec.Key, func(f contract.Field) bool { return "{"+f.Name+"}" == placeholder })
			return strings.ReplaceAll(url.QueryEscape(values[i]), "+", "%20")
		})
	}
	path, query, _ := strings.Cut(a.spec.HTTP.URL, "?")
	steps := strings.Split(path, "/")
	for i, step := range steps {
		if steps[i] = fill(step); steps[i] != step && slices.Contains([]string{"", ".", ".."}, steps[i]) {
			return "", false
		}
	}
	address, query = strings.Join(steps, "/"), strings.Trim(fill(query)+"&"+a.query, "&")
	if query != "" {
		address += "?" + query
	}
	return address, true
}

func (a *api) get(ctx context.Context, key string) (Answer, error) {
	address, ok := a.address(key)
	if !ok {
		return Answer{}, nil
	} else if len(address) > maxURLBytes {
		return refusal("the key makes the URL longer than %d bytes", maxURLBytes), nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return refusal("the key makes no valid URL"), nil // that is the event's fault
	}
	request.Header = a.header.Clone()
	response, err := a.client.Do(request)
	if err != nil {
		return Answer{}, unreachable(a.spec, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	switch status := response.StatusCode; {
	case status == http.StatusNotFound || status == http.StatusGone || status == http.StatusNoContent:
		return Answer{}, nil
	case status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusProxyAuthRequired:
		return Answer{}, fmt.Errorf("the API answered %d; check its credentials", status)
	case status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
		return Answer{}, fmt.Errorf("the API answered %d", status)
	case status >= http.StatusBadRequest:
		return refusal("the API answered %d", status), nil
	case status >= http.StatusMultipleChoices:
		return refusal("the API answered %d, a redirect to another host or one too many", status), nil
	case err != nil:
		return Answer{}, unreachable(a.spec, err)
	case len(body) > maxAnswerBytes:
		return tooLarge, nil
	}
	body = bytes.TrimSpace(textfile.Decode(body))
	switch {
	case string(body) == "null" || string(body) == "[]":
		return Answer{}, nil
	case !jsonscan.Valid(body):
		return notJSON, nil
	}
	return Answer{JSON: bytes.Clone(body)}, nil
}
