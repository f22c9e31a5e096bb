package current

import (
	"bytes"
	"encoding/binary"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
)

// version is what decides between two facts of one key. Both parts compare as bytes.
type version struct {
	// Order has the values of the order's columns. In a mirror it has the change's time, and then its position in the database's log.
	Order []byte `json:"order"`
	// Place has the source, and the offset and index in it. It is empty for a fact that has no lineage.
	Place []byte `json:"place"`
}

const (
	timeBytes = 8
	// offsetBytes end a Place.
	offsetBytes = 12
)

func (a version) clone() version { return version{bytes.Clone(a.Order), bytes.Clone(a.Place)} }

func (a version) source() []byte { return a.Place[:max(0, len(a.Place)-offsetBytes)] }

// isAfter reports whether a wins over b, or is b. Of two that cannot be told apart, the one that is read later wins.
func (v *view) isAfter(a, b version) bool {
	byPlace := bytes.Compare(a.Place, b.Place)
	if !v.isMirror || !bytes.Equal(a.source(), b.source()) {
		byOrder := bytes.Compare(a.Order, b.Order)
		return byOrder > 0 || byOrder == 0 && byPlace >= 0
	}
	// A partition has a key's changes in order, also where positions do not: in snapshots, and across a failover.
	if byPlace >= 0 {
		return !a.repeats(b)
	}
	return b.repeats(a)
}

// repeats reports whether a change that came after another is one that Debezium has sent again, from before that.
func (a version) repeats(earlier version) bool {
	return len(a.Order) > timeBytes && len(earlier.Order) > timeBytes &&
		bytes.Compare(a.Order[timeBytes:], earlier.Order[timeBytes:]) < 0 &&
		bytes.Compare(a.Order[:timeBytes], earlier.Order[:timeBytes]) <= 0
}

func appendSigned(out []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(out, uint64(n)^1<<63)
}

// appendOrder appends bytes that sort as a column's values do, with null first. They stay the same when the column is widened.
func appendOrder(out []byte, t iceberg.Type, v *column.Vector, row int) []byte {
	if v.IsNull(row) {
		return append(out, 0)
	}
	out = append(out, 1)
	switch t.(type) {
	case iceberg.DecimalType:
		high, low := v.Unscaled(row)
		return binary.BigEndian.AppendUint64(appendSigned(out, high), low)
	case iceberg.Float32Type, iceberg.Float64Type:
		if v.Double(row) == 0 { // of either sign
			return appendSigned(out, 0)
		}
		bits := v.Ints[row]
		return appendSigned(out, bits^int64(uint64(bits>>63)>>1))
	}
	if v.Kind == column.Int {
		return appendSigned(out, v.Ints[row])
	}
	for _, c := range v.Bytes(row) {
		if out = append(out, c); c == 0 {
			out = append(out, 0xff)
		}
	}
	return append(out, 0, 0)
}
