package lake

import (
	"slices"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake/parquet"
	"github.com/sluice/sluice/internal/lake/tables"
)

// Writers is the Writers of one goroutine. Together they take the memory, the compressors and the open files of one.
type Writers struct {
	all         []*Writer
	compressors map[parquet.Codec]*parquet.Compressor
	small       *smallFiles
}

func (g *Writers) size() int {
	if g == nil {
		return 1
	}
	return len(g.all)
}

// Add is Table.NewWriter for a Writer of the group.
func (g *Writers) Add(t *Table, layout tables.Layout) (*Writer, error) {
	w, err := t.newWriter(layout)
	if err != nil {
		return nil, err
	}
	if g.compressors == nil {
		g.compressors, g.small = map[parquet.Codec]*parquet.Compressor{}, newSmallFiles()
	}
	if g.compressors[w.codec] == nil {
		g.compressors[w.codec] = compressorsOf(w.codec).Get().(*parquet.Compressor)
	}
	w.group, w.compressor, w.small, g.all = g, g.compressors[w.codec], g.small, append(g.all, w)
	return w, nil
}

// Close closes one of the Writers before the others.
func (g *Writers) Close(w *Writer) ([]DataFile, error) {
	defer func() { g.all = slices.DeleteFunc(g.all, func(other *Writer) bool { return other == w }) }()
	return w.Close()
}

// KeepToBudget follows a round of Appends.
func (g *Writers) KeepToBudget() error {
	var memory, backlog int64
	for _, w := range g.all {
		if column.Size(w.gathered.vectors) > gatheredBytes/len(g.all) { // its share has shrunk, as tables joined the group
			if err := w.distributeGathered(); err != nil {
				return err
			}
			column.Release(w.gathered.vectors)
		}
		memory, backlog = memory+w.memory, backlog+int64(column.Size(w.backlog.vectors))
	}
	for i := 0; i < len(g.all) && backlog > memoryBudget; i++ {
		if err := g.all[i].drain(); err != nil {
			return err
		}
	}
	if memory > memoryBudget {
		return relieve(g.all...)
	}
	return nil
}

// Finish writes what is left of all Writers, so that their files become durable side by side. Each must then be closed.
func (g *Writers) Finish() error {
	for _, w := range g.all {
		if err := w.finishAll(); err != nil {
			return err
		}
	}
	return nil
}

// Abort aborts the Writers that are not closed. The group can then be used again.
func (g *Writers) Abort() {
	for _, w := range g.all {
		w.Abort()
	}
	for codec, compressor := range g.compressors {
		compressorsOf(codec).Put(compressor)
	}
	*g = Writers{}
}
