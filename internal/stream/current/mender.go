package current

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake"
)

// mender fills in the large values that PostgreSQL leaves out of a change if they are as before (TOAST).
// Each is that of the key's latest change which has it, across changes of key.
type mender struct {
	*election
	// snapshot is that of the facts.
	snapshot int64
	// earlier is the table before this update, or nil if the election is of all facts.
	earlier *contents
	out     sink

	held  []*column.Vector
	holes [][]*hole
	// lacking counts the values that nothing had, and awaited is for mirrorState.
	lacking int
	awaited []byte
}

// hole is a value that a held row lacks.
type hole struct {
	column int
	// key is the one to look under, for a change before bound unless that is nil.
	key   key
	bound *version
	// followed has the changes of key that led here, which made-up changes could bend into a circle.
	followed []string
	// best is the latest change that has the value or, if isRekeyed, took it over from another key.
	best      *version
	isRekeyed bool
	from      *files
	ref
	// fetched is one more than the value's row among those that were read.
	fetched int
}

// files are some of a table's.
type files struct {
	table *lake.Table
	tasks []lake.Task
}

const (
	// heldRows and heldBytes bound the rows for which one look through the changes is made.
	heldRows, heldBytes = 100_000, 32 << 20
	// rowsPerFetch bounds the large values in memory.
	rowsPerFetch = 512
)

func (e *election) newMender(snapshot int64, out sink) *mender {
	return &mender{election: e, snapshot: snapshot, out: out, held: column.ForFields(e.layout.Fields)}
}

func (m *mender) sourceKeyOf(column string) string { return cmp.Or(m.SourceKeys[column], column) }

func (m *mender) hold(ctx context.Context, vectors []*column.Vector, unavailable *column.Vector, row int) error {
	k, size := keyOf(vectors, m.keyAt, row, new([]byte)), 0
	var holes []*hole
	appendRow(m.held, vectors, row)
	for i, f := range m.layout.Fields {
		if size += m.held[i].Size(); lacks(unavailable, row, m.sourceKeyOf(f.Name)) {
			holes = append(holes, &hole{column: i, key: k})
		}
	}
	if m.holes = append(m.holes, holes); len(m.holes) < heldRows && size < heldBytes {
		return nil
	}
	return m.mend(ctx)
}

// mend gives the sink all held rows.
func (m *mender) mend(ctx context.Context) error {
	if err := m.trace(ctx, slices.Concat(m.holes...)); err != nil {
		return err
	}
	rows := make([]int, len(m.holes))
	for i := range rows {
		rows[i] = i
	}
	first := func(row int) uint64 {
		if len(m.holes[row]) == 0 {
			return 0
		}
		return uint64(m.holes[row][0].file)<<32 | uint64(m.holes[row][0].row)
	}
	slices.SortFunc(rows, func(a, b int) int { return cmp.Compare(first(a), first(b)) }) // so that a fetch opens few files
	for some := range slices.Chunk(rows, rowsPerFetch) {
		if err := m.fill(ctx, some); err != nil {
			return err
		}
	}
	column.Truncate(m.held, 0)
	m.holes = nil
	return nil
}

// trace finds where the values are. Most are in the new facts or in the table, and only the rest take a look through all facts.
func (m *mender) trace(ctx context.Context, holes []*hole) (err error) {
	facts := &files{m.facts, m.tasks}
	if m.earlier != nil && len(holes) > 0 {
		if holes, err = m.traceInNews(ctx, facts, holes); err != nil || len(holes) == 0 {
			return err
		}
		facts = &files{table: m.facts}
		facts.tasks, err = m.allFacts(ctx, m.snapshot)
	}
	for len(holes) > 0 && err == nil {
		if err = m.search(ctx, facts, holes); err == nil {
			holes, err = m.followKeys(ctx, facts, slices.DeleteFunc(holes, func(h *hole) bool { return !h.isRekeyed }))
		}
	}
	return err
}

func (m *mender) traceInNews(ctx context.Context, news *files, holes []*hole) (left []*hole, err error) {
	if err := m.search(ctx, news, holes); err != nil {
		return nil, err
	}
	table := &files{m.earlier.table, m.earlier.data}
	for _, h := range holes {
		if h.best != nil && !h.isRekeyed {
			continue
		}
		item, err := m.shelf.get(locationItem, h.key)
		if err != nil {
			return nil, err
		}
		if at, isLive := m.earlier.rowAt(item); isLive && h.best == nil {
			h.from, h.ref = table, at
		} else {
			left = append(left, h)
		}
	}
	return left, nil
}

