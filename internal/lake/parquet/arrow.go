package parquet

import (
	"context"
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow/memory"
	arrowparquet "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

// Int96Bytes is the width of the timestamps that Hive and Spark write.
const Int96Bytes = 12

// Arrow returns arrow-go's reader, which takes any program's file. It goes by the Parquet types alone, as Iceberg does.
// An INT96 comes as fixed binary for Int96Time, since arrow-go's nanoseconds overflow outside the years 1677 to 2262.
func (f *File) Arrow(ctx context.Context, batchRows int) (*pqarrow.FileReader, error) {
	f.meta.FileMetaData.KeyValueMetadata = nil // a stored Arrow schema would bring in dictionaries and other layouts
	meta, err := withoutInt96(ctx, f.meta)
	if err != nil {
		return nil, err
	}
	reader, err := file.NewParquetReader(f.in, file.WithMetadata(meta),
		file.WithReadProps(arrowparquet.NewReaderProperties(memory.DefaultAllocator)))
	if err != nil {
		return nil, err
	}
	return pqarrow.NewFileReader(reader, pqarrow.ArrowReadProperties{BatchSize: int64(batchRows)}, memory.DefaultAllocator)
}

// withoutInt96 declares each INT96 column as 12 fixed bytes, which are encoded alike.
func withoutInt96(ctx context.Context, meta *metadata.FileMetaData) (*metadata.FileMetaData, error) {
	const int96, fixedBytes = 3, 7 // as Parquet numbers them
	hasAny := false
	for _, element := range meta.FileMetaData.Schema {
		if element.Type != nil && *element.Type == int96 {
			*element.Type, element.TypeLength, hasAny = fixedBytes, new(int32(Int96Bytes)), true
		}
	}
	if !hasAny {
		return meta, nil
	}
	for _, group := range meta.RowGroups {
		for _, chunk := range group.Columns {
			if chunk.MetaData != nil && chunk.MetaData.Type == int96 {
				chunk.MetaData.Type = fixedBytes
			}
		}
	}
	footer, err := meta.Serialize(ctx)
	if err != nil {
		return nil, err
	}
	return metadata.NewFileMetaData(footer, nil)
}

// Int96Time returns an INT96 timestamp's day since 1970, and its nanoseconds within that.
func Int96Time(value []byte) (day, nanos int64) {
	const julianDayOf1970 = 2440588
	return int64(int32(binary.LittleEndian.Uint32(value[8:]))) - julianDayOf1970, int64(binary.LittleEndian.Uint64(value))
}
