package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/linkedin/goavro/v2"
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

// orderMaker makes the same orders on every run, with times unsorted over some days.
type orderMaker struct {
	random *rand.Rand
	days   int64
	made   int
	// flawsPer200 orders are cut short, and as many have no order_id.
	flawsPer200 int
	// style writes the members of an order, each of which is a key, a colon and a value.
	style func(m *orderMaker, out []byte, members []string) []byte
	// mayCut is false if the orders are to be recovered.
	mayCut bool
	// inOrderOver, if set, is the number of orders over which the times rise.
	inOrderOver int
}

func newOrderMaker(days int64) *orderMaker {
	return &orderMaker{random: rand.New(rand.NewPCG(1, 1)), days: days, flawsPer200: 1, style: plain, mayCut: true}
}

func (m *orderMaker) values() (id, user string, cents int, millis int64) {
	m.made++
	user, cents, millis = "u-"+strconv.Itoa(m.random.IntN(100_000)), m.random.IntN(50_000), m.random.Int64N(m.days*86_400_000)
	if m.inOrderOver > 0 {
		millis = m.days * 86_400_000 / int64(m.inOrderOver) * int64(m.made)
	}
	return fmt.Sprintf("o-%09d", m.made), user, cents, 1_699_920_000_000 + millis
}

func (m *orderMaker) append(out []byte) []byte {
	r, start := m.random, len(out)
	id, user, cents, millis := m.values()
	members := []string{
		`"order_id":"` + id + `"`, `"user_id":"` + user + `"`,
		fmt.Sprintf(`"total_value":%d.%02d`, cents/100, cents%100), `"event_ts":` + strconv.FormatInt(millis, 10),
		`"currency":"USD"`, `"channel":"web"`,
		fmt.Sprintf(`"items":[{"sku":"s-%04d","qty":%d},{"sku":"s-%04d","qty":%d}]`,
			r.IntN(10_000), 1+r.IntN(5), r.IntN(10_000), 1+r.IntN(5)),
	}
	flaw := r.IntN(200)
	isCut := flaw < m.flawsPer200 && m.mayCut
	if !isCut && flaw < 2*m.flawsPer200 {
		members = members[1:]
	}
	out = m.style(m, out, members)
	if isCut {
		end := start + 20 + r.IntN(len(out)-start-20)
		for out[end]&0xC0 == 0x80 { // DuckDB refuses a file that is not UTF-8
			end--
		}
		out = out[:end]
	}
	return out
}

func plain(_ *orderMaker, out []byte, members []string) []byte {
	return append(append(append(out, '{'), strings.Join(members, ",")...), '}')
}

var notes = []string{`"note":"Zoë \"VIP\", 東京"`, `"note":"line 1\nline 2 \u00e9\u20ac"`, `"note":"C:\\orders\/new 😀"`, `"note":null`}

// shuffled gives each order its own order of keys, white space, escapes and text beyond ASCII.
func shuffled(m *orderMaker, out []byte, members []string) []byte {
	members = append(members, notes[m.random.IntN(len(notes))])
	m.random.Shuffle(len(members), func(i, k int) { members[i], members[k] = members[k], members[i] })
	for i, member := range members {
		key, value, _ := strings.Cut(member, ":")
		members[i] = "  "[:m.random.IntN(3)] + key + []string{":", ": ", " : "}[m.random.IntN(3)] + value
	}
	return plain(m, out, members)
}

// wide puts an order among 10 KB of nested members that no field reads.
func wide(m *orderMaker, out []byte, members []string) []byte {
	var contexts []string
	for i := range 31 {
		contexts = append(contexts, fmt.Sprintf(`"context_%d":{"id":%d,"url":"https://shop.example.com/catalog/%x/items?page=%d","active":%t,"score":%.4f,`+
			`"tags":["new","sale","t%d"],"geo":{"lat":%.5f,"lon":%.5f,"city":null},"text":"%s"}`,
			i, m.random.Int64(), m.random.Uint64(), m.random.IntN(99), m.random.IntN(2) == 0, m.random.Float64(), m.random.IntN(999),
			m.random.Float64()*90, m.random.Float64()*180, strings.Repeat("some words ", 5+m.random.IntN(8))))
	}
	return plain(m, out, append(append(contexts[:15:15], members...), contexts[15:]...))
}

// wrapped is the usual Kafka record, whose event is a string.
func wrapped(m *orderMaker, out []byte, members []string) []byte {
	return fmt.Appendf(out, `{"payload":%q,"ingest_time":%d}`, plain(m, nil, members), 1_700_000_000_000+m.made)
}

func (m *orderMaker) write(out io.Writer, events int) error {
	buffered := bufio.NewWriterSize(out, 1<<20)
	for range events {
		if _, err := buffered.Write(append(m.append(buffered.AvailableBuffer()), '\n')); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

func asZstd(out io.Writer, fill func(io.Writer) error) error {
	encoder, err := zstd.NewWriter(out, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return err
	}
	return errors.Join(fill(encoder), encoder.Close())
}

func asGzip(out io.Writer, fill func(io.Writer) error) error {
	encoder := gzip.NewWriter(out)
	return errors.Join(fill(encoder), encoder.Close())
}

const orderSchema = `{"type":"record","name":"Order","fields":[{"name":"order_id","type":["null","string"]},{"name":"user_id","type":"string"},
{"name":"total_value","type":"string"},{"name":"event_ts","type":"long"},{"name":"currency","type":"string"},{"name":"channel","type":"string"},
{"name":"items","type":{"type":"array","items":{"type":"record","name":"Item","fields":[{"name":"sku","type":"string"},{"name":"qty","type":"int"}]}}}]}`

// writeAvro writes a container of the orders, of which one in 100 has no order_id.
func (m *orderMaker) writeAvro(out io.Writer, events int) error {
	container, err := goavro.NewOCFWriter(goavro.OCFConfig{W: struct{ io.Writer }{out}, Schema: orderSchema, CompressionName: "snappy"})
	item := func() any {
		return map[string]any{"sku": fmt.Sprintf("s-%04d", m.random.IntN(10_000)), "qty": 1 + m.random.IntN(5)}
	}
	for err == nil && m.made < events {
		var block []any
		for len(block) < 1000 && m.made < events {
			id, user, cents, millis := m.values()
			order := map[string]any{
				"order_id": goavro.Union("string", id), "user_id": user,
				"total_value": fmt.Sprintf("%d.%02d", cents/100, cents%100), "event_ts": millis,
				"currency": "USD", "channel": "web", "items": []any{item(), item()},
			}
			block = append(block, order)
			if m.made%100 == 0 {
				order["order_id"] = nil
			}
		}
		err = container.Append(block)
	}
	return err
}

func (b *bench) create(name string, fill func(io.Writer) error) error {
	file, err := os.Create(b.path(name))
	if err != nil {
		return err
	}
	return errors.Join(fill(file), file.Sync(), file.Close())
}

func (b *bench) writeContract(more string) error {
	return os.WriteFile(b.path("orders.yaml"), []byte(ordersContract+more), 0o666)
}

// writeWorkload writes orders.yaml and orders.jsonl.
func (b *bench) writeWorkload(events int, days int64) error {
	return errors.Join(b.writeContract(""),
		b.create("orders.jsonl", func(out io.Writer) error { return newOrderMaker(days).write(out, events) }))
}
