// Package growth makes the tables and the columns that events ask for: those of `others: {route}` and of `unknown: add`.
//
// Any process may do so at any time, before it writes the rows. Rivals agree, because each step is a compare-and-swap:
//
//   - A table is first claimed in the ledger, whose claims max_tables limits. It is then made with the ledger's UUID
//     as a property, so that no table of another owner is ever taken for it.
//   - A column is added in one commit with the table's list of additions, on the condition that its schema has not changed.
package growth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/parser"
)

// Catalog is a parser.Catalog. Set its exported fields before its first use.
type Catalog struct {
	Lake *lake.Lake
	// Ledger names the stream's.
	Ledger string
	// IsDryRun has all changes made only in memory.
	IsDryRun bool
	// Original, if set, returns the table that a new one is a rebuild of, or nil.
	Original func(ctx context.Context, table string) (*lake.Table, error)

	// preparing makes this process's calls of Prepare take turns.
	preparing sync.Mutex

	mu     sync.Mutex
	known  map[string]known
	claims Claims
	// claimsRead is when those were read.
	claimsRead time.Time
}

type known struct {
	parser.TableState
	since time.Time
}

// refusalLife is how long a refusal stands before the catalog is asked again, since a person may have made room.
const refusalLife = time.Minute

// Known implements parser.Catalog.
func (c *Catalog) Known(table string) (parser.TableState, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	k, isKnown := c.known[table]
	k.Values = c.claims[table]
	return k.TableState, isKnown && (k.Refusal == "" || time.Since(k.since) < refusalLife)
}

// IsAtLimit implements parser.Catalog.
func (c *Catalog) IsAtLimit(table string, most int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.claims) >= most && c.claims[table] == nil && time.Since(c.claimsRead) < refusalLife
}

// Forget has a table looked at again before its next use, since it is not as it was known.
func (c *Catalog) Forget(table string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.known, table)
}

// Know takes in a table's state. It keeps the address of additions that have not changed.
func (c *Catalog) Know(table string, state parser.TableState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known == nil {
		c.known = map[string]known{}
	}
	if earlier := c.known[table].Added; reflect.DeepEqual(earlier, state.Added) {
		state.Added = earlier
	}
	c.known[table] = known{state, time.Now()}
}

// tablesAtOnce is how many tables are loaded or committed to side by side.
const tablesAtOnce = 32

// SideBySide calls do for each of n tables, and returns their errors once all have ended.
func SideBySide(n int, do func(i int) error) []error {
	errs := make([]error, n)
	var group errgroup.Group
	group.SetLimit(tablesAtOnce)
	for i := range n {
		group.Go(func() error {
			errs[i] = do(i)
			return nil
		})
	}
	_ = group.Wait() // errs has the errors
	return errs
}

// Prepare implements parser.Catalog.
func (c *Catalog) Prepare(ctx context.Context, requests []*parser.Request) ([]batch.TableChange, error) {
	c.preparing.Lock()
	defer c.preparing.Unlock()
	granted, owner, err := c.claim(ctx, requests)
	if err != nil {
		return nil, err
	}
	changes := make([][]batch.TableChange, len(granted))
	errs := SideBySide(len(granted), func(i int) (err error) {
		if changes[i], err = c.prepare(ctx, granted[i], owner); changes[i] != nil && !c.IsDryRun {
			logChanges(ctx, changes[i])
		}
		return err
	})
	return slices.Concat(changes...), cmp.Or(errs...)
}

// Dropped is the error for a table that a run has had, and that is gone.
func Dropped(table string) error {
	return fault.Permanentf("the table %s was dropped during this run; run it again", table)
}

// mostRaces bounds how often a step begins again because a rival came first.
const mostRaces = 100

// prepare brings one table in line with a request. Owner is the ledger's UUID.
func (c *Catalog) prepare(ctx context.Context, r *parser.Request, owner string) (changes []batch.TableChange, err error) {
	name := r.Contract.Tables.Facts
	for range mostRaces {
		t, err := c.Lake.Find(ctx, name)
		if err != nil {
			return changes, err
		}
		if r.Values == nil && t == nil && !c.IsDryRun {
			return changes, Dropped(name)
		}
		if r.Values != nil && t != nil && !IsMadeFor(t, owner) {
			c.Know(name, parser.TableState{Refusal: failure.CodeTaken})
			return changes, nil
		}
		plan, err := c.plan(ctx, t, r)
		if err != nil {
			return changes, err
		}
		if r.Values != nil {
			plan.properties[madeForKey] = owner
		}
		if c.IsDryRun || !plan.IsNeeded() {
			changes = append(changes, c.newsOf(plan, r)...)
			c.Know(name, plan.State())
			return changes, nil
		}
		switch err := c.Apply(ctx, plan); {
		case err == nil:
			changes = append(changes, c.newsOf(plan, r)...)
		case !errors.Is(err, table.ErrCommitFailed):
			return changes, err
		}
	}
	return changes, fmt.Errorf("cannot change the table %s, since others keep changing it", name)
}

// newsOf says what a plan does for a request. In a dry run, that is what it adds to the table as it was known.
func (c *Catalog) newsOf(plan *Plan, r *parser.Request) (changes []batch.TableChange) {
	name := r.Contract.Tables.Facts
	if _, wasKnown := c.Known(name); plan.Table == nil && r.Values != nil && (!c.IsDryRun || !wasKnown) {
		changes = append(changes, batch.TableChange{Table: name, Change: "make the table"})
	}
	for _, change := range plan.grown {
		changes = append(changes, batch.TableChange{Table: name, Change: change})
	}
	return changes
}

// logChanges takes those of one table. They are logged at once, since a follower's summary may be months away.
func logChanges(ctx context.Context, changes []batch.TableChange) {
	const mostNamed = 10
	var parts []string
	for _, c := range changes[:min(len(changes), mostNamed)] {
		parts = append(parts, c.Change)
	}
	if more := len(changes) - len(parts); more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	slog.InfoContext(ctx, fmt.Sprintf("changed the table %s: %s", changes[0].Table, strings.Join(parts, "; ")))
}