// search finds each hole's best change in some facts.
func (m *mender) search(ctx context.Context, facts *files, holes []*hole) error {
	byKey := map[key][]*hole{}
	for _, h := range holes {
		h.best, h.isRekeyed, h.from, byKey[h.key] = nil, false, nil, append(byKey[h.key], h)
	}
	return m.eachChange(ctx, facts.tasks, func(c *change) error {
		for _, h := range byKey[c.key] {
			isLacking := lacks(c.unavailable, c.batchRow, m.sourceKeyOf(m.layout.Fields[h.column].Name))
			switch {
			case c.op == opDelete || c.op == opTruncate || isLacking && c.op != opCreate:
			case h.bound != nil && m.isAfter(c.version, *h.bound) || h.best != nil && !m.isAfter(c.version, *h.best):
			default:
				h.best, h.isRekeyed, h.from, h.ref = new(c.clone()), isLacking, facts, c.ref
			}
		}
		return nil
	})
}

// followKeys turns holes to the keys that their rows had before, and returns those.
// A change of key is a delete and a create at one position.
func (m *mender) followKeys(ctx context.Context, facts *files, holes []*hole) (turned []*hole, err error) {
	byOrder := map[string][]*hole{}
	for _, h := range holes {
		h.from = nil
		if len(h.best.Order) > timeBytes && !slices.Contains(h.followed, string(h.best.Order)) {
			h.followed = append(h.followed, string(h.best.Order))
			byOrder[string(h.best.Order)] = append(byOrder[string(h.best.Order)], h)
		}
	}
	if len(byOrder) == 0 {
		return nil, nil
	}
	err = m.eachChange(ctx, facts.tasks, func(c *change) error {
		if own := byOrder[string(c.Order)]; own != nil && c.op == opDelete {
			for _, h := range own {
				h.key, h.bound = c.key, new(c.clone())
			}
			turned = append(turned, own...)
			delete(byOrder, string(c.Order))
		}
		return nil
	})
	for order := range maps.Keys(byOrder) {
		m.awaited = []byte(max(string(m.awaited), order))
	}
	return turned, err
}

// fill gives the sink some of the held rows, with their values.
func (m *mender) fill(ctx context.Context, rows []int) error {
	type file struct {
		*files
		index uint32
	}
	byFile := map[file][]*hole{}
	for _, row := range rows {
		for _, h := range m.holes[row] {
			if h.from == nil {
				m.lacking++
			} else {
				byFile[file{h.from, h.file}] = append(byFile[file{h.from, h.file}], h)
			}
		}
	}
	values, mended := column.ForFields(m.layout.Fields), column.ForFields(m.layout.Fields)
	for f, holes := range byFile {
		if err := m.fetch(ctx, f.table, f.tasks[f.index], holes, values); err != nil {
			return err
		}
	}
	for n, row := range rows {
		appendRow(mended, m.held, row)
		for _, h := range m.holes[row] {
			if h.fetched > 0 {
				mended[h.column].Truncate(n)
				mended[h.column].AppendRow(values[h.column], h.fetched-1)
			}
		}
	}
	return m.out(mended, len(rows))
}

// fetch appends to values those of some holes, which are in one file.
func (m *mender) fetch(ctx context.Context, t *lake.Table, task lake.Task, holes []*hole, values []*column.Vector) error {
	slices.SortFunc(holes, func(a, b *hole) int { return cmp.Compare(a.row, b.row) })
	q := lake.Query{Fields: m.layout.Fields}
	for _, h := range holes {
		if q.Rows = append(q.Rows, int64(h.row)); !slices.Contains(q.Only, h.column) {
			q.Only = append(q.Only, h.column)
		}
	}
	return t.Read(ctx, task, q, func(b *lake.Batch) error {
		for ; len(holes) > 0 && int64(holes[0].row) < b.First+int64(b.Len); holes = holes[1:] {
			h := holes[0]
			if err := b.Load(h.column); err != nil {
				return err
			}
			values[h.column].AppendRow(b.Vectors[h.column], int(int64(h.row)-b.First))
			h.fetched = values[h.column].Len()
		}
		return nil
	})
}
