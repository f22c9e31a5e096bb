package avro

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	hamba "github.com/hamba/avro/v2"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
)

// A datum's JSON may be growthFactor times its size, and growthFloor more. Names
// and nulls take no bytes in Avro, so without a limit a few could fill any memory.
const growthFactor, growthFloor = 32, 256 << 10

// maxDecimalBytes is far more than any column holds.
const maxDecimalBytes = 128

// Fault says why bytes are not one datum. It never quotes them.
type Fault struct {
	Code, Message string
}

func (f *Fault) Error() string { return f.Message }

// AppendJSON appends the JSON of a datum, which must be all of data. A union
// counts as its value, bytes are base64, and a logical type is spelled as the
// contract's type of the same meaning reads it.
func (s *Schema) AppendJSON(out, data []byte) ([]byte, *Fault) {
	d := decoder{data: data, out: out, limit: len(out) + growthFactor*len(data) + growthFloor}
	d.value(s.root, 0)
	if d.fault == nil && d.at < len(data) {
		d.fail(failure.CodeSyntax, "expected one Avro datum, found more at byte %d", d.at)
	}
	if d.fault != nil {
		return out, d.fault
	}
	return d.out, nil
}

// decoder keeps its first fault, after which it reads nothing.
type decoder struct {
	data  []byte
	at    int
	out   []byte
	limit int
	fault *Fault
}

func (d *decoder) fail(code, format string, args ...any) {
	if d.fault == nil {
		d.fault = &Fault{code, fmt.Sprintf(format, args...)}
	}
	d.at = len(d.data)
}

func (d *decoder) cutShort() { d.fail(failure.CodeSyntax, "the Avro datum is cut short") }

func (d *decoder) invalid(what string) {
	d.fail(failure.CodeSyntax, "not a valid Avro %s before byte %d", what, d.at)
}

// long has a short way for one byte, as most lengths, counts and branches are.
func (d *decoder) long() int64 {
	if d.at < len(d.data) && d.data[d.at] < 0x80 {
		b := int64(d.data[d.at])
		d.at++
		return b>>1 ^ -(b & 1)
	}
	return d.longer()
}

func (d *decoder) longer() int64 {
	n, size := binary.Varint(d.data[d.at:])
	if size == 0 {
		d.cutShort()
	} else if size < 0 {
		d.invalid("number")
	}
	d.at += max(size, 0)
	return n
}

func (d *decoder) take(n int64) []byte {
	if n < 0 {
		d.invalid("length")
	} else if n > int64(len(d.data)-d.at) {
		d.cutShort()
	}
	if d.fault != nil {
		return nil
	}
	d.at += int(n)
	return d.data[d.at-int(n) : d.at]
}

func (d *decoder) bytes() []byte {
	if rest := d.data[d.at:]; len(rest) > 0 && rest[0]&0x81 == 0 && int(rest[0]>>1) < len(rest) { // a short length that is not negative
		d.at += 1 + int(rest[0]>>1)
		return rest[1 : 1+rest[0]>>1]
	}
	return d.take(d.long())
}

// index reads the number of one of n branches or symbols.
func (d *decoder) index(n int, what string) (int, bool) {
	i := d.long()
	if i < 0 || i >= int64(n) {
		d.invalid(what)
	}
	return int(i), d.fault == nil
}

// items calls item for each item of an array or map.
func (d *decoder) items(item func()) {
	for count := d.long(); count != 0 && d.fault == nil; count = d.long() {
		end := -1
		if count < 0 {
			size := d.long()
			count, end = -count, d.at+int(size)
			if count < 0 || size < 0 || size > int64(len(d.data)) {
				d.invalid("block")
			}
		}
		for ; count > 0 && d.fault == nil; count-- {
			item()
		}
		if end >= 0 && d.at != end {
			d.invalid("block")
		}
	}
}

func (d *decoder) text() {
	if text := d.bytes(); utf8.Valid(text) {
		d.out = jsonscan.AppendQuoted(d.out, text)
	} else {
		d.fail(failure.CodeEncoding, "a string is not UTF-8, before byte %d", d.at)
	}
}

