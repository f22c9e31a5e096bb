// Package column holds batches of values by column.
//
// A Vector is laid out much as an Arrow array is. It differs in the two things
// that a parser needs: appending is one slice operation, and the values of an
// event that fails halfway can be taken back.
package column

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/iceberg-go"
)

// Kind is how a Vector stores its values.
type Kind uint8

const (
	// Int keeps one Ints item per row: booleans, integers, dates, times, a
	// double's bits, and unscaled decimals of up to 18 digits. A float is kept as a double.
	Int Kind = iota
	// Wide keeps two Ints items per row, low then high: longer decimals.
	Wide
	// Bytes keeps row i in Data, up to Ends[i]: strings, binary, fixed and UUIDs.
	Bytes
	// Repeated keeps the items of row i in Children, up to Ends[i]. A list
	// has one child; a map has its keys and its values.
	Repeated
	// Struct keeps row i in row i of each child.
	Struct
	// Constant keeps the text that every row has in Data. It has no Len, and takes no rows.
	Constant
)

// MaxIntDigits is the precision up to which a decimal is of the kind Int.
const MaxIntDigits = 18

// Vector is the values of one column.
type Vector struct {
	Kind Kind
	// Nulls ends at the last null row, so it is empty for a column without any.
	Nulls    []bool
	Ints     []int64
	Ends     []int32
	Data     []byte
	Children []*Vector
}

// For returns an empty Vector for values of an Iceberg type.
func For(t iceberg.Type) *Vector {
	switch t := t.(type) {
	case iceberg.StringType, iceberg.BinaryType, iceberg.FixedType, iceberg.UUIDType:
		return &Vector{Kind: Bytes}
	case iceberg.DecimalType:
		if t.Precision() > MaxIntDigits {
			return &Vector{Kind: Wide}
		}
	case *iceberg.StructType:
		return &Vector{Kind: Struct, Children: ForFields(t.Fields())}
	case iceberg.NestedType:
		return &Vector{Kind: Repeated, Children: ForFields(t.Fields())}
	}
	return &Vector{Kind: Int}
}

// ForFields returns an empty Vector for each field.
func ForFields(fields []iceberg.NestedField) []*Vector {
	vectors := make([]*Vector, len(fields))
	for i, f := range fields {
		vectors[i] = For(f.Type)
	}
	return vectors
}

// Len is the number of rows.
func (v *Vector) Len() int {
	switch v.Kind {
	case Int:
		return len(v.Ints)
	case Wide:
		return len(v.Ints) / 2
	case Struct:
		return v.Children[0].Len()
	default:
		return len(v.Ends)
	}
}

// Size is how many bytes the rows take.
func (v *Vector) Size() int {
	return len(v.Nulls) + 8*len(v.Ints) + 4*len(v.Ends) + len(v.Data) + Size(v.Children)
}

// Size is how many bytes the rows of some vectors take.
func Size(vectors []*Vector) (size int) {
	for _, v := range vectors {
		size += v.Size()
	}
	return size
}

// AppendInt adds a row to an Int vector.
func (v *Vector) AppendInt(n int64) { v.Ints = append(v.Ints, n) }

// AppendBool adds a row to an Int vector that holds booleans.
func (v *Vector) AppendBool(b bool) {
	if b {
		v.AppendInt(1)
	} else {
		v.AppendInt(0)
	}
}

// AppendDouble adds a row to an Int vector that holds doubles.
func (v *Vector) AppendDouble(f float64) { v.AppendInt(int64(math.Float64bits(f))) }

// AppendWide adds a row to a Wide vector.
func (v *Vector) AppendWide(high int64, low uint64) { v.Ints = append(v.Ints, int64(low), high) }

// AppendBytes adds a row to a Bytes vector.
func (v *Vector) AppendBytes(b []byte) {
	v.Data = append(v.Data, b...)
	v.EndBytes()
}

// AppendString adds a row to a Bytes vector.
func (v *Vector) AppendString(s string) {
	v.Data = append(v.Data, s...)
	v.EndBytes()
}

// EndBytes makes a row of what was appended to Data since the last one.
func (v *Vector) EndBytes() { v.Ends = append(v.Ends, int32(len(v.Data))) }

// EndItems makes a row of what was appended to Children since the last one.
func (v *Vector) EndItems() { v.Ends = append(v.Ends, int32(v.Children[0].Len())) }

// AppendEmpties adds n rows without items to a Repeated vector.
func (v *Vector) AppendEmpties(n int) { v.Ends = appendRepeated(v.Ends, int32(v.Children[0].Len()), n) }

// AppendNull adds a null row.
func (v *Vector) AppendNull() { v.AppendNulls(1) }

// AppendNulls adds n null rows.
func (v *Vector) AppendNulls(n int) {
	if n == 0 {
		return
	}
	v.Nulls = appendRepeated(appendRepeated(v.Nulls, false, v.Len()-len(v.Nulls)), true, n)
	switch v.Kind {
	case Int:
		v.Ints = appendRepeated(v.Ints, 0, n)
	case Wide:
		v.Ints = appendRepeated(v.Ints, 0, 2*n)
	case Bytes:
		v.Ends = appendRepeated(v.Ends, int32(len(v.Data)), n)
	case Repeated:
		v.AppendEmpties(n)
	case Struct:
		for _, child := range v.Children {
			child.AppendNulls(n)
		}
	case Constant: // it has nothing for a row
	}
}

func appendRepeated[T any](s []T, item T, n int) []T {
	s = slices.Grow(s, n)[:len(s)+n]
	if added := s[len(s)-n:]; n > 0 {
		added[0] = item
		for done := 1; done < n; done *= 2 {
			copy(added[done:], added[:done])
		}
	}
	return s
}

