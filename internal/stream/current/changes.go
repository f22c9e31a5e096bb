package current

import (
	"bytes"
	"context"
	"encoding/binary"
	"strconv"
	"strings"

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
	sourceKey                                int
	// origin is the last fact's key of its source, and originPlace the start of its place.
	origin, originPlace []byte
	isReceived          bool
	scratch             []byte
}

var types = iceberg.PrimitiveTypes

func (v *view) newChangeReader() *changeReader {
	r := &changeReader{view: v, selection: selection{table: v.facts}, tombstone: -1}
	r.keyAt, r.orderAt = r.addAll(v.Key), r.addAll(v.Order)
	r.source, r.offset = r.add("_source", types.String), r.add("_source_offset", types.Int64)
	r.sourceKey = r.add(contract.SourceKeyColumn, types.String)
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
				if err = r.fill(ctx, c, b.Vectors, row); err == nil {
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

func (r *changeReader) fill(ctx context.Context, c *change, vectors []*column.Vector, row int) error {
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
	if c.source, c.offset = vectors[r.sourceKey].Bytes(row), vectors[r.offset].Ints[row]; len(c.source) == 0 {
		c.source = vectors[r.source].Bytes(row)
	}
	if len(c.source) == 0 && r.needsPlace() {
		return r.needsRebuild("without their offsets")
	} else if len(c.source) == 0 {
		return nil
	}
	if !bytes.Equal(c.source, r.origin) {
		if err := r.turnTo(ctx, string(c.source), string(vectors[r.source].Bytes(row))); err != nil {
			return err
		}
	}
	if c.Place = append(c.Place, r.originPlace...); r.isReceived { // each receiver counts its offsets from 0
		c.Place = appendSigned(c.Place, vectors[r.landed].Ints[row])
	}
	c.Place = binary.BigEndian.AppendUint32(appendSigned(c.Place, c.offset), uint32(vectors[r.index].Ints[row]))
	return nil
}

func (v *view) needsPlace() bool { return v.Order == nil && !v.isMirror }

// turnTo takes the source of the facts to come. Sources go by their names, and those of one name by their generations.
func (r *changeReader) turnTo(ctx context.Context, sourceKey, uri string) (err error) {
	name, generation := uri, 0
	r.isReceived = !strings.Contains(uri, "://") || strings.HasPrefix(uri, "pubsub:")
	switch _, isTopic := contract.TopicOf(uri); {
	case r.isReceived && r.needsPlace():
		return r.Contract.Errorf(r.Line, "%s gives events in no order; add one to `current`, as in `order: updated_at`", uri)
	case isTopic:
		generation, err = r.Generation(ctx, sourceKey)
	case !r.isReceived: // a file's key is the name that it was first met under, and then #2 for the second such file
		name = sourceKey
		if at := strings.LastIndexByte(sourceKey, '#'); at > 0 && sourceKey != uri {
			if n, notDigits := strconv.Atoi(sourceKey[at+1:]); notDigits == nil {
				name, generation = sourceKey[:at], n
			}
		}
	}
	r.origin, r.originPlace = []byte(sourceKey), binary.BigEndian.AppendUint32(append([]byte(name), 0), uint32(generation))
	return err
}

func (v *view) needsRebuild(why string) error {
	return fault.Permanentf("%s has facts from before `current`, %s, so %s cannot be made of them; run sluice rebuild",
		v.facts.Name, why, v.Table.Table)
}