// end replaces the comma after a last item, if there is one, with a bracket.
func (d *decoder) end(bracket byte) {
	if last := len(d.out) - 1; d.out[last] == ',' {
		d.out = d.out[:last]
	}
	d.out = append(d.out, bracket)
}

func (d *decoder) withinLimits(used, depth int) bool {
	if used > d.limit {
		d.fail(failure.CodeSize, "as JSON the datum is more than %d times its size", growthFactor)
	} else if depth > jsonscan.MaxDepth {
		d.fail(failure.CodeDepth, "nested more than %d levels deep", jsonscan.MaxDepth)
	}
	return d.fault == nil
}

func (d *decoder) value(n *node, depth int) {
	if !d.withinLimits(len(d.out), depth) {
		return
	}
	switch n.kind {
	case hamba.Record:
		d.out = append(d.out, '{')
		if n.unwritten != nil {
			d.out = append(d.out, n.unwritten...)
		}
		for i := 0; i < len(n.parts) && d.fault == nil; i++ {
			if n.isLeftOut != nil && n.isLeftOut[i] {
				d.limit -= len(n.names[i]) + 1
				d.check(n.parts[i], depth+1)
				continue
			}
			d.out = append(append(d.out, n.names[i]...), ':')
			d.value(n.parts[i], depth+1)
			d.out = append(d.out, ',')
		}
		d.end('}')
	case hamba.Array:
		d.out = append(d.out, '[')
		d.items(func() {
			d.value(n.parts[0], depth+1)
			d.out = append(d.out, ',')
		})
		d.end(']')
	case hamba.Map:
		d.out = append(d.out, '{')
		d.items(func() {
			d.text()
			d.out = append(d.out, ':')
			d.value(n.parts[0], depth+1)
			d.out = append(d.out, ',')
		})
		d.end('}')
	case hamba.Union:
		if i, ok := d.index(len(n.parts), "union branch"); ok {
			d.value(n.parts[i], depth)
		}
	default:
		d.scalar(n)
	}
}

func (d *decoder) scalar(n *node) {
	switch n.kind {
	case hamba.String:
		d.text()
	case hamba.Int, hamba.Long:
		if number := d.long(); n.kind == hamba.Int && number != int64(int32(number)) {
			d.invalid("int")
		} else {
			d.out = appendInteger(d.out, number, n.logical)
		}
	case hamba.Boolean:
		if b := d.take(1); b != nil && b[0] <= 1 {
			d.out = strconv.AppendBool(d.out, b[0] == 1)
		} else {
			d.invalid("boolean")
		}
	case hamba.Float:
		if b := d.take(4); b != nil {
			d.out = AppendFloat(d.out, float64(math.Float32frombits(binary.LittleEndian.Uint32(b))), 32)
		}
	case hamba.Double:
		if b := d.take(8); b != nil {
			d.out = AppendFloat(d.out, math.Float64frombits(binary.LittleEndian.Uint64(b)), 64)
		}
	case hamba.Enum:
		if i, ok := d.index(len(n.names), "enum symbol"); ok {
			d.out = append(d.out, n.names[i]...)
		}
	case hamba.Bytes:
		d.binary(d.bytes(), n)
	case hamba.Fixed:
		d.binary(d.take(int64(n.size)), n)
	default:
		d.out = append(d.out, "null"...)
	}
}

func (d *decoder) binary(b []byte, n *node) {
	switch {
	case d.fault != nil:
	case n.logical == hamba.Decimal && (len(b) == 0 || len(b) > maxDecimalBytes || n.scale > 3*maxDecimalBytes):
		d.invalid("decimal")
	case n.logical == hamba.Decimal:
		d.out = AppendDecimal(d.out, b, n.scale)
	case n.logical == hamba.UUID && n.size == 16:
		d.out = strconv.AppendQuote(d.out, uuid.UUID(b).String())
	case n.logical == hamba.Duration && n.size == 12:
		le := binary.LittleEndian
		d.out = fmt.Appendf(d.out, `{"months":%d,"days":%d,"milliseconds":%d}`, le.Uint32(b), le.Uint32(b[4:]), le.Uint32(b[8:]))
	default:
		d.out = append(base64.StdEncoding.AppendEncode(append(d.out, '"'), b), '"')
	}
}

