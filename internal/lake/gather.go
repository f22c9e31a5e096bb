package lake

import "github.com/sluice/sluice/internal/batch/column"

// A batch that is spread over many tables and partitions has a few rows for each, and adding those to a file costs
// more in cache misses than in copying. So small batches are gathered first,
// which gains 11% on 20 tables of 30 partitions.
const (
	// rowsPerVisit is how many rows a partition should get at once.
	rowsPerVisit = 128
	// gatheredBytes is shared by the Writers of a group.
	gatheredBytes = 8 << 20
)

// gathered is the rows that a Writer has not split yet.
type gathered struct {
	vectors []*column.Vector
	rows    int
}

// Append adds the first rows of vectors. A row's error may come from a later Append, or from Close.
// After an error, only Abort may be called.
func (w *Writer) Append(vectors []*column.Vector, rows int) error {
	g, wantedRows, mostBytes := &w.gathered, rowsPerVisit*len(w.parts), gatheredBytes/w.group.size()
	if 4*rows >= wantedRows || 4*column.Size(vectors) >= mostBytes { // too large to gain by it
		if err := w.distributeGathered(); err != nil {
			return err
		}
		return w.distribute(vectors, rows)
	}
	if g.vectors == nil {
		g.vectors = column.ForFields(w.backlog.fields)
	}
	for i, v := range g.vectors {
		v.AppendRows(vectors[i], rows)
	}
	if g.rows += rows; g.rows < wantedRows && column.Size(g.vectors) < mostBytes {
		return nil
	}
	return w.distributeGathered()
}

func (w *Writer) distributeGathered() error {
	g := &w.gathered
	if g.rows == 0 {
		return nil
	}
	err := w.distribute(g.vectors, g.rows)
	column.Truncate(g.vectors, 0)
	g.rows = 0
	return err
}
