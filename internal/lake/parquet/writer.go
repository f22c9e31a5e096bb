// Package parquet writes column vectors as Parquet files for Iceberg, and reads its own files back.
//
// arrow-go's writer takes over twice the CPU for the
// same rows (BenchmarkWrite), and holds an encoder per column, too much for
// thousands of partitions. Rows are picked straight out of a batch into pages,
// pages are compressed as they fill, and nothing touches storage until a row
// group is flushed. Files use only what every reader has: version 1 data pages,
// in the plain encoding or with a dictionary.
//
// The reader keeps a text that all rows share as one value, which makes a summary of dead letters nine times as fast.
//
// Unlike the libraries, it refuses a null in a required column and a number
// that its column cannot hold.
package parquet

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/sluice/sluice/internal/batch/column"
)

const (
	magic     = "PAR1"
	pageBytes = 64 << 10
	// footerBytes is room for the footer of a small file.
	footerBytes = 2 << 10
	// createdBy has the form without which Java's reader drops all bounds. It must change
	// with the encodings, since a Source takes it to mean those that pages can decode.
	createdBy = "sluice version 1.0.0 (build 0)"
)

// Writer makes one file.
type Writer struct {
	schema     *Schema
	compressor *Compressor
	leaves     []leaf
	pageBytes  int
	rows       int64 // of the row group in the making
	groups     []rowGroup
	written    int64
}

type rowGroup struct {
	rows   int64
	chunks []chunk
}

// NewWriter begins a file.
func NewWriter(s *Schema, c *Compressor) *Writer {
	w := &Writer{schema: s, compressor: c, leaves: make([]leaf, len(s.leaves)), pageBytes: pageBytes}
	for i, n := range s.leaves {
		w.leaves[i].node = n
	}
	return w
}

// Append adds some rows of vectors, which are the schema's columns in order.
// A nil vector is for a column that Patch will copy. After an error the Writer is of no more use.
func (w *Writer) Append(vectors []*column.Vector, rows []int32) error {
	for i, n := range w.schema.columns {
		if vectors[i] == nil {
			continue
		}
		if err := w.appendColumn(n, vectors[i], rows); err != nil {
			return err
		}
	}
	w.rows += int64(len(rows))
	for i := range w.leaves {
		if l := &w.leaves[i]; len(l.values)+len(l.definitions.done)+len(l.repetitions.done) >= w.pageBytes || l.pageSpelt >= maxPageSpelt {
			l.endPage(w.compressor)
		}
	}
	return nil
}

func (w *Writer) appendColumn(n *node, v *column.Vector, rows []int32) error {
	switch {
	case n.children == nil && len(v.Nulls) == 0:
		l := &w.leaves[n.firstLeaf]
		l.addLevels(n.defined, 0, len(rows))
		return l.addValues(v, rows)
	case !n.Required && !slices.ContainsFunc(rows, func(row int32) bool { return !v.IsNull(int(row)) }):
		w.addAbsent(n, n.defined-1, 0, len(rows))
		return nil
	case v.Kind == column.Repeated && len(v.Nulls) == 0 && v.Children[0].Len() == 0:
		w.addAbsent(n, n.defined, 0, len(rows))
		return nil
	}
	for _, row := range rows {
		if !w.shred(n, v, int(row), 0) {
			return fmt.Errorf("a null where the column %s requires a value", n.Name)
		}
	}
	return w.copyPending(n, v)
}

// shred notes the levels of one value, and the rows to copy. It is false for a null in a required field.
func (w *Writer) shred(n *node, v *column.Vector, row int, repetition uint8) bool {
	switch {
	case v.IsNull(row):
		w.addAbsent(n, n.defined-1, repetition, 1)
		return !n.Required
	case n.children == nil:
		l := &w.leaves[n.firstLeaf]
		l.addLevels(n.defined, repetition, 1)
		l.pending = append(l.pending, int32(row))
		return true
	case v.Kind == column.Struct:
		return w.shredChildren(n, v, row, repetition)
	}
	start, end := v.Items(row)
	if start == end {
		w.addAbsent(n, n.defined, repetition, 1)
	}
	for item := start; item < end; item++ {
		if !w.shredChildren(n, v, item, repetition) {
			return false
		}
		repetition = n.repeated + 1
	}
	return true
}

