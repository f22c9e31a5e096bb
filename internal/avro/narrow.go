package avro

import (
	"slices"
	"unicode/utf8"

	hamba "github.com/hamba/avro/v2"

	"github.com/sluice/sluice/internal/base/jsonscan"
)

// Narrowed returns a schema whose JSON has only some keys of the outermost record.
// It refuses all that the whole schema does, and may refuse more.
func (s *Schema) Narrowed(keys []string) *Schema {
	if s.root.kind != hamba.Record {
		return s
	}
	narrowed, root := *s, *s.root
	for _, name := range root.names {
		key := jsonscan.ValueAt(name, 0).Content(name)
		root.isLeftOut = append(root.isLeftOut, !slices.Contains(keys, key))
	}
	narrowed.root = &root
	return &narrowed
}

// mostPerByte is the most JSON that a byte of a datum stands for, as in an escaped text.
const mostPerByte = 6

// check passes over a value. It fails where value would, and counts at least its JSON against the limit.
func (d *decoder) check(n *node, depth int) {
	if d.limit -= len("null,"); depth > jsonscan.MaxDepth || d.limit < len(d.out) {
		d.invalid("value")
		return
	}
	switch n.kind {
	case hamba.Record:
		d.limit -= len(n.unwritten)
		for i := 0; i < len(n.parts) && d.fault == nil; i++ {
			d.limit -= len(n.names[i]) + 1
			d.check(n.parts[i], depth+1)
		}
	case hamba.Array, hamba.Map:
		d.items(func() {
			if n.kind == hamba.Map {
				d.checkText()
			}
			d.check(n.parts[0], depth+1)
		})
	case hamba.Union:
		if i, ok := d.index(len(n.parts), "union branch"); ok {
			d.check(n.parts[i], depth)
		}
	case hamba.String:
		d.checkText()
	case hamba.Int, hamba.Long:
		const longestTime = 48
		if number := d.long(); n.kind == hamba.Int && number != int64(int32(number)) {
			d.invalid("int")
		}
		d.limit -= longestTime
	default:
		end := len(d.out)
		d.scalar(n)
		d.out, d.limit = d.out[:end], d.limit-(len(d.out)-end)
	}
}

func (d *decoder) checkText() {
	text := d.bytes()
	if d.limit -= mostPerByte*len(text) + len(`"":`); !utf8.Valid(text) {
		d.invalid("string")
	}
}