// AppendDecimal spells a number, given as TwosComplement takes it. Its scale must not be negative.
func AppendDecimal(out, unscaled []byte, scale int) []byte {
	var room [24]byte
	var digits []byte
	if len(unscaled) <= 8 {
		n := int64(int8(unscaled[0]))
		for _, b := range unscaled[1:] {
			n = n<<8 | int64(b)
		}
		digits = strconv.AppendInt(room[:0], n, 10)
	} else {
		digits = TwosComplement(unscaled).Append(nil, 10)
	}
	if digits[0] == '-' {
		out, digits = append(out, '-'), digits[1:]
	}
	whole := max(len(digits)-scale, 0)
	out = append(out, digits[:whole]...)
	if whole == 0 {
		out = append(out, '0')
	}
	if scale > 0 {
		out = append(out, '.')
	}
	for range scale - len(digits) {
		out = append(out, '0')
	}
	return append(out, digits[whole:]...)
}

// TwosComplement reads a big-endian signed integer, as Avro and Kafka Connect write decimals.
func TwosComplement(b []byte) *big.Int {
	n := new(big.Int).SetBytes(b)
	if len(b) > 0 && b[0]&0x80 != 0 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	return n
}

// AppendFloat spells what JSON has no number for as a string, which no numeric column takes.
func AppendFloat(out []byte, f float64, bits int) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return strconv.AppendQuote(out, strconv.FormatFloat(f, 'g', -1, bits))
	}
	if f == math.Trunc(f) && math.Abs(f) < 1e38 { // its shortest spelling may be that of another whole number
		return strconv.AppendFloat(out, f, 'f', 0, 64)
	}
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
		return strconv.AppendFloat(out, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(out, f, 'f', -1, bits)
}

const localTime = "2006-01-02T15:04:05.999999999"

func appendInteger(out []byte, n int64, logical hamba.LogicalType) []byte {
	var t time.Time
	layout := time.RFC3339Nano
	switch logical {
	case hamba.TimestampMillis:
		t = time.UnixMilli(n)
	case hamba.TimestampMicros:
		t = time.UnixMicro(n)
	case "timestamp-nanos":
		t = time.Unix(0, n)
	case hamba.LocalTimestampMillis:
		t, layout = time.UnixMilli(n), localTime
	case hamba.LocalTimestampMicros:
		t, layout = time.UnixMicro(n), localTime
	case "local-timestamp-nanos":
		t, layout = time.Unix(0, n), localTime
	case hamba.Date:
		t, layout = time.Unix(n*24*60*60, 0), time.DateOnly
	default:
		return strconv.AppendInt(out, n, 10)
	}
	return append(t.UTC().AppendFormat(append(out, '"'), layout), '"')
}

// skip passes over a value, and checks no more than it takes to find its end. Its limit counts values.
func (d *decoder) skip(n *node, depth int) {
	d.limit--
	if !d.withinLimits(0, depth) {
		return
	}
	switch n.kind {
	case hamba.Record:
		for i := 0; i < len(n.parts) && d.fault == nil; i++ {
			d.skip(n.parts[i], depth+1)
		}
	case hamba.Array, hamba.Map:
		d.items(func() {
			if n.kind == hamba.Map {
				d.bytes()
			}
			d.skip(n.parts[0], depth+1)
		})
	case hamba.Union:
		if i, ok := d.index(len(n.parts), "union branch"); ok {
			d.skip(n.parts[i], depth)
		}
	case hamba.String, hamba.Bytes:
		d.bytes()
	case hamba.Int, hamba.Long, hamba.Enum:
		d.long()
	case hamba.Boolean:
		d.take(1)
	case hamba.Float:
		d.take(4)
	case hamba.Double:
		d.take(8)
	default:
		d.take(int64(n.size))
	}
}
