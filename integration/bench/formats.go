package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"

	"google.golang.org/protobuf/encoding/protowire"
)

// This file writes the orders in other formats, with all their keys. One in 100 has no order_id.

const orderProto = `syntax = "proto3";
message Order {
  message Item { string sku = 1; int32 qty = 2; }
  optional string order_id = 1; string user_id = 2; string total_value = 3; int64 event_ts = 4;
  string currency = 5; string channel = 6; repeated Item items = 7;
}`

func writeEach(b *bench, name, head string, events int, appendOrder func(m *orderMaker, out []byte) []byte) error {
	return b.create(name, func(out io.Writer) error {
		buffered, m := bufio.NewWriterSize(out, 1<<20), newOrderMaker(30)
		_, _ = buffered.WriteString(head) // Flush reports it
		for range events {
			_, _ = buffered.Write(appendOrder(m, buffered.AvailableBuffer())) // the same
		}
		return buffered.Flush()
	})
}

func writeProtobuf(b *bench, events int) error {
	text := func(out []byte, field protowire.Number, value string) []byte {
		return protowire.AppendString(protowire.AppendTag(out, field, protowire.BytesType), value)
	}
	number := func(out []byte, field protowire.Number, value uint64) []byte {
		return protowire.AppendVarint(protowire.AppendTag(out, field, protowire.VarintType), value)
	}
	var order []byte
	err := writeEach(b, "input.bin", "", events, func(m *orderMaker, out []byte) []byte {
		id, user, cents, millis := m.values()
		if order = order[:0]; m.made%100 != 0 {
			order = text(order, 1, id)
		}
		order = number(text(text(order, 2, user), 3, fmt.Sprintf("%d.%02d", cents/100, cents%100)), 4, uint64(millis))
		order = text(text(order, 5, "USD"), 6, "web")
		for range 2 {
			order = text(order, 7, string(number(text(nil, 1, fmt.Sprintf("s-%04d", m.random.IntN(10_000))), 2, 1+m.random.Uint64N(5))))
		}
		return protowire.AppendBytes(out, order)
	})
	return errors.Join(err, os.WriteFile(b.path("order.proto"), []byte(orderProto), 0o666))
}

func writeCSV(b *bench, events int) error {
	const header = "order_id,user_id,total_value,event_ts,currency,channel,sku_1,qty_1,sku_2,qty_2\n"
	return writeEach(b, "input.csv", header, events, func(m *orderMaker, out []byte) []byte {
		id, user, cents, millis := m.values()
		if m.made%100 == 0 {
			id = ""
		}
		r := m.random
		return fmt.Appendf(out, "%s,%s,%d.%02d,%d,USD,web,s-%04d,%d,s-%04d,%d\n",
			id, user, cents/100, cents%100, millis, r.IntN(10_000), 1+r.IntN(5), r.IntN(10_000), 1+r.IntN(5))
	})
}
