package lake

import (
	"encoding/hex"
	"fmt"
	"math"
	"reflect"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/sluice/sluice/internal/batch/column"
)

// appendConstant appends a value as iceberg-go has it in a partition or a literal.
func appendConstant(v *column.Vector, value any) error {
	switch value := value.(type) {
	case nil:
		v.AppendNull()
	case bool:
		v.AppendBool(value)
	case string:
		v.AppendString(value)
	case []byte:
		v.AppendBytes(value)
	case uuid.UUID:
		v.AppendBytes(value[:])
	case float32:
		v.AppendDouble(float64(value))
	case float64:
		v.AppendDouble(value)
	case iceberg.Decimal:
		appendDecimal(v, value.Val)
	case iceberg.DecimalLiteral:
		appendDecimal(v, value.Val)
	case int, int32, int64, iceberg.Date, iceberg.Time, iceberg.Timestamp, iceberg.TimestampNano:
		v.AppendInt(reflect.ValueOf(value).Int())
	default:
		return fmt.Errorf("cannot read its partition or default value, a %T", value)
	}
	return nil
}

func appendDecimal(v *column.Vector, unscaled decimal128.Num) {
	if v.Kind == column.Wide {
		v.AppendWide(unscaled.HighBits(), unscaled.LowBits())
	} else {
		v.AppendInt(int64(unscaled.LowBits()))
	}
}

// defaultOf decodes a field's initial default from the JSON of the table's schema.
func defaultOf(f iceberg.NestedField) (any, error) {
	number, isNumber := f.InitialDefault.(float64)
	text, isText := f.InitialDefault.(string)
	switch f.Type.(type) {
	case iceberg.Int32Type, iceberg.Int64Type:
		if !isNumber || math.Abs(number) >= 1<<53 { // iceberg-go has rounded it
			return nil, fmt.Errorf("cannot read its initial default %v exactly", f.InitialDefault)
		}
		return int64(number), nil
	case iceberg.Float32Type:
		if isNumber {
			return float32(number), nil
		}
	case iceberg.BinaryType, iceberg.FixedType:
		return hex.DecodeString(text)
	}
	if !isText {
		return f.InitialDefault, nil
	}
	literal, err := iceberg.StringLiteral(text).To(f.Type)
	if err != nil {
		return nil, err
	}
	return literal.Any(), nil
}
