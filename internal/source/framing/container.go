package framing

import (
	"bytes"
	"cmp"
	"errors"
	"io"

	"github.com/sluice/sluice/internal/avro"
	"github.com/sluice/sluice/internal/batch"
)

// Container is the framing of an Avro container file. A contract's format chooses it, not a flag.
const Container Framing = "avro"

// ReadHeader reads an Avro container's header from the start of a decoded
// input. It also returns what it has read, which may be more.
func ReadHeader(input io.Reader) (header *avro.Container, read []byte, err error) {
	for size := int64(16 << 10); ; size *= 4 {
		more, err := io.ReadAll(io.LimitReader(input, size))
		if err != nil {
			return nil, nil, err
		}
		read = append(read, more...)
		if header, err = avro.ParseHeader(read); err == nil {
			return header, read, nil
		}
		if !errors.Is(err, avro.ErrHeaderCutOff) || int64(len(more)) < size || size > longSampleBytes {
			return nil, nil, &Unreadable{err.Error()}
		}
	}
}

// blockCutter cuts a container at its sync markers, which finds the next block however damaged one is.
type blockCutter struct {
	sync []byte
	// headerLeft is how much of the header is still to come. It is cut by its size, since its metadata may hold the marker.
	headerLeft int
	// behind is the end of the last piece, in which a marker may have begun.
	behind []byte
}

func (*blockCutter) begin(data []byte) (int, bool) { return 0, len(data) > 0 }
func (*blockCutter) trim(record []byte) []byte     { return record }

func (c *blockCutter) end(data []byte) (int, bool) {
	if c.headerLeft > 0 {
		n := min(len(data), c.headerLeft)
		c.headerLeft -= n
		return n, c.headerLeft == 0
	}
	carried := len(c.behind)
	c.behind = append(c.behind, data[:min(len(data), len(c.sync))]...)
	end := bytes.Index(c.behind, c.sync) - carried
	if end < -carried {
		if end = bytes.Index(data, c.sync); end < 0 {
			if len(data) > len(c.sync) {
				c.behind = append(c.behind[:0], data[len(data)-len(c.sync):]...)
			}
			c.behind = append(c.behind[:0], c.behind[max(0, len(c.behind)-len(c.sync)+1):]...)
			return len(data), false
		}
	}
	c.behind = c.behind[:0]
	return end + len(c.sync), true
}

// datums turns the blocks that a Reader cuts into records.
type datums struct {
	header *avro.Container
	limit  int
	blocks batch.Records
	// queue is the blocks that are still to be read, and isLast is set if no more will come.
	queue  []batch.Record
	isLast bool

	block  avro.Block
	offset int64 // of block.Data
	next   int   // indexes block.Ends
	// plainDetail is the Record.Detail of sound datums in the batch in hand, once there is one.
	plainDetail int32
}

const damagedBlock = "a block of the Avro container is damaged or cut short"

// AtRest reports whether all records up to End have been handed out.
func (r *Reader) AtRest() bool {
	return r.datums == nil || len(r.datums.queue) == 0 && r.datums.next == len(r.datums.block.Ends)
}

func (r *Reader) fillDatums(b *batch.Records) (done bool, err error) {
	d, records := r.datums, len(b.Items)
	d.plainDetail = 0
	for err == nil && !b.IsFull() {
		switch {
		case d.next < len(d.block.Ends):
			err = r.addDatum(b)
		case len(d.queue) > 0:
			r.openBlock(b)
			err = r.allowInflated()
		case d.isLast || r.options.Live && len(b.Items) > records:
			return d.isLast, nil
		default:
			d.blocks.Next()
			d.isLast, err = r.fillRecords(&d.blocks)
			d.queue = d.blocks.Items
		}
	}
	return d.isLast && r.AtRest(), err
}

// add appends a record. The sound datums of a batch share one detail.
func (d *datums) add(b *batch.Records, payload []byte, offset int64, special *batch.Detail) {
	index := d.plainDetail
	if special != nil || index == 0 {
		detail := *cmp.Or(special, &batch.Detail{})
		detail.WriterSchema = d.header.SchemaText
		b.Details = append(b.Details, detail)
		index = int32(len(b.Details))
		if special == nil {
			d.plainDetail = index
		}
	}
	start := int32(len(b.Data))
	b.Data = append(b.Data, payload...)
	b.Items = append(b.Items,
		batch.Record{Start: start, End: int32(len(b.Data)), Origin: int32(len(b.Origins) - 1), Detail: index, Offset: offset})
}

func (r *Reader) addDatum(b *batch.Records) error {
	d, start := r.datums, int32(0)
	if d.next > 0 {
		start = d.block.Ends[d.next-1]
	}
	// Datums of no bytes still need places of their own.
	payload, offset := d.block.Data[start:d.block.Ends[d.next]], d.offset+max(int64(start), int64(d.next))
	d.next++
	if len(payload) <= d.limit {
		d.add(b, payload, offset, nil)
		return nil
	}
	if err := r.allowOversize(len(payload)); err != nil {
		return err
	}
	oversize, err := r.options.Spill.Record(payload, d.limit)
	d.add(b, nil, offset, &batch.Detail{Oversize: oversize})
	return err
}

// openBlock takes the next block of the queue. One that is damaged becomes one record.
func (r *Reader) openBlock(b *batch.Records) {
	d := r.datums
	item := &d.queue[0]
	raw, size := d.blocks.Payload(*item), int(item.End-item.Start)
	switch {
	case item.Detail != 0:
		d.add(b, nil, item.Offset, &d.blocks.Details[item.Detail-1])
	case item.Offset < int64(d.header.Size):
	case !bytes.HasSuffix(raw, d.header.Sync):
		d.add(b, raw, item.Offset, &batch.Detail{Damage: damagedBlock})
	default:
		block, ok := d.header.ReadBlock(raw)
		size = block.Size
		if !ok {
			d.add(b, raw[:size], item.Offset, &batch.Detail{Damage: damagedBlock})
			break
		}
		d.block, d.next, d.offset = block, 0, item.Offset+int64(block.DataStart)+r.Inflated
		r.Inflated += int64(max(0, len(block.Data)-size+block.DataStart+len(d.header.Sync), len(block.Ends)-size))
	}
	item.Start, item.Offset = item.Start+int32(size), item.Offset+int64(size)
	if item.Start == item.End {
		d.queue = d.queue[1:]
	}
}
