package lake

import (
	"bytes"
	"context"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/column"
)

const (
	// maxPartitions bounds the files of one unit, all of which its entry in the ledger lists.
	maxPartitions = 100_000
	// leafBytes is about what a partition's file in the making takes for each column, however few its rows.
	leafBytes = 512
	// smallFiles is how many of the backlog's files are stored at once, and smallFileBytes the size up to which one counts as small.
	smallFiles, smallFileBytes = 32, 1 << 20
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

func (b *backlog) bytes() (size int) {
	for _, v := range b.vectors {
		size += v.Size()
	}
	return size
}

// drain writes the backlog, one partition after the other. Small files are stored side by side, since each mostly waits.
func (w *Writer) drain() error {
	if len(w.backlog.parts) == 0 {
		return nil
	}
	storing, failed := errgroup.WithContext(context.Background())
	storing.SetLimit(smallFiles)
	var err error
	for _, p := range w.backlog.parts {
		if err = w.drainPart(p, storing); err != nil || failed.Err() != nil {
			break
		}
	}
	column.Truncate(w.backlog.vectors, 0)
	w.backlog.parts = nil
	if stored := storing.Wait(); stored != nil {
		return stored
	}
	return err
}

func (w *Writer) drainPart(p *part, storing *errgroup.Group) error {
	rows := p.held
	p.held = nil
	if err := w.put(p, w.backlog.vectors, rows); err != nil || p.file == nil {
		return err
	}
	if p.out != nil || p.file.Memory() > smallFileBytes {
		return w.finish(p)
	}
	var content bytes.Buffer
	summary, err := p.file.Close(&content)
	if err != nil {
		return err
	}
	path := w.locations.newPath(folderOf(w.fields, p.values))
	storing.Go(func() error { return w.storage.WriteFile(path, content.Bytes()) })
	p.path = path
	w.note(p, summary)
	return nil
}
