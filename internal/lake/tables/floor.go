package tables

import (
	"math"
	"math/big"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
)

// Floor is the least number that the transform truncate can take. It rounds down, so a smaller one's partition would not fit its type.
type Floor struct {
	least decimal128.Num
	scale int
}

// FloorOf returns nil if the transform takes every value of the type.
func FloorOf(transform iceberg.Transform, t iceberg.Type) *Floor {
	truncate, isTruncate := transform.(iceberg.TruncateTransform)
	if !isTruncate || truncate.Width <= 0 {
		return nil
	}
	f := &Floor{}
	switch t := t.(type) {
	case iceberg.Int32Type:
		f.least = decimal128.FromI64(math.MinInt32)
	case iceberg.Int64Type:
		f.least = decimal128.FromI64(math.MinInt64)
	case iceberg.DecimalType:
		f.least, f.scale = decimal128.GetMaxValue(int32(t.Precision())).Negate(), t.Scale()
	default:
		return nil
	}
	remainder := new(big.Int).Rem(f.least.BigInt(), big.NewInt(int64(truncate.Width)))
	f.least = f.least.Sub(decimal128.FromBigInt(remainder))
	return f
}

// IsAbove reports whether a row's value is too small. A nil vector stands for nulls.
func (f *Floor) IsAbove(v *column.Vector, row int) bool {
	return v != nil && !v.IsNull(row) && decimal128.New(v.Unscaled(row)).Less(f.least)
}

func (f *Floor) String() string { return column.DecimalText(f.least, f.scale) }
