// Package enrich answers a contract's lookups. Whatever the source, an answer is JSON, which the parser converts as
// it does an event. No error or log of it holds a key, an answer or a secret.
package enrich

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/resources"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

const (
	// Separator stands between the texts of a key's columns. No UTF-8 has it.
	Separator      = "\xff"
	maxAnswerBytes = 1 << 20

	// longestWait keeps a unit in hand through a short outage. After it the unit is given up, and planned again.
	longestWait = 5 * time.Second
	// briefWait keeps one lost request from making dead letters under `on_outage: dead_letter`.
	briefWait = 200 * time.Millisecond
)

// Answer is what a source has for a key. The zero Answer is no match.
type Answer struct {
	JSON []byte
	// Code and Message are set instead if the lookup failed.
	Code, Message string
}

var (
	ambiguous = Answer{Code: failure.CodeAmbiguous, Message: "the query gave more than one row"}
	tooLarge  = Answer{Code: failure.CodeSize, Message: "the answer is larger than 1 MiB"}
	notJSON   = Answer{Code: failure.CodeSyntax, Message: "the answer is not valid JSON in UTF-8"}
)

func refusal(format string, args ...any) Answer {
	return Answer{Code: failure.CodeRefused, Message: fmt.Sprintf(format, args...)}
}

// mistake is a wrong setting, on a line of the contract.
type mistake struct {
	line int
	text string
}

func (m *mistake) Error() string { return m.text }

func mistakef(line int, format string, args ...any) error {
	return &mistake{line, fmt.Sprintf(format, args...)}
}

// Client answers one lookup for one batch at a time. It is not safe for concurrent use.
type Client struct {
	contract *contract.Contract
	spec     *contract.Lookup
	run      string
	retryFor time.Duration

	// A file answers at once, from table.
	file  *file
	table table
	// A service's answers are kept for the batch, whatever its cache forgets meanwhile.
	service *service
	answers map[string]Answer
	wanted  map[string]struct{}
}

// NewClient opens nothing yet. The clients of one run share a cache, and retryFor is how long to retry an outage.
func NewClient(c *contract.Contract, spec *contract.Lookup, run string, retryFor time.Duration) *Client {
	if retryFor == fault.Forever {
		retryFor = longestWait
	}
	if spec.FailsOnOutage {
		retryFor = briefWait
	}
	return &Client{contract: c, spec: spec, run: run, retryFor: min(retryFor,
		longestWait), answers: map[string]Answer{}, wanted: map[string]struct{}{}}
}

// Check returns a *contract.Error for the first wrong setting of a contract's lookups. An outage is left to the run.
func Check(ctx context.Context, c *contract.Contract) error {
	run := rand.Text()
	defer resources.Close(run)
	for i := range c.Enrich {
		client := NewClient(c, &c.Enrich[i], run, 0)
		err := client.Begin()
		if err == nil && client.service != nil {
			err = client.explain(client.service.check(ctx))
		}
		if errors.As(err, new(*contract.Error)) {
			return err
		}
	}
	return nil
}

func (c *Client) explain(err error) error {
	if m, ok := errors.AsType[*mistake](err); ok {
		return c.contract.Errorf(m.line, "in the lookup %s: %s", c.spec.Name, m.text)
	} else if err != nil {
		return fmt.Errorf("the lookup %s: %w", c.spec.Name, err)
	}
	return nil
}

// Begin starts a batch.
func (c *Client) Begin() (err error) {
	clear(c.answers)
	clear(c.wanted)
	switch {
	case c.spec.SQL == nil && c.spec.HTTP == nil:
		if c.file == nil {
			c.file = fileOf(c.spec)
		}
		c.table, err = c.file.current(c.spec, c.run)
	case c.service == nil:
		c.service, err = serviceOf(c.spec, c.run)
	}
	return c.explain(err)
}

// Get returns a key's answer if it is at hand, and otherwise notes the key for Fetch.
func (c *Client) Get(key []byte) (Answer, bool) {
	if c.table != nil {
		return c.table.find(key), true
	}
	if a, ok := c.answers[string(key)]; ok {
		return a, true
	}
	text := string(key)
	a, ok := c.service.cache.get(cacheKey{c.run, text})
	if ok {
		c.answers[text] = a
	} else {
		c.wanted[text] = struct{}{}
	}
	return a, ok
}

// Fetch asks for the keys that Get has noted. Unless it returns an error, Get then has them all.
func (c *Client) Fetch(ctx context.Context) error {
	if len(c.wanted) == 0 {
		return nil
	}
	err := c.service.stillDown(c.run)
	if err == nil {
		began, before := time.Now(), len(c.wanted)
		if err = c.retry(ctx); err == nil {
			return nil
		}
		if !c.spec.FailsOnOutage || fault.ClassOf(err) != fault.Outage || ctx.Err() != nil {
			return err
		}
		slog.WarnContext(ctx, "events become dead letters until this outage ends", "error", err)
		if len(c.wanted) == before { // so waiting for a dead service takes a tenth of the time at most
			c.service.down.Store(&outage{run: c.run, until: time.Now().Add(9 * time.Since(began)), err: err})
		}
	}
	for key := range c.wanted {
		c.answers[key] = Answer{Code: failure.CodeOutage, Message: err.Error()}
	}
	clear(c.wanted)
	return nil
}

func (c *Client) retry(ctx context.Context) error {
	backoff := fault.Backoff{RetryFor: c.retryFor}
	for {
		before := len(c.wanted)
		err := c.explain(c.service.fetch(ctx, slices.Collect(maps.Keys(c.wanted)), func(key string, a Answer) {
			if len(a.JSON) > maxAnswerBytes {
				a = tooLarge
			}
			c.answers[key] = a
			c.service.cache.put(cacheKey{c.run, key}, a)
			delete(c.wanted, key)
		}))
		if err == nil {
			return nil
		}
		if len(c.wanted) < before {
			backoff.Reset()
		}
		if err := backoff.Wait(ctx, err); err != nil {
			return fault.StillOut(err)
		}
	}
}