func (w *Writer) shredChildren(n *node, v *column.Vector, row int, repetition uint8) bool {
	for i, child := range n.children {
		if !w.shred(child, v.Children[i], row, repetition) {
			return false
		}
	}
	return true
}

func (w *Writer) addAbsent(n *node, definition, repetition uint8, count int) {
	for i := n.firstLeaf; i < n.endLeaf; i++ {
		w.leaves[i].addLevels(definition, repetition, count)
	}
}

func (w *Writer) copyPending(n *node, v *column.Vector) error {
	for i, child := range n.children {
		if err := w.copyPending(child, v.Children[i]); err != nil {
			return err
		}
	}
	if n.children != nil {
		return nil
	}
	l := &w.leaves[n.firstLeaf]
	rows := l.pending
	l.pending = l.pending[:0]
	return l.addValues(v, rows)
}

// Memory is about how many bytes the Writer holds.
func (w *Writer) Memory() (bytes int64) {
	for i := range w.leaves {
		l := &w.leaves[i]
		bytes += l.chunk.size + int64(cap(l.values)+cap(l.definitions.done)+cap(l.repetitions.done)+4*cap(l.pending)+l.dictionary.memory())
	}
	return bytes
}

// GroupBytes is about the decoded size of the row group in the making, but for its last pages.
func (w *Writer) GroupBytes() (bytes int64) {
	for i := range w.leaves {
		bytes += w.leaves[i].chunk.rawSize + int64(w.leaves[i].spelt)
	}
	return bytes
}

// Reaches reports whether the file so far has about a number of bytes, or more. It compresses its pages if only that can tell.
func (w *Writer) Reaches(bytes int64) bool {
	size := func() int64 {
		size := w.written
		for i := range w.leaves {
			size += w.leaves[i].chunk.size + int64(len(w.leaves[i].values))
		}
		return size
	}
	if size() < bytes {
		return false
	}
	w.Shrink()
	return size() >= bytes-bytes/8
}

// Shrink compresses all that is not yet compressed, and lets go of the buffers.
func (w *Writer) Shrink() {
	for i := range w.leaves {
		l := &w.leaves[i]
		l.endPage(w.compressor)
		l.values, l.definitions.done, l.repetitions.done, l.pending = nil, nil, nil, nil
	}
}

// LimitPages makes the pages to come so small that those in the making take about a number of bytes.
func (w *Writer) LimitPages(bytes int) {
	const smallest = 4 << 10
	w.pageBytes = min(max(bytes/len(w.leaves), smallest), pageBytes)
}

// Flush writes the rows so far to out as a row group.
func (w *Writer) Flush(out io.Writer) error {
	buffered := bufio.NewWriterSize(out, pageBytes)
	w.flush(buffered)
	return buffered.Flush()
}

func (w *Writer) begin(out *bufio.Writer) {
	if w.written == 0 {
		_, _ = out.WriteString(magic)
		w.written = int64(len(magic))
	}
}

func (w *Writer) writeChunk(out *bufio.Writer, leaf int) chunk {
	pages, c := w.leaves[leaf].endChunk(w.compressor)
	for _, page := range pages {
		_, _ = out.Write(page)
	}
	c.offset, w.written = w.written, w.written+c.size
	return c
}

// flush leaves its errors for out's Flush to report.
func (w *Writer) flush(out *bufio.Writer) {
	w.begin(out)
	if w.rows == 0 {
		return
	}
	w.Shrink()
	group := rowGroup{rows: w.rows}
	for i := range w.leaves {
		group.chunks = append(group.chunks, w.writeChunk(out, i))
	}
	w.groups, w.rows = append(w.groups, group), 0
}

