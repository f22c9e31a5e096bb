package column

import (
	"bytes"
	"encoding/base64"
	"math"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/sluice/sluice/internal/base/jsonscan"
)

// AppendRowJSON spells one row as a JSON object. Decimals keep every digit,
// times are RFC 3339 in UTC, and binary is base64.
func AppendRowJSON(out []byte, fields []iceberg.NestedField, vectors []*Vector, row int) []byte {
	out = append(out, '{')
	for i, f := range fields {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(jsonscan.AppendQuoted(out, []byte(f.Name)), ':')
		out = vectors[i].AppendJSON(out, f.Type, row)
	}
	return append(out, '}')
}

// AppendJSON spells one value of type t as AppendRowJSON does.
func (v *Vector) AppendJSON(out []byte, t iceberg.Type, row int) []byte {
	if v.IsNull(row) {
		return append(out, "null"...)
	}
	switch t := t.(type) {
	case iceberg.BooleanType:
		return strconv.AppendBool(out, v.Ints[row] != 0)
	case iceberg.Float64Type:
		return appendFloat(out, v.Double(row), 64)
	case iceberg.Float32Type:
		return appendFloat(out, v.Double(row), 32)
	case iceberg.DecimalType:
		return append(out, DecimalText(decimal128.New(v.Unscaled(row)), t.Scale())...)
	case iceberg.DateType:
		return time.Unix(v.Ints[row]*24*60*60, 0).UTC().AppendFormat(out, `"`+time.DateOnly+`"`)
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return time.UnixMicro(v.Ints[row]).UTC().AppendFormat(out, `"`+time.RFC3339Nano+`"`)
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		return time.Unix(0, v.Ints[row]).UTC().AppendFormat(out, `"`+time.RFC3339Nano+`"`)
	case iceberg.TimeType:
		return time.UnixMicro(v.Ints[row]).UTC().AppendFormat(out, `"15:04:05.999999"`)
	case iceberg.UUIDType:
		return strconv.AppendQuote(out, uuid.UUID(v.Bytes(row)).String())
	case iceberg.StringType:
		return jsonscan.AppendQuoted(out, v.Bytes(row))
	case iceberg.BinaryType, iceberg.FixedType:
		return append(base64.StdEncoding.AppendEncode(append(out, '"'), v.Bytes(row)), '"')
	case *iceberg.StructType:
		return AppendRowJSON(out, t.FieldList, v.Children, row)
	case *iceberg.ListType:
		return v.appendItems(out, "[]", row, t.Element)
	case *iceberg.MapType:
		return v.appendItems(out, "{}", row, t.KeyType, t.ValueType)
	}
	return strconv.AppendInt(out, v.Ints[row], 10)
}

// appendFloat quotes NaN and the infinities, for which JSON has no number.
func appendFloat(out []byte, f float64, bits int) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return strconv.AppendQuote(out, strconv.FormatFloat(f, 'g', -1, bits))
	}
	return strconv.AppendFloat(out, f, 'g', -1, bits)
}

func (v *Vector) appendItems(out []byte, brackets string, row int, types ...iceberg.Type) []byte {
	out = append(out, brackets[0])
	start, end := v.Items(row)
	for item := start; item < end; item++ {
		if item > start {
			out = append(out, ',')
		}
		for i, t := range types {
			begin := len(out)
			out = v.Children[i].AppendJSON(out, t, item)
			if i+1 == len(types) {
				break
			}
			if out[begin] != '"' { // a map's key may be of any type, and an object's only a string
				out = jsonscan.AppendQuoted(out[:begin], bytes.Clone(out[begin:]))
			}
			out = append(out, ':')
		}
	}
	return append(out, brackets[1])
}

// DecimalText spells an unscaled decimal with all of its digits.
func DecimalText(unscaled decimal128.Num, scale int) string {
	digits, sign := unscaled.Abs().BigInt().String(), ""
	if unscaled.Sign() < 0 {
		sign = "-"
	}
	if scale == 0 {
		return sign + digits
	}
	for len(digits) <= scale {
		digits = "0" + digits
	}
	return sign + digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
}