// Truncate keeps the first rows, and drops any row that was only begun.
func (v *Vector) Truncate(rows int) {
	v.Nulls = v.Nulls[:min(rows, len(v.Nulls))]
	switch v.Kind {
	case Int:
		v.Ints = v.Ints[:rows]
	case Wide:
		v.Ints = v.Ints[:2*rows]
	case Bytes:
		v.Ends, v.Data = v.Ends[:rows], v.Data[:v.start(rows)]
	case Repeated:
		v.Ends = v.Ends[:rows]
		Truncate(v.Children, v.start(rows))
	case Struct:
		Truncate(v.Children, rows)
	case Constant: // it has nothing for a row
	}
}

// Reset empties the vector, and makes a Constant one of the kind Bytes again.
func (v *Vector) Reset() {
	if v.Kind == Constant {
		v.Kind = Bytes
	}
	v.Truncate(0)
}

// AppendRow copies a row of another vector of the same type.
func (v *Vector) AppendRow(from *Vector, row int) {
	switch {
	case from.IsNull(row):
		v.AppendNull()
	case v.Kind == Int:
		v.AppendInt(from.Ints[row])
	case v.Kind == Wide:
		v.AppendWide(from.Unscaled(row))
	case v.Kind == Bytes:
		v.AppendBytes(from.Bytes(row))
	case v.Kind == Struct:
		for i, child := range v.Children {
			child.AppendRow(from.Children[i], row)
		}
	default:
		for item, end := from.Items(row); item < end; item++ {
			for i, child := range v.Children {
				child.AppendRow(from.Children[i], item)
			}
		}
		v.EndItems()
	}
}

// AppendRows copies the first rows of another vector of the same type.
func (v *Vector) AppendRows(from *Vector, rows int) {
	switch isWhole := len(from.Nulls) == 0 && from.Kind == v.Kind; {
	case isWhole && v.Kind == Int:
		v.Ints = append(v.Ints, from.Ints[:rows]...)
	case isWhole && v.Kind == Bytes:
		for _, end := range from.Ends[:rows] {
			v.Ends = append(v.Ends, int32(len(v.Data))+end)
		}
		v.Data = append(v.Data, from.Data[:from.start(rows)]...)
	default:
		for row := range rows {
			v.AppendRow(from, row)
		}
	}
}

// Truncate truncates each vector.
func Truncate(vectors []*Vector, rows int) {
	for _, v := range vectors {
		v.Truncate(rows)
	}
}

func (v *Vector) start(row int) int {
	if row == 0 {
		return 0
	}
	return int(v.Ends[row-1])
}

// IsNull reports whether a row is null.
func (v *Vector) IsNull(row int) bool { return row < len(v.Nulls) && v.Nulls[row] }

// Bytes returns a row of a Bytes or Constant vector, without a copy.
func (v *Vector) Bytes(row int) []byte {
	if v.Kind == Constant {
		return v.Data
	}
	return v.Data[v.start(row):v.Ends[row]:v.Ends[row]]
}

// Items returns the rows of Children that make up a row of a Repeated vector.
func (v *Vector) Items(row int) (start, end int) { return v.start(row), int(v.Ends[row]) }

// Double returns a row of an Int vector that holds doubles.
func (v *Vector) Double(row int) float64 { return math.Float64frombits(uint64(v.Ints[row])) }

// Unscaled returns a row of a decimal column, of either kind, as 128 bits.
func (v *Vector) Unscaled(row int) (high int64, low uint64) {
	if v.Kind == Wide {
		return v.Ints[2*row+1], uint64(v.Ints[2*row])
	}
	return v.Ints[row] >> 63, uint64(v.Ints[row])
}

// AppendKey appends bytes that tell a row's value from any other of its type, and stay the same when that is widened.
func (v *Vector) AppendKey(out []byte, row int) []byte {
	if v.IsNull(row) {
		return append(out, 0)
	}
	out = append(out, 1)
	switch v.Kind {
	case Int, Wide:
		high, low := v.Unscaled(row)
		return binary.AppendVarint(binary.LittleEndian.AppendUint64(out, low), high)
	case Struct:
		for _, child := range v.Children {
			out = child.AppendKey(out, row)
		}
		return out
	case Repeated:
		item, end := v.Items(row)
		for out = binary.AppendUvarint(out, uint64(end-item)); item < end; item++ {
			for _, child := range v.Children {
				out = child.AppendKey(out, item)
			}
		}
		return out
	default:
		return append(binary.AppendUvarint(out, uint64(len(v.Bytes(row)))), v.Bytes(row)...)
	}
}

// IsHollow reports whether a row has no value at any depth: it is null, or a struct, list or map of nothing else.
func (v *Vector) IsHollow(row int) bool {
	switch {
	case v.IsNull(row):
		return true
	case v.Kind == Struct:
		return !slices.ContainsFunc(v.Children, func(child *Vector) bool { return !child.IsHollow(row) })
	case v.Kind != Repeated:
		return false
	}
	values := v.Children[len(v.Children)-1]
	for item, end := v.Items(row); item < end; item++ {
		if !values.IsHollow(item) {
			return false
		}
	}
	return true
}

// Release empties vectors, and lets go of their memory.
func Release(vectors []*Vector) {
	for _, v := range vectors {
		*v = Vector{Kind: v.Kind, Children: v.Children}
		Release(v.Children)
	}
}

// CountNulls counts the rows that are null.
func (v *Vector) CountNulls() (n int) {
	for _, isNull := range v.Nulls {
		if isNull {
			n++
		}
	}
	return n
}
