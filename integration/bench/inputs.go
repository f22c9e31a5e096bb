package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
)

const ordersContract = `name: orders
tables: {facts: shop.facts, dead_letters: shop.dlq}
fields:
  order_id: string
  user_id: string
  total_value: decimal(18,2)
  event_time: {type: timestamp, from: event_ts, unit: ms}
partition: [days(event_time)]
`

// orderMaker makes the same orders on every run, with times unsorted over some
// days. One in 200 is cut short, and one in 200 has no order_id.
type orderMaker struct {
	random *rand.Rand
	days   int64
	made   int
}

func newOrderMaker(days int64) *orderMaker {
	return &orderMaker{random: rand.New(rand.NewPCG(1, 1)), days: days}
}

func (m *orderMaker) append(out []byte) []byte {
	r, start := m.random, len(out)
	flaw := r.IntN(200)
	if out = append(out, '{'); flaw != 0 {
		out = fmt.Appendf(out, `"order_id":"o-%09d",`, m.made)
	}
	m.made++
	out = fmt.Appendf(out, `"user_id":"u-%05d","total_value":%d.%02d,"event_ts":%d,"currency":"USD","channel":"web",`,
		r.IntN(100_000), r.IntN(500), r.IntN(100), 1_699_920_000_000+r.Int64N(m.days*86_400_000))
	out = fmt.Appendf(out, `"items":[{"sku":"s-%04d","qty":%d},{"sku":"s-%04d","qty":%d}]}`, r.IntN(10_000), 1+r.IntN(5), r.IntN(10_000), 1+r.IntN(5))
	if flaw == 1 {
		out = out[:start+20+r.IntN(len(out)-start-20)]
	}
	return out
}

func writeOrders(out io.Writer, events int, days int64) error {
	maker, buffered := newOrderMaker(days), bufio.NewWriterSize(out, 1<<20)
	for range events {
		if _, err := buffered.Write(append(maker.append(buffered.AvailableBuffer()), '\n')); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

func (b *bench) create(name string, fill func(io.Writer) error) error {
	file, err := os.Create(b.path(name))
	if err != nil {
		return err
	}
	return errors.Join(fill(file), file.Sync(), file.Close())
}

// writeWorkload writes orders.yaml and orders.jsonl.
func (b *bench) writeWorkload(events int, days int64) error {
	return errors.Join(os.WriteFile(b.path("orders.yaml"), []byte(ordersContract), 0o666),
		b.create("orders.jsonl", func(out io.Writer) error { return writeOrders(out, events, days) }))
}
