package dedupe

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
)

// Index has the occurrences of the fact table, as far as they have been needed. It is safe for concurrent use.
type Index struct {
	keys *Keys
	// step is the length of the stretches of time that are read at once.
	step int64

	mu    sync.RWMutex
	table *lake.Table // nil if there is none
	set   *Set
	// read has the files that are in set, and ready the stretches for which no other matters.
	read  map[string]bool
	ready map[int64]bool
	// unread has the other files with times from first to last, if isListed.
	unread      []lake.Task
	first, last int64
	isListed    bool
	// settled is how many keys set had once it was in use.
	settled int
}

// NewIndex takes a contract with `dedupe`.
func NewIndex(c *contract.Contract) *Index {
	x := &Index{keys: NewKeys(c), step: max(c.Dedupe.Within/4, time.Minute).Microseconds(), ready: map[int64]bool{}}
	x.empty()
	return x
}

func (x *Index) empty() {
	x.set.Close()
	x.set, x.read, x.settled, x.isListed = x.keys.NewSet(), map[string]bool{}, 0, false
	clear(x.ready)
}

// leastToForget keeps a small index from being read again for nothing.
const leastToForget = 1_000_000

// Advance takes in a version of the table, which may be nil. It returns a sequence number up to which all is known from now on.
func (x *Index) Advance(t *lake.Table) int64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	if t != nil && (x.table == nil || t.Sequence() > x.table.Sequence()) {
		// A stream moves on, so once the index has doubled, what is still near is read anew.
		if x.settled = cmp.Or(x.settled, x.set.Len()); x.table != nil && t.MayHaveLostRows(x.table.Sequence()) ||
			x.set.Len() > max(2*x.settled, leastToForget) {
			x.empty()
		}
		x.table, x.isListed = t, false
		clear(x.ready)
	} else if t != nil && t.Sequence() == x.table.Sequence() {
		x.table = t // which may have newer credentials
	}
	if x.table == nil {
		return 0
	}
	return x.table.Sequence()
}

// HasNear reports whether the table has the key at a time within the window.
func (x *Index) HasNear(ctx context.Context, seen Occurrence) (bool, error) {
	stretch := seen.Time / x.step
	x.mu.RLock()
	if x.ready[stretch] || x.table == nil {
		defer x.mu.RUnlock()
		return x.set.HasNear(seen)
	}
	x.mu.RUnlock()
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.ready[stretch] { // division rounds towards 0, so a step is added at both ends
		if err := x.load(ctx, (stretch-1)*x.step-x.keys.within, (stretch+1)*x.step+x.keys.within); err != nil {
			return false, err
		}
		x.ready[stretch] = true
	}
	return x.set.HasNear(seen)
}

// Add is for a dry run, whose facts reach no table.
func (x *Index) Add(occurrences []Occurrence) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.addAll(occurrences)
}

// addAll leaves no set that lacks occurrences of the files that it has read.
func (x *Index) addAll(occurrences []Occurrence) error {
	err := x.set.AddAll(occurrences)
	if err != nil {
		x.empty()
	}
	return err
}

// Forget takes back every Add, and frees the disk. The table is read again as it is needed.
func (x *Index) Forget() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.empty()
}

func (x *Index) load(ctx context.Context, first, last int64) (err error) {
	if !x.isListed || first < x.first || last > x.last {
		if x.isListed { // it doubles, so that a backfill lists the table a few times and not for each stretch
			width := x.last - x.first
			x.first, x.last = max(min(first, x.first-width), -farthest), min(max(last, x.last+width), farthest)
		} else {
			x.first, x.last = first, last
		}
		x.unread, err = x.table.Tasks(ctx, x.filter())
		x.isListed = err == nil
		if err != nil {
			return err
		}
	}
	near := slices.DeleteFunc(slices.Clone(x.unread), func(task lake.Task) bool {
		from, to := x.keys.timesOf(x.table, task)
		return x.read[task.File.FilePath()] || from > last || to < first
	})
	if err := x.keys.each(ctx, x.table, near, inTurn(x.addAll)); err != nil {
		return err
	}
	for _, task := range near {
		x.read[task.File.FilePath()] = true
	}
	x.unread = slices.DeleteFunc(x.unread, func(task lake.Task) bool { return x.read[task.File.FilePath()] })
	return nil
}

func (x *Index) filter() iceberg.BooleanExpression {
	field, exists := x.table.Schema().FindFieldByNameCaseInsensitive(x.keys.names[len(x.keys.names)-1])
	at := iceberg.Reference(field.Name)
	switch {
	case !exists:
		return iceberg.AlwaysFalse{}
	case x.keys.scale == microsInDay:
		return iceberg.NewAnd(iceberg.GreaterThanEqual(at, iceberg.Date(x.first/microsInDay-1)),
			iceberg.LessThanEqual(at, iceberg.Date(x.last/microsInDay+1)))
	}
	return iceberg.NewAnd(iceberg.GreaterThanEqual(at, iceberg.Timestamp(x.first)), iceberg.LessThanEqual(at, iceberg.Timestamp(x.last)))
}
