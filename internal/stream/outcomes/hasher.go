package outcomes

import (
	"encoding/binary"

	"github.com/apache/iceberg-go"
	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/batch/column"
)

// part says where a stored column, or a field within one, is among some vectors. An index of -1 stands for nulls.
type part struct {
	index    int
	children []part
}

// partOf returns the part of a vector that has all of a type.
func partOf(t iceberg.Type, index int) part {
	p := part{index: index}
	if nested, isNested := t.(iceberg.NestedType); isNested {
		for i, f := range nested.Fields() {
			p.children = append(p.children, partOf(f.Type, i))
		}
	}
	return p
}

// Hasher hashes rows of one layout. It is for one goroutine.
type Hasher struct {
	// seed tells tables apart.
	seed               uint64
	parts              []part
	takesHollowForNull bool
	key                []byte
}

// Of hashes a row.
func (h *Hasher) Of(vectors []*column.Vector, row int) uint64 {
	h.key = h.key[:0]
	h.add(h.parts, vectors, row)
	return xxh3.HashSeed(h.key, h.seed)
}

func (h *Hasher) add(parts []part, vectors []*column.Vector, row int) {
	const null, present = 0, 1
	for i := range parts {
		p := &parts[i]
		if p.index < 0 {
			h.key = append(h.key, null)
			continue
		}
		switch v := vectors[p.index]; {
		case p.children == nil:
			h.key = v.AppendKey(h.key, row)
		case v.IsNull(row) || h.takesHollowForNull && v.IsHollow(row):
			h.key = append(h.key, null)
		case v.Kind == column.Struct:
			h.key = append(h.key, present)
			h.add(p.children, v.Children, row)
		default:
			item, end := v.Items(row)
			for h.key = binary.AppendUvarint(append(h.key, present), uint64(end-item)); item < end; item++ {
				h.add(p.children, v.Children, item)
			}
		}
	}
}
