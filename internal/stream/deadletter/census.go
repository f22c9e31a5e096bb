package deadletter

import (
	"cmp"
	"context"
	"maps"
	"math"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
)

// Census is the picked dead letters, counted by fingerprint. Taking one reads no payload.
type Census struct {
	// Groups has the largest first.
	Groups []*Group

	table Table
	tasks []lake.Task
}

// Group is the dead letters of one fingerprint, with the message of the first.
type Group struct {
	batch.Group
	// First and Last are the range of their failure times, in microseconds.
	First, Last int64
	// Seconds counts them by failure time, in no order.
	Seconds []Second

	// drawn has the letters with the lowest lots, and none with one above highest.
	drawn   []place
	highest uint64
}

// Second is how many letters failed in one second since 1970.
type Second struct{ At, Count int64 }

// place is where a letter is. Its lot depends on nothing else, so a sample is uniform and the same each time.
type place struct {
	lot  uint64
	task int
	row  int64
}

// SampleSize is the most letters that a sample has.
const SampleSize = 200

// neighbours is how many rows in a row share a lot, since reading one costs as much as reading its page.
const neighbours = 4

func (g *Group) note(micros int64, at place) {
	g.Count, g.First, g.Last = g.Count+1, min(g.First, micros), max(g.Last, micros)
	if last := len(g.Seconds) - 1; last >= 0 && g.Seconds[last].At == micros/1e6 {
		g.Seconds[last].Count++
	} else {
		g.Seconds = append(g.Seconds, Second{micros / 1e6, 1})
	}
	if at.lot <= g.highest {
		if g.drawn = append(g.drawn, at); len(g.drawn) >= 2*SampleSize {
			g.narrow()
		}
	}
}

func (g *Group) narrow() {
	slices.SortFunc(g.drawn, func(a, b place) int { return cmp.Or(cmp.Compare(a.lot, b.lot), cmp.Compare(a.row, b.row)) })
	if len(g.drawn) >= SampleSize {
		g.drawn, g.highest = g.drawn[:SampleSize], g.drawn[SampleSize-1].lot
	}
}

func (g *Group) add(other *Group) {
	if other.First < g.First {
		g.Message = other.Message
	}
	g.Count, g.First, g.Last = g.Count+other.Count, min(g.First, other.First), max(g.Last, other.Last)
	g.KeepRouteIf(other.Route)
	g.Seconds, g.drawn = append(g.Seconds, other.Seconds...), append(g.drawn, other.drawn...)
}

// filesAtOnce is for each core, since in an object store most of a small file's time is waiting.
const filesAtOnce = 4

