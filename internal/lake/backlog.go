package lake

import (
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/column"
)

const (
	// maxPartitions bounds the files of one unit, all of which its entry in the ledger lists.
	maxPartitions = 100_000
	// leafBytes is about what a partition's file in the making takes for each column, however few its rows.
	leafBytes = 512
)

// backlog has the rows of the partitions that came after a Writer had too many.
// There a partition costs no more than its rows, and gets its file only when the backlog is drained.
type backlog struct {
	fields  []iceberg.NestedField
	vectors []*column.Vector
	parts   []*part
}

// mostDirectParts is how many partitions may have a file in the making.
func (w *Writer) mostDirectParts() int {
	return max(maxOpenFiles, memoryBudget/2/(leafBytes*w.schema.Leaves()))
}

func (w *Writer) tooManyPartitions() error {
	return fault.Permanentf("the rows of one unit fall into more than %d partitions of %s, each of which would be a file; "+
		"give the contract a coarser `partition`, such as days for hours or a bucket for an id", maxPartitions, w.table)
}

// add takes the rows that a part has picked.
func (b *backlog) add(p *part, vectors []*column.Vector) {
	if b.vectors == nil {
		b.vectors = column.ForFields(b.fields)
	}
	if len(p.held) == 0 {
		b.parts = append(b.parts, p)
	}
	for _, row := range p.picked {
		p.held = append(p.held, int32(b.vectors[0].Len()))
		for i, v := range b.vectors {
			v.AppendRow(vectors[i], int(row))
		}
	}
}

// drain writes the backlog, one partition after the other.
func (w *Writer) drain() error {
	for _, p := range w.backlog.parts {
		rows := p.held
		p.held = nil
		err := w.put(p, w.backlog.vectors, rows)
		if err == nil && p.file != nil {
			err = w.finish(p)
		}
		if err != nil {
			return err
		}
	}
	column.Truncate(w.backlog.vectors, 0)
	w.backlog.parts = nil
	return nil
}
