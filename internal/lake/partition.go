package lake

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake/parquet"
	"github.com/sluice/sluice/internal/lake/tables"
)

// partitionField works out one field of a partition from a row.
type partitionField struct {
	iceberg.PartitionField
	source iceberg.Type
	// column indexes the writer's vectors, or is -1 if the value is always null.
	column int
	// within leads from there through structs to the source, if that is nested.
	within []int
	// period is set for a transform of time. It gives the year, month, day or hour since 1970.
	period func(int64) int64
	// floor is set for the truncation of a number.
	floor *tables.Floor
}

func partitionFields(spec iceberg.PartitionSpec, schema *iceberg.Schema, written []iceberg.NestedField) ([]partitionField, error) {
	var fields []partitionField
	for _, f := range spec.Fields() {
		field := partitionField{PartitionField: f, column: -1}
		var exists bool
		if field.source, exists = schema.FindTypeByID(f.SourceID()); !exists {
			return nil, fmt.Errorf("it is partitioned by %s, whose column it no longer has", f.Name)
		}
		if path := pathTo(written, f.SourceID()); path != nil && !f.Transform.Equals(iceberg.VoidTransform{}) {
			field.column, field.within = path[0], path[1:]
		}
		field.period = periodOf(f.Transform, field.source)
		field.floor = tables.FloorOf(f.Transform, field.source)
		fields = append(fields, field)
	}
	return fields, nil
}

func periodOf(transform iceberg.Transform, source iceberg.Type) func(int64) int64 {
	const microsPerHour, microsPerDay = 3600_000_000, 24 * 3600_000_000
	days := func(micros int64) int64 { return floorDiv(micros, microsPerDay) }
	if source.Equals(iceberg.PrimitiveTypes.Date) {
		days = func(days int64) int64 { return days }
	}
	months := func(n int64) int64 {
		year, month, _ := time.Unix(days(n)*24*3600, 0).UTC().Date()
		return int64(year-1970)*12 + int64(month) - 1
	}
	switch transform.(type) {
	case iceberg.HourTransform:
		return func(micros int64) int64 { return floorDiv(micros, microsPerHour) }
	case iceberg.DayTransform:
		return days
	case iceberg.MonthTransform:
		return months
	case iceberg.YearTransform:
		return func(n int64) int64 { return floorDiv(months(n), 12) }
	}
	return nil
}

// floorDiv rounds down, so that a time before 1970 falls in its own day.
func floorDiv(n, by int64) int64 {
	if n < 0 {
		return (n+1)/by - 1
	}
	return n / by
}

// vector returns the source's values, or nil if they are all null. Those in a null struct are null themselves.
func (f *partitionField) vector(vectors []*column.Vector) *column.Vector {
	if f.column < 0 {
		return nil
	}
	v := vectors[f.column]
	for _, i := range f.within {
		v = v.Children[i]
	}
	return v
}

// appendValue appends the field's value for a row in Iceberg's binary form, or is false for null.
func (f *partitionField) appendValue(out []byte, vectors []*column.Vector, row int) ([]byte, bool) {
	v := f.vector(vectors)
	if v == nil || v.IsNull(row) {
		return out, false
	}
	if f.period != nil {
		return binary.LittleEndian.AppendUint32(out, uint32(f.period(v.Ints[row]))), true
	}
	if _, isIdentity := f.Transform.(iceberg.IdentityTransform); isIdentity && v.Kind == column.Bytes {
		return append(out, v.Bytes(row)...), true
	}
	result := f.Transform.Apply(iceberg.Optional[iceberg.Literal]{Valid: true, Val: literalAt(f.source, v, row)})
	if !result.Valid {
		return out, false
	}
	if decimal, ok := result.Val.(iceberg.DecimalLiteral); ok {
		return append(out, parquet.Unscaled(decimal.Val)...), true
	}
	encoded, err := result.Val.MarshalBinary()
	return append(out, encoded...), err == nil
}

func literalAt(t iceberg.Type, v *column.Vector, row int) iceberg.Literal {
	switch t := t.(type) {
	case iceberg.StringType:
		return iceberg.StringLiteral(v.Bytes(row))
	case iceberg.BinaryType:
		return iceberg.BinaryLiteral(v.Bytes(row))
	case iceberg.FixedType:
		return iceberg.FixedLiteral(v.Bytes(row))
	case iceberg.UUIDType:
		return iceberg.UUIDLiteral(v.Bytes(row))
	case iceberg.TimeType:
		return iceberg.TimeLiteral(v.Ints[row])
	case iceberg.Float32Type:
		return iceberg.Float32Literal(v.Double(row))
	case iceberg.DecimalType:
		return iceberg.DecimalLiteral{Val: decimal128.New(v.Unscaled(row)), Scale: t.Scale()}
	case iceberg.BooleanType:
		return iceberg.BoolLiteral(v.Ints[row] != 0)
	case iceberg.Float64Type:
		return iceberg.Float64Literal(v.Double(row))
	case iceberg.Int32Type:
		return iceberg.Int32Literal(v.Ints[row])
	case iceberg.DateType:
		return iceberg.DateLiteral(v.Ints[row])
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return iceberg.TimestampLiteral(v.Ints[row])
	}
	return iceberg.Int64Literal(v.Ints[row])
}

// partitionValue decodes what appendValue wrote, for a manifest.
func partitionValue(f iceberg.PartitionField, source iceberg.Type, encoded []byte) (value any, err error) {
	if encoded == nil {
		return nil, nil //nolint:nilnil // null is a value
	}
	result := f.Transform.ResultType(source)
	if result.Equals(iceberg.PrimitiveTypes.Int64) && len(encoded) == 4 { // the column was widened after the file was written
		return int64(int32(binary.LittleEndian.Uint32(encoded))), nil
	}
	literal, err := iceberg.LiteralFromBytes(result, encoded)
	if err != nil {
		return nil, fmt.Errorf("partition field %s: %w", f.Name, err)
	}
	return literal.Any(), nil
}

var unsafeInPath = regexp.MustCompile(`[^A-Za-z0-9_.-]`)

// folderOf names a partition's folder. The name is for people: readers go by
// the manifests, so a user's text can be cut down to what is safe in any path.
func folderOf(fields []partitionField, values [][]byte) string {
	var folder strings.Builder
	for i, f := range fields {
		text := "null"
		if value, _ := partitionValue(f.PartitionField, f.source, values[i]); value != nil {
			text = unsafeInPath.ReplaceAllString(f.Transform.ToHumanStrType(f.source, value), "_")
		}
		fmt.Fprintf(&folder, "%.64s=%.64s/", unsafeInPath.ReplaceAllString(f.Name, "_"), text)
	}
	return folder.String()
}
