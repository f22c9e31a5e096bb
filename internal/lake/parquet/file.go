package parquet

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	arrowparquet "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"
)

// File is a Parquet file whose footer has been read.
type File struct {
	in   arrowparquet.ReaderAtSeeker
	meta *metadata.FileMetaData
	// isOwn says that this package wrote the footer, just as it is, so that its numbers can be trusted.
	isOwn bool
}

// Open reads a file's footer.
func Open(in arrowparquet.ReaderAtSeeker) (*File, error) {
	size, err := in.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	footer, err := readFooter(in, size)
	if err != nil {
		return nil, err
	}
	meta, isOwn, err := parseFooter(footer)
	if err != nil {
		return nil, err
	}
	if isOwn { // Patch would copy chunks that have shifted without a look at them
		whole := int64(2*len(magic) + len(footer) + 4)
		for _, group := range meta.RowGroups {
			whole += group.GetTotalCompressedSize()
		}
		if size != whole {
			return nil, fmt.Errorf("it is damaged: it has %d bytes, and its footer says %d", size, whole)
		}
	}
	return &File{in: in, meta: meta, isOwn: isOwn}, nil
}

// Groups is the number of row groups.
func (f *File) Groups() int { return len(f.meta.RowGroups) }

// Rows is the number of rows in a group.
func (f *File) Rows(group int) int { return int(f.meta.RowGroups[group].NumRows) }

// RowsWithin returns how many rows take about a number of bytes, in the group where they are widest.
func (f *File) RowsWithin(bytes int64) int64 {
	rows := int64(1 << 31)
	for _, group := range f.meta.RowGroups {
		if group.NumRows > 0 { // other programs write empty groups
			rows = min(rows, bytes*group.NumRows/max(group.TotalByteSize, 1))
		}
	}
	return max(rows, 1)
}

// MayHaveNulls is false if the footer says that the column with a field id has a value in every row.
func (f *File) MayHaveNulls(id int) bool {
	for i := range f.meta.Schema.NumColumns() {
		if int(f.meta.Schema.Column(i).SchemaNode().FieldID()) != id {
			continue
		}
		for _, group := range f.meta.RowGroups {
			statistics := group.Columns[i].GetMetaData().GetStatistics()
			if statistics == nil || statistics.NullCount == nil || *statistics.NullCount > 0 {
				return true
			}
		}
		return false
	}
	return true
}

// Source is a File that this package wrote, seen through a Schema. Reading one
// costs a fraction of what arrow-go takes, and its chunks can be copied as they are.
type Source struct {
	*File
	schema *Schema
	// columns has the file's column for each of the schema's leaves, or -1.
	columns []int
}

// As returns nil if another program wrote the file, or if a column's type has changed since.
func (f *File) As(s *Schema) *Source {
	if !f.isOwn {
		return nil
	}
	byID := map[int]int{}
	for i := range f.meta.Schema.NumColumns() {
		byID[int(f.meta.Schema.Column(i).SchemaNode().FieldID())] = i
	}
	source := &Source{File: f, schema: s}
	for _, n := range s.leaves {
		i, exists := byID[n.ID]
		if !exists {
			i = -1
		} else if !n.isStoredAs(f.meta.Schema.Column(i)) {
			return nil
		}
		source.columns = append(source.columns, i)
	}
	for _, n := range s.columns { // a column that was added since is all null, but a part that was added needs more
		if own := source.columns[n.firstLeaf:n.endLeaf]; n.children != nil && slices.Contains(own, -1) {
			return nil
		}
	}
	return source
}

func (n *node) isStoredAs(c *schema.Column) bool {
	return physical(c.PhysicalType()) == n.physical && c.MaxDefinitionLevel() == int16(n.defined) &&
		c.MaxRepetitionLevel() == int16(n.repeated) &&
		(n.physical != fixed || c.TypeLength() == n.width)
}

// IsWhole reports whether the file has just the schema's columns.
func (s *Source) IsWhole() bool {
	return len(s.columns) == s.meta.Schema.NumColumns() && !slices.Contains(s.columns, -1)
}

