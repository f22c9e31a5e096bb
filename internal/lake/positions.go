package lake

import (
	"context"
	"io"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake/parquet"
)

// This file reads and writes position deletes.

// Positions has some rows of data files, by their paths.
type Positions map[string]*roaring.Bitmap

// Add adds one row.
func (p Positions) Add(path string, row uint32) {
	if p[path] == nil {
		p[path] = roaring.New()
	}
	p[path].Add(row)
}

// AddAll adds some rows of a file, which may be nil.
func (p Positions) AddAll(path string, rows *roaring.Bitmap) {
	if rows != nil && p[path] == nil {
		p[path] = rows.Clone()
	} else if rows != nil {
		p[path].Or(rows)
	}
}

// Has reports whether a row is among them.
func (p Positions) Has(path string, row uint32) bool { return p[path] != nil && p[path].Contains(row) }

// Count counts those of a file.
func (p Positions) Count(path string) int64 {
	if p[path] == nil {
		return 0
	}
	return int64(p[path].GetCardinality())
}

// Contents lists the data files of the current snapshot, without their deletes, and its delete files.
func (t *Table) Contents() (data []Task, deletes []iceberg.DataFile, err error) {
	manifests, err := t.Manifests()
	for _, m := range manifests {
		entries, err := t.LiveEntries(m)
		if err != nil {
			return nil, nil, err
		}
		for _, e := range entries {
			if f := e.DataFile(); f.ContentType() == iceberg.EntryContentData {
				data = append(data, taskOf(e))
			} else {
				deletes = append(deletes, f)
			}
		}
	}
	return data, deletes, err
}

func taskOf(e iceberg.ManifestEntry) Task {
	return Task{File: e.DataFile(), Length: e.DataFile().FileSizeBytes(), DataSequenceNumber: new(e.SequenceNum())}
}

// ReadPositions reads a position delete file.
func (t *Table) ReadPositions(ctx context.Context, f iceberg.DataFile) (Positions, error) {
	positions, path := Positions{}, ""
	return positions, t.eachDelete(ctx, f, positionFields, func(vectors []*column.Vector, row int) {
		if own := vectors[0].Bytes(row); string(own) != path {
			path = string(own)
		}
		positions.Add(path, uint32(vectors[1].Ints[row]))
	})
}

// WritePositions writes a delete file for some rows in the partition of a data file.
func (t *Table) WritePositions(like iceberg.DataFile, positions Positions) (iceberg.DataFile, error) {
	spec, err := t.spec(int(like.SpecID()))
	if err != nil {
		return nil, err
	}
	// Its folder names no partition, whose value could be a person's.
	path, paths := locationsOf(t.Location(), t.Properties()).newPath("deletes/"), slices.Sorted(maps.Keys(positions))
	var summary parquet.Summary
	err = Write(t.fs, path, func(out io.Writer) (err error) {
		summary, err = t.encodePositions(out, paths, positions)
		return err
	})
	if err != nil {
		return nil, err
	}
	builder, err := iceberg.NewDataFileBuilder(spec, iceberg.EntryContentPosDeletes,
		path, iceberg.ParquetFile, like.Partition(), nil, nil, summary.Rows, summary.Size)
	if err != nil {
		return nil, err
	}
	// Readers tell by whole paths which data files it can apply to.
	bound := func(path string) map[int][]byte { return map[int][]byte{positionFields[0].ID: []byte(path)} }
	return builder.LowerBoundValues(bound(paths[0])).UpperBoundValues(bound(paths[len(paths)-1])).Build(), nil
}

func (t *Table) encodePositions(out io.Writer, paths []string, positions Positions) (parquet.Summary, error) {
	fields := slices.Clone(positionFields)
	fields[0].Required, fields[1].Required = true, true
	schema, err := parquet.NewSchema(fields, nil)
	if err != nil {
		return parquet.Summary{}, err
	}
	codec, _ := codecOf(t.Properties())
	compressor := compressorsOf(codec).Get().(*parquet.Compressor)
	defer compressorsOf(codec).Put(compressor)
	w, vectors := parquet.NewWriter(schema, compressor), column.ForFields(fields)
	var picked []int32
	for _, path := range paths {
		for rows := range slices.Chunk(positions[path].ToArray(), maxBatchRows) {
			column.Truncate(vectors, 0)
			picked = picked[:0]
			for i, row := range rows {
				vectors[0].AppendString(path)
				vectors[1].AppendInt(int64(row))
				picked = append(picked, int32(i))
			}
			if err := w.Append(vectors, picked); err != nil {
				return parquet.Summary{}, err
			}
		}
	}
	return w.Close(out)
}
