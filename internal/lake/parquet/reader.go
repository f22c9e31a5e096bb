package parquet

import (
	"bytes"
	"fmt"

	"github.com/sluice/sluice/internal/batch/column"
)

// Reader reads one row group of a Source. Each column is read only when it is
// asked for, and passes over the rows before, so a look at a few rows costs little.
type Reader struct {
	source *Source
	group  int
	leaves []*pages
	// next has the row at which each column stands.
	next []int
}

// Reader begins to read a group.
func (s *Source) Reader(group int) *Reader {
	return &Reader{source: s, group: group, leaves: make([]*pages, len(s.columns)), next: make([]int, len(s.schema.columns))}
}

// Read makes v hold rows of the schema's column at index, from first on. It cannot go back.
// A text that all rows share comes as a column.Constant.
func (r *Reader) Read(index int, v *column.Vector, first, rows int) (err error) {
	n := r.source.schema.columns[index]
	all := r.source.Rows(r.group)
	if first < r.next[index] || rows < 0 || first+rows > all {
		return fmt.Errorf("cannot read %d rows from row %d of the column %s, which stands at row %d of %d",
			rows, first, n.Name, r.next[index], all)
	}
	defer func() {
		// The headers of pages have no checksum, so a damaged one may show as an index out of range.
		if failure := recover(); failure != nil {
			if storage, ok := failure.(readError); ok {
				err = storage.error
			} else {
				err = fmt.Errorf("the column %s is damaged: %v", n.Name, failure)
			}
		}
	}()
	v.Reset()
	if rows == 0 {
		return nil
	}
	if r.source.columns[n.firstLeaf] < 0 {
		v.AppendNulls(rows)
		return nil
	}
	for i := n.firstLeaf; i < n.endLeaf; i++ {
		if r.leaves[i] == nil {
			r.leaves[i] = &pages{node: r.source.schema.leaves[i], chunk: r.source.chunk(r.group, i), file: r.source.in}
		}
	}
	p, gap := r.leaves[n.firstLeaf], first-r.next[index]
	r.next[index] = first + rows
	switch c := &p.chunk; {
	case n.children != nil:
		for ; gap > 0; gap -= min(gap, skipStep) {
			r.readNested(n, v, min(gap, skipStep))
			v.Reset()
		}
		r.readNested(n, v, rows)
	case c.nulls == c.count:
		v.AppendNulls(rows)
	case n.physical == byteArray && c.nulls == 0 && c.set && bytes.Equal(c.leastText, c.mostText):
		v.Kind, v.Data = column.Constant, append(v.Data, c.leastText...)
	default:
		p.skip(v, gap)
		p.readFlat(v, rows)
	}
	if first+rows == all {
		for _, p := range r.leaves[n.firstLeaf:n.endLeaf] {
			p.checkSpent()
		}
	}
	return nil
}

// skipStep is how many rows are held while they are passed over.
const skipStep = 1024

// readError carries the error of a file's storage out of the decoding.
type readError struct{ error }

func (r *Reader) readNested(n *node, v *column.Vector, rows int) {
	for rows > 0 {
		rows -= r.assemble(n, v, rows)
	}
}

// assemble appends one value, or up to most if they are all null or empty, and returns how many.
func (r *Reader) assemble(n *node, v *column.Vector, most int) int {
	first := r.leaves[n.firstLeaf]
	definition := first.definition()
	if definition < n.defined || v.Kind == column.Repeated && definition == n.defined {
		for _, p := range r.leaves[n.firstLeaf:n.endLeaf] {
			p.definition()
			most = min(most, p.definitions.length)
		}
		for _, p := range r.leaves[n.firstLeaf:n.endLeaf] {
			p.advance(most)
		}
		if definition < n.defined {
			v.AppendNulls(most)
		} else {
			v.AppendEmpties(most)
		}
		return most
	}
	if n.children == nil {
		first.advance(1)
		first.appendValues(v, 1)
		return 1
	}
	for more := true; more; more = v.Kind == column.Repeated && first.repetition() > n.repeated {
		for i, child := range n.children {
			r.assemble(child, v.Children[i], 1)
		}
	}
	if v.Kind == column.Repeated {
		v.EndItems()
	}
	return 1
}
