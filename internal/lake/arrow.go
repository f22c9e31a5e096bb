package lake

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake/parquet"
)

// appendFields copies the rows from start to end of a record's or a struct's arrays.
func appendFields(vectors []*column.Vector, fields []projection, arrayAt func(int) arrow.Array, start, end int) error {
	for k := range fields {
		p, v := &fields[k], vectors[k]
		switch {
		case p.index >= 0:
			if err := p.appendArray(v, arrayAt(p.index), start, end); err != nil {
				return fmt.Errorf("column %s: %w", p.Name, err)
			}
		case p.constant.IsNull(0):
			v.AppendNulls(end - start)
		default:
			for range end - start {
				v.AppendRow(p.constant, 0)
			}
		}
	}
	return nil
}

// appendArray copies rows in stretches that are all null or all present.
func (p *projection) appendArray(v *column.Vector, a arrow.Array, start, end int) error {
	if a.NullN() == a.Len() {
		v.AppendNulls(end - start)
		return nil
	}
	for start < end {
		isNull, stop := a.IsNull(start), end
		if a.NullN() > 0 {
			for stop = start + 1; stop < end && a.IsNull(stop) == isNull; {
				stop++
			}
		}
		if isNull {
			v.AppendNulls(stop - start)
		} else if err := p.appendPresent(v, a, start, stop); err != nil {
			return err
		}
		start = stop
	}
	return nil
}

func (p *projection) appendPresent(v *column.Vector, a arrow.Array, start, end int) error {
	if extension, ok := a.(array.ExtensionArray); ok {
		a = extension.Storage()
	}
	if fields, ok := a.(*array.Struct); ok && v.Kind == column.Struct {
		return appendFields(v.Children, p.children, fields.Field, start, end)
	}
	if items, ok := a.(array.ListLike); ok && v.Kind == column.Repeated {
		return p.appendItems(v, items, start, end)
	}
	appendRow := rowAppender(v, p.Type, a)
	if appendRow == nil {
		return fmt.Errorf("cannot read %s as %s", a.DataType(), p.Type)
	}
	for row := start; row < end; row++ {
		appendRow(row)
	}
	return nil
}

func (p *projection) appendItems(v *column.Vector, a array.ListLike, start, end int) error {
	parts := []arrow.Array{a.ListValues()}
	if m, isMap := a.(*array.Map); isMap {
		parts = []arrow.Array{m.Keys(), m.Items()}
	}
	first, _ := a.ValueOffsets(start)
	last, before := first, int64(v.Children[0].Len())
	for row := start; row < end; row++ {
		_, last = a.ValueOffsets(row)
		v.Ends = append(v.Ends, int32(before+last-first))
	}
	return appendFields(v.Children, p.children, func(i int) arrow.Array { return parts[i] }, int(first), int(last))
}

// rowAppender returns nil if the array's values are not of the type, nor of one that is promoted to it.
func rowAppender(v *column.Vector, t iceberg.Type, a arrow.Array) func(row int) {
	var integer func(row int) int64
	switch t := t.(type) {
	case iceberg.BooleanType:
		if a, ok := a.(*array.Boolean); ok {
			return func(row int) { v.AppendBool(a.Value(row)) }
		}
	case iceberg.Float32Type, iceberg.Float64Type:
		return floatAppender(v, a)
	case iceberg.StringType, iceberg.BinaryType:
		return bytesAppender(v, a)
	case iceberg.UUIDType, iceberg.FixedType:
		if a, ok := a.(*array.FixedSizeBinary); ok && a.DataType().(*arrow.FixedSizeBinaryType).ByteWidth == widthOf(t) {
			return bytesAppender(v, a)
		}
	case iceberg.DecimalType:
		if a, ok := a.(*array.Decimal128); ok && int(a.DataType().(*arrow.Decimal128Type).Scale) == t.Scale() {
			return func(row int) { appendDecimal(v, a.Value(row)) }
		}
	case iceberg.Int32Type, iceberg.Int64Type, iceberg.DateType:
		integer = integersOf(a)
	case iceberg.TimeType, iceberg.TimestampType, iceberg.TimestampTzType:
		integer = timesOf(a, arrow.Microsecond)
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		integer = timesOf(a, arrow.Nanosecond)
	}
	if integer == nil {
		return nil
	}
	return func(row int) { v.AppendInt(integer(row)) }
}

// widthOf takes the type fixed or uuid.
func widthOf(t iceberg.Type) int {
	if fixed, ok := t.(iceberg.FixedType); ok {
		return fixed.Len()
	}
	return 16
}

func floatAppender(v *column.Vector, a arrow.Array) func(row int) {
	switch a := a.(type) {
	case *array.Float32:
		return func(row int) { v.AppendDouble(float64(a.Value(row))) }
	case *array.Float64:
		return func(row int) { v.AppendDouble(a.Value(row)) }
	}
	return nil
}

func bytesAppender(v *column.Vector, a arrow.Array) func(row int) {
	switch a := a.(type) {
	case interface{ Value(int) string }:
		return func(row int) { v.AppendString(a.Value(row)) }
	case interface{ Value(int) []byte }:
		return func(row int) { v.AppendBytes(a.Value(row)) }
	}
	return nil
}

func scaled[N ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32](values []N, factor, divisor int64) func(row int) int64 {
	if divisor == 1 {
		return func(row int) int64 { return int64(values[row]) * factor }
	}
	return func(row int) int64 { return floorDiv(int64(values[row]), divisor) }
}

func integersOf(a arrow.Array) func(row int) int64 {
	switch a := a.(type) {
	case *array.Int8:
		return scaled(a.Values(), 1, 1)
	case *array.Int16:
		return scaled(a.Values(), 1, 1)
	case *array.Int32:
		return scaled(a.Values(), 1, 1)
	case *array.Int64:
		return scaled(a.Values(), 1, 1)
	case *array.Uint8:
		return scaled(a.Values(), 1, 1)
	case *array.Uint16:
		return scaled(a.Values(), 1, 1)
	case *array.Uint32:
		return scaled(a.Values(), 1, 1)
	case *array.Date32:
		return scaled(a.Values(), 1, 1)
	}
	return nil
}

// timesOf gives times of day or timestamps in a unit, whichever the file has.
func timesOf(a arrow.Array, unit arrow.TimeUnit) func(row int) int64 {
	const nanosPerDay = 24 * 3600 * 1_000_000_000
	wanted := int64(unit.Multiplier())
	stored := wanted
	if temporal, ok := a.DataType().(arrow.TemporalWithUnit); ok {
		stored = int64(temporal.TimeUnit().Multiplier())
	}
	factor, divisor := max(stored/wanted, 1), max(wanted/stored, 1)
	switch a := a.(type) {
	case *array.Timestamp:
		return scaled(a.Values(), factor, divisor)
	case *array.Time32:
		return scaled(a.Values(), factor, divisor)
	case *array.Time64:
		return scaled(a.Values(), factor, divisor)
	case *array.Date32: // format 3 promotes a date to a timestamp
		return scaled(a.Values(), nanosPerDay/wanted, 1)
	case *array.FixedSizeBinary:
		if a.DataType().(*arrow.FixedSizeBinaryType).ByteWidth == parquet.Int96Bytes {
			return func(row int) int64 {
				day, nanos := parquet.Int96Time(a.Value(row))
				return day*(nanosPerDay/wanted) + floorDiv(nanos, wanted)
			}
		}
	}
	return nil
}