// Census counts the picked letters of the dead-letter table.
func (t Table) Census(ctx context.Context, pick Pick) (_ *Census, err error) {
	c := &Census{table: t}
	if t.Table == nil {
		return c, nil
	}
	if c.tasks, err = pick.files(ctx, t.Table); err != nil {
		return nil, err
	}
	parts := make([]map[string]*Group, min(len(c.tasks), filesAtOnce*runtime.GOMAXPROCS(0)))
	workers, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for i := range parts {
		parts[i] = map[string]*Group{}
		workers.Go(func() (err error) {
			m := t.newMatcher(pick)
			for task := int(taken.Add(1) - 1); task < len(c.tasks) && err == nil; task = int(taken.Add(1) - 1) {
				err = c.count(ctx, task, m, parts[i])
			}
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	all := map[string]*Group{}
	for _, part := range parts {
		for fingerprint, g := range part {
			if known := all[fingerprint]; known != nil {
				known.add(g)
			} else {
				all[fingerprint] = g
			}
		}
	}
	c.Groups = slices.SortedFunc(maps.Values(all), func(a, b *Group) int { return batch.LargestFirst(a.Group, b.Group) })
	return c, nil
}

func (c *Census) count(ctx context.Context, task int, m *matcher, groups map[string]*Group) error {
	seed, g := xxh3.HashString(c.tasks[task].File.FilePath()), &Group{}
	q := lake.Query{Only: m.columns(tables.Fingerprint, tables.ErrorType, tables.ErrorMessage, tables.Route)}
	_, err := c.table.readAdopting(ctx, c.tasks[task], q, func(b *lake.Batch) error {
		rows, err := m.match(b)
		if len(rows) == 0 {
			return err
		}
		if err := b.Load(tables.Fingerprint, tables.FailureTime, tables.Route); err != nil {
			return err
		}
		v := b.Vectors
		for _, row := range rows {
			if fingerprint := v[tables.Fingerprint].Bytes(int(row)); g.Count == 0 || string(fingerprint) != g.Fingerprint {
				if g = groups[string(fingerprint)]; g == nil {
					if err := b.Load(tables.ErrorType, tables.ErrorMessage); err != nil {
						return err
					}
					g = &Group{First: math.MaxInt64, Last: math.MinInt64, highest: math.MaxUint64}
					g.Fingerprint, g.Type, g.Message = string(fingerprint), failure.Type(
						v[tables.ErrorType].Bytes(int(row))), string(v[tables.ErrorMessage].Bytes(int(row)))
					g.Route = string(v[tables.Route].Bytes(int(row)))
					groups[g.Fingerprint] = g
				}
			}
			if g.Route != "" {
				g.KeepRouteIf(string(v[tables.Route].Bytes(int(row))))
			}
			at := b.First + int64(row)
			g.note(v[tables.FailureTime].Ints[row], place{mix(seed + uint64(at/neighbours)), task, at})
		}
		return nil
	})
	return err
}

// mix is the finalizer of SplitMix64.
func mix(n uint64) uint64 {
	n = (n ^ n>>30) * 0xBF58476D1CE4E5B9
	n = (n ^ n>>27) * 0x94D049BB133111EB
	return n ^ n>>31
}

// Sample is some letters of a group, oldest file first, and the batch that a replay would make of them.
type Sample struct {
	// Letters lack their Problems and Replays.
	Letters []failure.DeadLetter
	// Records has a Replay whose rows are indexes into Letters.
	Records batch.Records
}

// sampleBytes ends a sample of large payloads early.
const sampleBytes = 2 << 20

// Samples draws one from each of groups.
func (c *Census) Samples(ctx context.Context, groups []*Group) ([]*Sample, error) {
	samples, byTask := make([]*Sample, len(groups)), map[int]map[int64]*Sample{}
	for i, g := range groups {
		samples[i] = &Sample{Records: batch.Records{Replay: &batch.Replay{}}}
		g.narrow()
		for _, at := range g.drawn {
			if byTask[at.task] == nil {
				byTask[at.task] = map[int64]*Sample{}
			}
			byTask[at.task][at.row] = samples[i]
		}
	}
	var reader LetterReader
	var columns []int
	for index := range tables.Route + 1 {
		if index != tables.Problems && index != tables.Replays { // the lists that no trial needs are slow to pass over
			columns = append(columns, index)
		}
	}
	p := newPayloads(c.table.Contract, c.table.Config, ForRepair)
	for _, task := range slices.Sorted(maps.Keys(byTask)) {
		q := lake.Query{Only: columns, Rows: slices.Sorted(maps.Keys(byTask[task]))}
		_, err := c.table.readAdopting(ctx, c.tasks[task], q, func(b *lake.Batch) error {
			for row := range b.Len {
				s := byTask[task][b.First+int64(row)]
				if s == nil || len(s.Records.Data) >= sampleBytes {
					continue
				}
				if err := b.Load(); err != nil {
					return err
				}
				if err := p.add(b.Vectors, row, int64(len(s.Letters)), &s.Records, s.Records.Replay); err != nil {
					return err
				}
				s.Letters = append(s.Letters, reader.Letter(b.Vectors, row).Clone())
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return samples, nil
}
