// Package dedupe tells whether a fact of an event's key has a time near the event's.
//
// A process keeps the keys of the data files whose times are near those that it
// has met, so its cost follows the window and not the table. A unit is judged
// against that and against itself. The commit then compares it with whatever has
// landed since, and on a hit has it done again.
package dedupe

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
)

// Occurrence is what dedupe knows a fact by: a hash of its key, and its time in microseconds.
type Occurrence struct {
	Key  xxh3.Uint128
	Time int64
}

const microsInDay = 24 * 3600 * 1_000_000

// Keys reads occurrences out of rows. It is for one goroutine.
type Keys struct {
	// names are the columns of the key, and then the time's. Columns has their places in the contract.
	names   []string
	columns []int
	// scale turns the time column's values into microseconds.
	scale, within int64
	scratch       []byte
}

// NewKeys takes a contract with `dedupe`.
func NewKeys(c *contract.Contract) *Keys {
	k := &Keys{names: append(slices.Clone(c.Dedupe.Key), c.Dedupe.Time), scale: 1, within: c.Dedupe.Within.Microseconds()}
	for _, name := range k.names {
		k.columns = append(k.columns, slices.IndexFunc(c.Fields, func(f contract.Field) bool { return f.Name == name }))
	}
	if c.Fields[k.columns[len(k.columns)-1]].Type == contract.Date {
		k.scale = microsInDay
	}
	return k
}

// Of returns the occurrence of a row of the contract's columns. One with a null in its key or time has none.
func (k *Keys) Of(columns []*column.Vector, row int) (Occurrence, bool) {
	return k.at(columns, k.columns, row)
}

func (k *Keys) at(vectors []*column.Vector, places []int, row int) (Occurrence, bool) {
	k.scratch = k.scratch[:0]
	for i, place := range places {
		if v := vectors[place]; v.IsNull(row) {
			return Occurrence{}, false
		} else if i == len(places)-1 {
			return Occurrence{xxh3.Hash128(k.scratch), v.Ints[row] * k.scale}, true
		}
		k.scratch = vectors[place].AppendKey(k.scratch, row)
	}
	return Occurrence{}, false
}

// each visits the occurrences of some fact files. It reads and visits on all cores.
func (k *Keys) each(ctx context.Context, t *lake.Table, tasks []lake.Task, visit func([]Occurrence) error) error {
	inOrder := make([]int, len(k.names))
	for i := range inOrder {
		inOrder[i] = i
	}
	var reads errgroup.Group
	reads.SetLimit(runtime.GOMAXPROCS(0))
	for _, task := range tasks {
		reads.Go(func() error {
			own, some := Keys{scale: k.scale}, make([]Occurrence, 0, min(task.File.Count(), 16<<10))
			var failed error
			flush := func() {
				if failed == nil {
					failed = visit(some)
				}
				some = some[:0]
			}
			err := t.ReadColumns(ctx, []lake.Task{task}, k.names, func(vectors []*column.Vector, row int) {
				if seen, ok := own.at(vectors, inOrder, row); ok {
					some = append(some, seen)
				}
				if len(some) == cap(some) {
					flush()
				}
			})
			flush()
			return cmp.Or(err, failed)
		})
	}
	return reads.Wait()
}

// inTurn serializes the calls to visit.
func inTurn(visit func([]Occurrence) error) func([]Occurrence) error {
	var visiting sync.Mutex
	return func(some []Occurrence) error {
		visiting.Lock()
		defer visiting.Unlock()
		return visit(some)
	}
}

// Comparison compares the facts of some files with those of others, and reads no file twice.
type Comparison struct {
	keys *Keys
	own  []lake.Task
	// set has the occurrences of own, once they are needed. apart has the files that have none near those.
	set   *Set
	apart map[string]bool
}

// NewComparison reads nothing yet.
func (k *Keys) NewComparison(own []lake.Task) *Comparison {
	return &Comparison{keys: k, own: own, apart: map[string]bool{}}
}

// Clashes reports whether a row of its own files would be a duplicate of one in others.
func (c *Comparison) Clashes(ctx context.Context, t *lake.Table, others []lake.Task) (bool, error) {
	k := c.keys
	first, last := int64(math.MaxInt64), int64(math.MinInt64)
	for _, task := range c.own {
		from, to := k.timesOf(t, task)
		first, last = min(first, from), max(last, to)
	}
	others = slices.DeleteFunc(slices.Clone(others), func(task lake.Task) bool {
		from, to := k.timesOf(t, task)
		return from-k.within > last || to+k.within < first || c.apart[task.File.FilePath()]
	})
	if len(others) == 0 {
		return false, nil
	}
	if c.set == nil {
		set := k.NewSet()
		if err := k.each(ctx, t, c.own, inTurn(set.AddAll)); err != nil {
			set.Close()
			return false, err
		}
		c.set = set
	}
	var clashes atomic.Bool
	err := k.each(ctx, t, others, func(some []Occurrence) error {
		for i := 0; i < len(some) && !clashes.Load(); i++ {
			if has, err := c.set.HasNear(some[i]); has || err != nil {
				clashes.Store(true)
				return err
			}
		}
		return nil
	})
	if err == nil && !clashes.Load() {
		for _, task := range others {
			c.apart[task.File.FilePath()] = true
		}
	}
	return clashes.Load(), err
}

// Close frees the disk.
func (c *Comparison) Close() { c.set.Close() }

// farthest is beyond any time, and leaves room to add a window.
const farthest = 1 << 61

// timesOf returns the range of a file's times, or all times if its statistics do not say.
func (k *Keys) timesOf(t *lake.Table, task lake.Task) (first, last int64) {
	field, _ := t.Schema().FindFieldByNameCaseInsensitive(k.names[len(k.names)-1])
	decode := func(bound []byte, unknown int64) int64 {
		switch len(bound) {
		case 4:
			return int64(int32(binary.LittleEndian.Uint32(bound))) * k.scale
		case 8:
			return int64(binary.LittleEndian.Uint64(bound))
		}
		return unknown
	}
	return decode(task.File.LowerBoundValues()[field.ID], -farthest), decode(task.File.UpperBoundValues()[field.ID], farthest)
}
