package parquet

import "encoding/binary"

// thrift writes Thrift's compact protocol, as far as Parquet's headers and footer use it.
type thrift struct {
	out []byte
	// lastField is the id of the latest field of the struct in hand.
	lastField int
}

const (
	thriftTrue   = 1
	thriftFalse  = 2
	thriftInt32  = 5
	thriftInt64  = 6
	thriftBinary = 8
	thriftList   = 9
	thriftStruct = 12
)

// field relies on ids that rise by less than 16, as all of Parquet's do.
func (t *thrift) field(id int, kind byte) {
	t.out = append(t.out, byte(id-t.lastField)<<4|kind)
	t.lastField = id
}

func (t *thrift) int32(id, n int) {
	t.field(id, thriftInt32)
	t.number(n)
}

func (t *thrift) int64(id int, n int64) {
	t.field(id, thriftInt64)
	t.out = binary.AppendVarint(t.out, n)
}

func (t *thrift) bool(id int, b bool) {
	if b {
		t.field(id, thriftTrue)
	} else {
		t.field(id, thriftFalse)
	}
}

func (t *thrift) binary(id int, b string) {
	t.field(id, thriftBinary)
	t.text(b)
}

func (t *thrift) number(n int) { t.out = binary.AppendVarint(t.out, int64(n)) }

func (t *thrift) text(b string) {
	t.out = append(binary.AppendUvarint(t.out, uint64(len(b))), b...)
}

// list writes a field of n items, each by calling item.
func (t *thrift) list(id int, kind byte, n int, item func(i int)) {
	t.field(id, thriftList)
	if n < 15 {
		t.out = append(t.out, byte(n)<<4|kind)
	} else {
		t.out = binary.AppendUvarint(append(t.out, 0xF0|kind), uint64(n))
	}
	for i := range n {
		item(i)
	}
}

// structField writes a field that is a struct. A nil body is an empty one.
func (t *thrift) structField(id int, body func()) {
	t.field(id, thriftStruct)
	t.structure(body)
}

func (t *thrift) structure(body func()) {
	outer := t.lastField
	t.lastField = 0
	if body != nil {
		body()
	}
	t.out, t.lastField = append(t.out, 0), outer
}
