package parquet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
)

// physical is a type as Parquet numbers it.
type physical int

const (
	boolean   physical = 0
	int32Type physical = 1
	int64Type physical = 2
	float     physical = 4
	double    physical = 5
	byteArray physical = 6
	fixed     physical = 7
)

// Schema is an Iceberg schema, laid out as the Iceberg specification says for Parquet.
// The Writers that share one must take turns.
type Schema struct {
	columns []*node
	leaves  []*node
	private []string
}

// node is a field at any depth.
type node struct {
	iceberg.NestedField
	children []*node
	// path is the names down to it in the file, which has a repeated group inside each list and map.
	path []string
	// firstLeaf and endLeaf are its leaves' indexes.
	firstLeaf, endLeaf int
	// defined is the definition level of a value that is not null, and
	// repeated is the number of lists and maps around it.
	defined, repeated uint8
	private           bool

	physical physical
	width    int
	// isBytes is set for a leaf whose values are compared as bytes, and not as numbers.
	isBytes     bool
	compression choice
	variety     variety
}

// NewSchema lays out fields, which need their ids. The columns whose dotted paths are in private get no bounds.
func NewSchema(fields []iceberg.NestedField, private []string) (*Schema, error) {
	s := &Schema{private: private}
	for _, f := range fields {
		n, err := s.add(f, &node{})
		if err != nil {
			return nil, err
		}
		s.columns = append(s.columns, n)
	}
	return s, nil
}

// Leaves is the number of columns in a file.
func (s *Schema) Leaves() int { return len(s.leaves) }

func (s *Schema) add(f iceberg.NestedField, parent *node) (*node, error) {
	n := &node{
		NestedField: f, path: append(slices.Clone(parent.path), f.Name), firstLeaf: len(s.leaves),
		defined: parent.defined, repeated: parent.repeated, private: parent.private,
	}
	n.private = n.private || slices.Contains(s.private, strings.Join(n.path, "."))
	if !f.Required {
		n.defined++
	}
	if nested, ok := f.Type.(iceberg.NestedType); ok {
		holder := *n
		if group := n.repeatedGroup(); group != "" {
			holder.path, holder.defined, holder.repeated = append(slices.Clone(n.path), group), n.defined+1, n.repeated+1
		}
		for _, inner := range nested.Fields() {
			child, err := s.add(inner, &holder)
			if err != nil {
				return nil, err
			}
			n.children = append(n.children, child)
		}
	} else {
		if n.physical, n.width = physicalOf(f.Type); n.width < 0 {
			return nil, fmt.Errorf("cannot write the column %s, of the type %s", f.Name, f.Type)
		}
		_, isDecimal := f.Type.(iceberg.DecimalType)
		n.isBytes = n.physical == byteArray || n.physical == fixed && !isDecimal
		s.leaves = append(s.leaves, n)
	}
	n.endLeaf = len(s.leaves)
	return n, nil
}

// repeatedGroup names the group that holds a list's or map's items, and is empty for other types.
func (n *node) repeatedGroup() string {
	switch n.Type.(type) {
	case *iceberg.ListType:
		return "list"
	case *iceberg.MapType:
		return "key_value"
	}
	return ""
}

// physicalOf also returns a value's width in bytes: 0 if it varies, -1 for a type that is not written.
func physicalOf(t iceberg.Type) (physical, int) {
	switch t := t.(type) {
	case iceberg.BooleanType:
		return boolean, 1
	case iceberg.Int32Type, iceberg.DateType:
		return int32Type, 4
	case iceberg.Int64Type, iceberg.TimeType, iceberg.TimestampType, iceberg.TimestampTzType:
		return int64Type, 8
	case iceberg.Float32Type:
		return float, 4
	case iceberg.Float64Type:
		return double, 8
	case iceberg.UUIDType:
		return fixed, 16
	case iceberg.FixedType:
		return fixed, t.Len()
	case iceberg.StringType, iceberg.BinaryType:
		return byteArray, 0
	case iceberg.DecimalType:
		if t.Precision() <= 9 {
			return int32Type, 4
		} else if t.Precision() <= column.MaxIntDigits {
			return int64Type, 8
		}
		return fixed, decimal128.GetMaxValue(int32(t.Precision())).BigInt().BitLen()/8 + 1
	}
	return 0, -1
}

// The values of Parquet's FieldRepetitionType.
const (
	required = iota
	optional
	repeated
)

// writeTo writes the footer's list of schema elements.
func (s *Schema) writeTo(t *thrift) {
	elements := []func(){func() {
		t.binary(4, "table")
		t.int32(5, len(s.columns))
	}}
	var visit func(n *node)
	visit = func(n *node) {
		elements = append(elements, func() { n.writeTo(t) })
		if group := n.repeatedGroup(); group != "" {
			elements = append(elements, func() {
				t.int32(3, repeated)
				t.binary(4, group)
				t.int32(5, len(n.children))
			})
		}
		for _, child := range n.children {
			visit(child)
		}
	}
	for _, n := range s.columns {
		visit(n)
	}
	t.list(2, thriftStruct, len(elements), func(i int) { t.structure(elements[i]) })
}

func (n *node) writeTo(t *thrift) {
	if n.children == nil {
		t.int32(1, int(n.physical))
	}
	if n.physical == fixed {
		t.int32(2, n.width)
	}
	if n.Required {
		t.int32(3, required)
	} else {
		t.int32(3, optional)
	}
	t.binary(4, n.Name)
	if n.repeatedGroup() != "" {
		t.int32(5, 1)
	} else if n.children != nil {
		t.int32(5, len(n.children))
	}
	converted, logical, details := annotation(t, n.Type)
	if converted >= 0 {
		t.int32(6, converted)
	}
	if decimal, ok := n.Type.(iceberg.DecimalType); ok {
		t.int32(7, decimal.Scale())
		t.int32(8, decimal.Precision())
	}
	t.int32(9, n.ID)
	if logical > 0 {
		t.structField(10, func() { t.structField(logical, details) })
	}
}

// annotation returns a type's ConvertedType (or -1), and its member of the
// LogicalType union (or 0) with what writes that member's fields.
func annotation(t *thrift, of iceberg.Type) (converted, logical int, details func()) {
	micros := func(adjustedToUTC bool) func() {
		return func() {
			t.bool(1, adjustedToUTC)
			t.structField(2, func() { t.structField(2, nil) })
		}
	}
	switch of := of.(type) {
	case iceberg.StringType:
		return 0, 1, nil
	case *iceberg.MapType:
		return 1, 2, nil
	case *iceberg.ListType:
		return 3, 3, nil
	case iceberg.DecimalType:
		return 5, 5, func() {
			t.int32(1, of.Scale())
			t.int32(2, of.Precision())
		}
	case iceberg.DateType:
		return 6, 6, nil
	case iceberg.TimeType:
		return 8, 7, micros(false)
	case iceberg.UUIDType:
		return -1, 14, nil
	case iceberg.TimestampTzType:
		return 10, 8, micros(true)
	case iceberg.TimestampType:
		return 10, 8, micros(false)
	}
	return -1, 0, nil
}