// Absent lists the schema's columns that the file lacks.
func (s *Source) Absent() (fields []iceberg.NestedField) {
	for i, n := range s.schema.leaves {
		if s.columns[i] < 0 {
			fields = append(fields, n.NestedField)
		}
	}
	return fields
}

// chunk describes a leaf's part of a group, which the file must have.
func (s *Source) chunk(group, leaf int) chunk {
	n, m := s.schema.leaves[leaf], s.meta.RowGroups[group].Columns[s.columns[leaf]].MetaData
	c := chunk{
		count: m.NumValues, nulls: m.Statistics.GetNullCount(),
		rawSize: m.TotalUncompressedSize, size: m.TotalCompressedSize, offset: m.DataPageOffset,
	}
	c.codec = compress.Compression(m.Codec)
	if m.DictionaryPageOffset != nil {
		c.offset, c.dictionarySize = *m.DictionaryPageOffset, m.DataPageOffset-*m.DictionaryPageOffset
	}
	switch least, most := m.Statistics.MinValue, m.Statistics.MaxValue; {
	case most == nil:
		c.isUnknown = c.nulls < c.count
	case n.isBytes:
		c.addTexts(least, most)
	default:
		c.addNumbers(n.bound(least), n.bound(most))
	}
	return c
}

// bound reads a plain-encoded number as bounds keeps it.
func (n *node) bound(plain []byte) decimal128.Num {
	if n.physical == fixed {
		return fixedAt(plain)
	}
	var word [8]byte
	copy(word[:], plain)
	number := int64(binary.LittleEndian.Uint64(word[:]))
	switch n.physical {
	case int32Type:
		number = int64(int32(number))
	case float:
		number = ordered(widened(plain))
	case double:
		number = ordered(number)
	default:
	}
	return decimal128.FromI64(number)
}

// widened reads a float, and returns the bits of the same double.
func widened(plain []byte) int64 {
	return int64(math.Float64bits(float64(math.Float32frombits(binary.LittleEndian.Uint32(plain)))))
}

// fixedAt reads a big-endian two's complement.
func fixedAt(plain []byte) decimal128.Num {
	var all [16]byte
	for i := range all {
		all[i] = byte(int8(plain[0]) >> 7)
	}
	copy(all[16-len(plain):], plain)
	return decimal128.New(int64(binary.BigEndian.Uint64(all[:8])), binary.BigEndian.Uint64(all[8:]))
}

var (
	errRowsDiffer = errors.New("a patch must have as many rows as its group")
	errNotWhole   = errors.New("a patch must have just the columns of its file")
)

// Patch writes a group of a whole Source as the next row group. The columns that were
// appended since the last one take the place of its own, and the rest are copied undecoded.
func (w *Writer) Patch(out io.Writer, from *Source, group int) error {
	rows := int64(from.Rows(group))
	if from.schema != w.schema || !from.IsWhole() {
		return errNotWhole
	}
	w.Shrink()
	for i := range w.leaves { // a list has at least a level for each row
		if l := &w.leaves[i]; l.chunk.count > 0 && (w.rows != rows || l.chunk.count < rows) {
			return errRowsDiffer
		}
	}
	buffered := bufio.NewWriterSize(out, pageBytes)
	w.begin(buffered)
	done := rowGroup{rows: rows}
	for i := range w.leaves {
		var c chunk
		if w.leaves[i].chunk.count > 0 {
			c = w.writeChunk(buffered, i)
		} else {
			c = from.chunk(group, i)
			if _, err := io.CopyN(buffered, c.reader(from.in), c.size); err != nil {
				return err
			}
			c.offset, w.written = w.written, w.written+c.size
		}
		done.chunks = append(done.chunks, c)
	}
	w.groups, w.rows = append(w.groups, done), 0
	return buffered.Flush()
}

// readBytes is how much of a chunk is asked for at once, which from an object store is one request.
const readBytes = 4 << 20

func (c *chunk) reader(in io.ReaderAt) *bufio.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(in, c.offset, c.size), int(min(c.size, readBytes)))
}
