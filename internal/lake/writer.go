package lake

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake/parquet"
	"github.com/sluice/sluice/internal/lake/tables"
)

const (
	// memoryBudget is what one Writer may hold over all its partitions, and again in its backlog.
	memoryBudget = 64 << 20
	// rowGroupBytes, before compression, bounds what a reader holds at once.
	rowGroupBytes = 64 << 20
	maxOpenFiles  = 16
	// parallelSyncs lets files wait for the disk or the store side by side.
	parallelSyncs = 32
	// rowsPerLook is how many rows may be added before a file is compared with a small target size.
	rowsPerLook = 256
)

// Writer splits rows by partition and writes them as data files. It holds them
// compressed for as long as its budget allows, so that unsorted input still
// gives one file per partition.
type Writer struct {
	// GroupsPerFile is how many full row groups end a file.
	GroupsPerFile int

	table     string
	storage   Storage
	locations locations
	specID    int
	schema    *parquet.Schema
	fields    []partitionField
	modes     metricsModes
	// targetBytes also ends a file, unless it is 0.
	targetBytes int64
	codec       parquet.Codec
	compressor  *parquet.Compressor
	// group is nil unless the Writer shares its compressor and its budget.
	group *Writers
	// isCopy is set for rows that are in the table already, and so cannot be refused.
	isCopy bool

	parts map[string]*part
	// recent spares the map for a table that is partitioned by one period of time.
	recent   [256]*part
	touched  []*part
	open     []*part // least recently flushed first
	key      []byte
	memory   int64
	backlog  backlog
	gathered gathered

	rows    int64
	files   []DataFile
	closing errgroup.Group
	small   *smallFiles
}

// part is the file in the making of one partition.
type part struct {
	values [][]byte
	period int64
	picked []int32 // its rows of the batch in hand
	// isDeferred is set if its rows wait in the backlog, where held lists them.
	isDeferred bool
	held       []int32

	file   *parquet.Writer // nil until there are rows
	memory int64
	groups int
	path   string
	out    io.WriteCloser // nil until the first flush
}

// compressors has a *sync.Pool for each parquet.Codec.
var compressors sync.Map

func compressorsOf(codec parquet.Codec) *sync.Pool {
	pool, _ := compressors.LoadOrStore(codec, &sync.Pool{New: func() any { return parquet.NewCompressor(codec) }})
	return pool.(*sync.Pool)
}

// NewWriter returns a Writer for rows of a layout that the table takes. It follows the table's properties.
func (t *Table) NewWriter(layout tables.Layout) (*Writer, error) {
	w, err := t.newWriter(layout)
	if err == nil {
		w.compressor, w.small = compressorsOf(w.codec).Get().(*parquet.Compressor), newSmallFiles()
	}
	return w, err
}

// newWriter leaves what a group shares to its caller.
func (t *Table) newWriter(layout tables.Layout) (*Writer, error) {
	if err := t.CheckWritable(); err != nil {
		return nil, err
	}
	spec, schema, properties := t.Spec(), t.Schema(), t.Properties()
	w := &Writer{
		GroupsPerFile: 16, table: t.Name, storage: t.fs, locations: locationsOf(t.Location(), properties), specID: spec.ID(),
		modes: metricsModesOf(schema, properties), targetBytes: t.TargetFileBytes(),
		parts: map[string]*part{}, backlog: backlog{fields: layout.Fields},
	}
	if w.targetBytes > 0 {
		w.GroupsPerFile = math.MaxInt
	}
	w.closing.SetLimit(parallelSyncs)
	written, err := project(schema.Fields(), layout.Fields)
	if err == nil {
		err = checkRequired(schema.Fields(), written)
	}
	if err == nil {
		w.schema, err = parquet.NewSchema(written, append(hiddenInFooters(properties), layout.Private...))
	}
	if err == nil {
		w.fields, err = partitionFields(spec, t.schemaFor(spec), written)
	}
	if err == nil && spec.NumFields() > 1 { // a rival may have changed it since the run began
		err = checkSpec(spec, t.schemaFor(spec))
	}
	if err != nil {
		return nil, fault.Permanentf("cannot write to %s: %w", t.Name, err)
	}
	w.codec, _ = codecOf(properties)
	return w, nil
}

// checkRequired refuses to leave out a required column, since no reader would take such a file.
func checkRequired(has, written []iceberg.NestedField) error {
	byID := make(map[int]iceberg.Type, len(written))
	for _, f := range written {
		byID[f.ID] = f.Type
	}
	for _, f := range has {
		own, isWritten := byID[f.ID]
		if !isWritten && f.Required {
			return fmt.Errorf("it requires the column %s, which the contract lacks", f.Name)
		}
		if nested, ok := own.(iceberg.NestedType); ok {
			if err := checkRequired(f.Type.(iceberg.NestedType).Fields(), nested.Fields()); err != nil {
				return err
			}
		}
	}
	return nil
}

