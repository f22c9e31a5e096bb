package current

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
)

// ref is a row of one of some files.
type ref struct{ file, row uint32 }

// The operations that matter here, as Debezium spells them, and one for a tombstone.
const (
	opCreate, opDelete, opTruncate, opSnapshot = 'c', 'd', 't', 'r'
	opTombstone                                = '0'
)

// change is a fact without its row.
type change struct {
	key key
	version
	ref
	op     byte
	source []byte
	offset int64
	// unavailable, which is nil but in a mirror, lists at row the keys whose values the change lacks.
	unavailable *column.Vector
	batchRow    int
}

// lacks reports whether a change lacks the value of a key of the database's or, for "", of any.
func lacks(unavailable *column.Vector, row int, sourceKey string) bool {
	for item, end := unavailable.Items(row); item < end; item++ {
		if sourceKey == "" || string(unavailable.Children[0].Bytes(item)) == sourceKey {
			return true
		}
	}
	return false
}

// changeReader makes changes of facts.
type changeReader struct {
	*view
	selection
	keyAt, orderAt                           []int
	source, offset, index, landed, tombstone int
	op, time, position, unavailable          int
	scratch                                  []byte
}

var types = iceberg.PrimitiveTypes

func (v *view) newChangeReader() *changeReader {
	r := &changeReader{view: v, selection: selection{table: v.facts}, tombstone: -1}
	r.keyAt, r.orderAt = r.addAll(v.Key), r.addAll(v.Order)
	r.source, r.offset = r.add("_source", types.String), r.add("_source_offset", types.Int64)
	r.index, r.landed = r.add("_event_index", types.Int32), r.add("_ingest_time", types.TimestampTz)
	if v.Contract.TakesTombstones() {
		r.tombstone = r.add(contract.TombstoneColumn, types.Bool)
	}
	if v.isMirror {
		r.op, r.time = r.add(contract.OpColumn, types.String), r.add(contract.TimeColumn, types.TimestampTz)
		r.position, r.unavailable = r.add(contract.PositionColumn, types.String), r.add(contract.UnavailableColumn, unavailableType)
	}
	return r
}

var unavailableType = &iceberg.ListType{Element: types.String, ElementRequired: true}

// eachChange visits the facts of some files. A change is good until visit returns.
func (v *view) eachChange(ctx context.Context, tasks []lake.Task, visit func(*change) error) error {
	r, c := v.newChangeReader(), &change{}
	for i, task := range tasks {
		err := v.facts.Read(ctx, task, lake.Query{Fields: r.fields}, func(b *lake.Batch) error {
			err := b.Load()
			for row := 0; row < b.Len && err == nil; row++ {
				c.ref = ref{uint32(i), uint32(b.First) + uint32(row)}
				if err = r.fill(c, b.Vectors, row); err == nil {
					err = visit(c)
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *changeReader) fill(c *change, vectors []*column.Vector, row int) error {
	c.key, c.op, c.Order, c.Place = keyOf(vectors, r.keyAt, row, &r.scratch), 0, c.Order[:0], c.Place[:0]
	for _, at := range r.orderAt {
		c.Order = appendOrder(c.Order, r.fields[at].Type, vectors[at], row)
	}
	if r.isMirror {
		if op := vectors[r.op].Bytes(row); len(op) > 0 {
			c.op = op[0]
		}
		c.Order, c.unavailable, c.batchRow = appendSigned(c.Order, vectors[r.time].Ints[row]), vectors[r.unavailable], row
		if c.op != opSnapshot { // a transaction that commits after a snapshot may have begun before its position
			c.Order = append(c.Order, vectors[r.position].Bytes(row)...)
		}
	}
	if r.tombstone >= 0 && vectors[r.tombstone].Ints[row] != 0 {
		c.op = opTombstone
	} else if r.tombstone >= 0 && vectors[r.tombstone].IsNull(row) && r.HasSkips {
		return r.needsRebuild("whose tombstones were skipped")
	}
	c.source, c.offset = vectors[r.source].Bytes(row), vectors[r.offset].Ints[row]
	isReceived := !bytes.Contains(c.source, []byte("://")) || bytes.HasPrefix(c.source, []byte("pubsub:"))
	switch needsPlace := r.orderAt == nil && !r.isMirror; {
	case len(c.source) == 0 && needsPlace:
		return r.needsRebuild("without their offsets")
	case len(c.source) == 0:
		return nil
	case isReceived && needsPlace:
		return r.Contract.Errorf(r.Line, "%s gives events in no order; add one to `current`, as in `order: updated_at`", c.source)
	}
	if c.Place = append(append(c.Place, c.source...), 0); isReceived { // each receiver counts its offsets from 0
		c.Place = appendSigned(c.Place, vectors[r.landed].Ints[row])
	}
	c.Place = binary.BigEndian.AppendUint32(appendSigned(c.Place, c.offset), uint32(vectors[r.index].Ints[row]))
	return nil
}

func (v *view) needsRebuild(why string) error {
	return fault.Permanentf("%s has facts from before `current`, %s, so %s cannot be made of them; run sluice rebuild",
		v.facts.Name, why, v.Table.Table)
}