// Summary is what a manifest says of a file.
type Summary struct {
	Rows    int64         `json:"rows"`
	Size    int64         `json:"size"`
	Splits  []int64       `json:"splits"`
	Columns []ColumnStats `json:"columns"`
}

// ColumnStats describes a column outside any list or map. Bounds are in Iceberg's binary form, or nil.
type ColumnStats struct {
	ID    int    `json:"id"`
	Size  int64  `json:"size"`
	Nulls int64  `json:"nulls"`
	Lower []byte `json:"lower"`
	Upper []byte `json:"upper"`
	// NaNs is set for a float or a double, if it is known.
	NaNs *int64 `json:"nans,omitempty"`
}

// Close writes the rest of the file to out, which must be what Flush was given.
func (w *Writer) Close(out io.Writer) (Summary, error) {
	buffered := bufio.NewWriterSize(out, int(min(pageBytes, w.Memory()+footerBytes)))
	w.flush(buffered)
	summary := w.summary()
	footer := w.footer(summary.Rows)
	footer = append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), magic...)
	_, _ = buffered.Write(footer)
	summary.Size = w.written + int64(len(footer))
	return summary, buffered.Flush()
}

func (w *Writer) summary() (s Summary) {
	for _, group := range w.groups {
		s.Rows, s.Splits = s.Rows+group.rows, append(s.Splits, group.chunks[0].offset)
	}
	for i, n := range w.schema.leaves {
		if n.repeated > 0 {
			continue
		}
		stats, all := ColumnStats{ID: n.ID}, bounds{}
		for _, group := range w.groups {
			c := &group.chunks[i]
			stats.Size, stats.Nulls = stats.Size+c.size, stats.Nulls+c.nulls
			all.merge(&c.bounds)
		}
		stats.Lower, stats.Upper = all.iceberg(n)
		if (n.physical == float || n.physical == double) && !all.isUnknown {
			stats.NaNs = &all.nans
		}
		s.Columns = append(s.Columns, stats)
	}
	return s
}

func (w *Writer) footer(rows int64) []byte {
	t := &thrift{}
	t.structure(func() {
		t.int32(1, 1)
		w.schema.writeTo(t)
		t.int64(3, rows)
		t.list(4, thriftStruct, len(w.groups), func(i int) { t.structure(func() { w.writeGroup(t, &w.groups[i]) }) })
		t.seal()
		t.list(7, thriftStruct, len(w.leaves), func(int) { t.structure(func() { t.structField(1, nil) }) })
	})
	copy(sealOf(t.out))
	return t.out
}

func (w *Writer) writeGroup(t *thrift, group *rowGroup) {
	var rawSize, size int64
	t.list(1, thriftStruct, len(group.chunks), func(i int) {
		c := &group.chunks[i]
		rawSize, size = rawSize+c.rawSize, size+c.size
		t.structure(func() {
			t.int64(2, 0)
			t.structField(3, func() { c.writeTo(t, w.schema.leaves[i]) })
		})
	})
	t.int64(2, rawSize)
	t.int64(3, group.rows)
	t.int64(5, group.chunks[0].offset)
	t.int64(6, size)
}

func (c *chunk) writeTo(t *thrift, n *node) {
	t.int32(1, int(n.physical))
	encodings := []int{plain, runLength}
	if c.dictionarySize > 0 {
		encodings = append(encodings, byDictionary)
	}
	t.list(2, thriftInt32, len(encodings), func(i int) { t.number(encodings[i]) })
	t.list(3, thriftBinary, len(n.path), func(i int) { t.text(n.path[i]) })
	t.int32(4, int(c.codec))
	t.int64(5, c.count)
	t.int64(6, c.rawSize)
	t.int64(7, c.size)
	t.int64(9, c.offset+c.dictionarySize)
	if c.dictionarySize > 0 {
		t.int64(11, c.offset)
	}
	t.structField(12, func() {
		t.int64(3, c.nulls)
		if least, most, ok := c.plain(n); ok {
			t.binary(5, string(most))
			t.binary(6, string(least))
		}
	})
}