// distribute adds the first rows of vectors to their partitions.
func (w *Writer) distribute(vectors []*column.Vector, rows int) error {
	w.split(vectors, rows)
	if len(w.parts) > maxPartitions {
		return w.tooManyPartitions()
	}
	w.rows += int64(rows)
	for _, p := range w.touched {
		if err := w.checkPartition(vectors, int(p.picked[0])); err != nil {
			return err
		}
		if p.isDeferred {
			w.backlog.add(p, vectors)
		} else if err := w.put(p, vectors, p.picked); err != nil {
			return err
		}
		p.picked = p.picked[:0]
		w.recount(p)
	}
	if column.Size(w.backlog.vectors) > memoryBudget {
		if err := w.drain(); err != nil {
			return err
		}
	}
	if w.memory > memoryBudget {
		return relieve(w)
	}
	return nil
}

// put adds rows to a part's file, and begins the next whenever that is full.
func (w *Writer) put(p *part, vectors []*column.Vector, rows []int32) error {
	step := maxBatchRows
	if w.targetBytes > 0 && w.targetBytes < rowGroupBytes {
		step = rowsPerLook
	}
	for some := range slices.Chunk(rows, step) {
		if p.file == nil {
			p.file = parquet.NewWriter(w.schema, w.compressor)
		}
		err := p.file.Append(vectors, some)
		switch {
		case err != nil:
			err = fault.Permanentf("cannot write a row to %s: %w", w.table, err)
		case w.targetBytes > 0 && p.file.Reaches(w.targetBytes):
			err = w.finish(p)
		case p.file.GroupBytes() >= rowGroupBytes:
			p.groups++
			err = w.flush(p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkPartition refuses a row that truncate would take out of its type.
// Parse makes a dead letter of such an event, unless the partitioning is newer than the run.
func (w *Writer) checkPartition(vectors []*column.Vector, row int) error {
	for i := range w.fields {
		if f := &w.fields[i]; f.floor != nil && !w.isCopy && f.floor.IsAbove(f.vector(vectors), row) {
			return fault.Permanentf("a value is too small for the partition %s of %s; run this again, and it becomes a dead letter",
				f.Name, w.table)
		}
	}
	return nil
}

// split sorts the rows into their parts, and lists those in touched.
func (w *Writer) split(vectors []*column.Vector, rows int) {
	w.touched = w.touched[:0]
	var times []int64
	if len(w.fields) == 1 && w.fields[0].period != nil {
		if v := w.fields[0].vector(vectors); v != nil && len(v.Nulls) == 0 {
			times = v.Ints
		}
	}
	var p *part
	for row := range rows {
		switch {
		case times != nil:
			period := w.fields[0].period(times[row])
			if p = w.recent[uint8(period)]; p == nil || p.period != period {
				p = w.partOf(vectors, row)
				p.period, w.recent[uint8(period)] = period, p
			}
		case p == nil || len(w.fields) > 0:
			p = w.partOf(vectors, row)
		}
		if len(p.picked) == 0 {
			w.touched = append(w.touched, p)
		}
		p.picked = append(p.picked, int32(row))
	}
}

func (w *Writer) partOf(vectors []*column.Vector, row int) *part {
	w.key = w.key[:0]
	for i := range w.fields {
		start, present := len(w.key), false
		if w.key, present = w.fields[i].appendValue(w.key, vectors, row); present {
			w.key = binary.LittleEndian.AppendUint32(w.key, uint32(len(w.key)-start+1))
		} else {
			w.key = binary.LittleEndian.AppendUint32(w.key, 0)
		}
	}
	p := w.parts[string(w.key)]
	if p == nil {
		p = &part{values: make([][]byte, len(w.fields)), isDeferred: len(w.parts) >= w.mostDirectParts()}
		for i := range w.fields {
			if value, present := w.fields[i].appendValue([]byte{}, vectors, row); present {
				p.values[i] = value
			}
		}
		w.parts[string(w.key)] = p
	}
	return p
}

// partOverhead is about what an empty parquet.Writer takes per partition.
const partOverhead = 2 << 10

func (w *Writer) recount(p *part) {
	w.memory -= p.memory
	p.memory = 0
	if p.file != nil {
		p.memory = p.file.Memory() + int64(4*cap(p.picked)) + partOverhead
	}
	w.memory += p.memory
}

// relieve gets back under budget: by compressing if that is enough, since a
// flush may cost a partition a second file, and else by flushing the largest.
func relieve(writers ...*Writer) error {
	type heldPart struct {
		*part
		writer *Writer
	}
	var held []heldPart
	var memory int64
	for _, w := range writers {
		for _, p := range w.parts {
			if p.file != nil {
				p.file.Shrink()
				p.picked = nil
				w.recount(p)
				held = append(held, heldPart{p, w})
			}
		}
		memory += w.memory
	}
	for _, p := range held { // else their buffers are soon grown and dropped again
		p.file.LimitPages(memoryBudget / 3 / len(held))
	}
	slices.SortFunc(held, func(a, b heldPart) int { return cmp.Compare(b.memory, a.memory) })
	for _, p := range held {
		if memory <= memoryBudget*3/4 {
			break
		}
		if p.file == nil { // an earlier flush ended it, to keep few files open
			continue
		}
		before := p.writer.memory
		if err := p.writer.flush(p.part); err != nil {
			return err
		}
		p.writer.recount(p.part)
		memory -= before - p.writer.memory
	}
	return nil
}

// flush writes a part's rows as a row group, and ends its file if that is full.
func (w *Writer) flush(p *part) error {
	if p.groups >= w.GroupsPerFile {
		return w.finish(p)
	}
	if err := w.create(p); err != nil {
		return err
	}
	if err := p.file.Flush(p.out); err != nil {
		return err
	}
	w.open = append(slices.DeleteFunc(w.open, func(other *part) bool { return other == p }), p)
	if len(w.open) > maxOpenFiles/w.group.size() {
		return w.finish(w.open[0])
	}
	return nil
}

func (w *Writer) create(p *part) error {
	if p.out != nil {
		return nil
	}
	p.path = w.locations.newPath(folderOf(w.fields, p.values))
	out, err := w.storage.Create(p.path)
	if err == nil {
		p.out = out
	}
	return err
}

func (w *Writer) finish(p *part) error {
	if p.out == nil && p.file.Memory() <= smallFileBytes {
		return w.finishSmall(p)
	}
	if err := w.create(p); err != nil {
		return err
	}
	summary, err := p.file.Close(p.out)
	if err != nil {
		return err
	}
	w.closing.Go(p.out.Close)
	w.note(p, summary)
	return nil
}

func (w *Writer) finishSmall(p *part) error {
	p.file.Shrink()
	content := bytes.NewBuffer(make([]byte, 0, p.file.Memory()+partOverhead))
	summary, err := p.file.Close(content)
	if err != nil {
		return err
	}
	p.path = w.locations.newPath(folderOf(w.fields, p.values))
	w.note(p, summary)
	return w.small.store(w.storage, p.path, content.Bytes())
}

// note takes a part's finished file into the result.
func (w *Writer) note(p *part, summary parquet.Summary) {
	summary.Columns = w.modes.limit(summary.Columns) // the ledger keeps them too
	w.files = append(w.files, DataFile{Path: p.path, SpecID: w.specID, Partition: p.values, Summary: summary})
	w.open = slices.DeleteFunc(w.open, func(other *part) bool { return other == p })
	p.file, p.out, p.groups = nil, nil, 0
	w.recount(p)
}

// finishAll writes what is left, and does not wait for it to be durable.
func (w *Writer) finishAll() error {
	if err := w.distributeGathered(); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(w.parts)) {
		if p := w.parts[key]; p.file != nil {
			if err := w.finish(p); err != nil {
				return err
			}
		}
	}
	return w.drain()
}

// Close writes what is left, and returns the files once all are durable.
func (w *Writer) Close() ([]DataFile, error) {
	defer w.Abort()
	if err := w.finishAll(); err != nil {
		return nil, err
	}
	if err := cmp.Or(w.closing.Wait(), w.small.wait()); err != nil {
		return nil, err
	}
	if written := Rows(w.files); written != w.rows {
		return nil, fmt.Errorf("the files hold %d rows of %d", written, w.rows)
	}
	return w.files, nil
}

// Abort closes what is open. The files stay, for orphan cleanup to find.
func (w *Writer) Abort() {
	for _, p := range w.parts {
		if p.out != nil {
			_ = p.out.Close() // nothing will refer to the file
		}
	}
	_, _ = w.closing.Wait(), w.small.wait()
	if w.compressor != nil && w.group == nil {
		compressorsOf(w.codec).Put(w.compressor)
	}
	w.parts, w.compressor = nil, nil
}
