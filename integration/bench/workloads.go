package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// workload is one input with its contract, and what sluice is compared with on it.
type workload struct {
	name string
	// input is the file or folder that write makes, of events/divisor events.
	input   string
	divisor int
	write   func(b *bench, events int) error
	// contract is added to that of the orders.
	contract string
	// replay, if not nil, has the flags of a replay that is timed in the place of the ingest.
	replay []string
	// With no peers, sluice on the plain orders takes their place.
	peers []program
	// isNew is set if the last release cannot run it.
	isNew bool
}

const dedupeByID = "dedupe: {key: [order_id], time: event_time, within: 7d}"

const fiveRules = `rules:
  total_not_negative: total_value >= 0
  total_plausible: total_value < 100000.00 && total_value != 999.99
  order_id_well_formed: order_id.matches('^o-[0-9]{9}$')
  user_known: user_id.startsWith('u-') && size(user_id) <= 12
  not_before_launch: event_time >= timestamp('2020-01-01T00:00:00Z')
`

func styled(change func(*orderMaker)) func(*bench, int) error {
	return func(b *bench, events int) error {
		maker := newOrderMaker(30)
		change(maker)
		return b.create("input.jsonl", func(out io.Writer) error { return maker.write(out, events) })
	}
}

func packed(name string, pack func(io.Writer, func(io.Writer) error) error) func(*bench, int) error {
	return func(b *bench, events int) error {
		return b.create(name, func(out io.Writer) error {
			return pack(out, func(out io.Writer) error { return newOrderMaker(30).write(out, events) })
		})
	}
}

func smallFiles(b *bench, events int) error {
	const files = 10_000
	maker, err := newOrderMaker(30), os.Mkdir(b.path("input"), 0o777)
	for i := 0; i < files && err == nil; i++ {
		var text []byte
		for maker.made < (i+1)*events/files {
			text = append(maker.append(text), '\n')
		}
		err = os.WriteFile(b.path(fmt.Sprintf("input/%05d.jsonl", i)), text, 0o666)
	}
	return errors.Join(err, b.command("sync").Run())
}

func workloads() []workload {
	duckdb := []program{duckdbSameJob}
	sameJobs := []program{duckdbSameJob, clickHouse, polars}
	all := slices.Concat(sameJobs, []program{duckdbLossy, flinkSQL})
	withoutIDs := styled(func(m *orderMaker) { m.flawsPer200, m.mayCut = 100, false })
	return []workload{
		{name: "orders", input: "orders.jsonl", peers: append([]program{sluiceOnOneCore}, all...)},
		{name: "shuffled", input: "input.jsonl", write: styled(func(m *orderMaker) { m.style = shuffled }), peers: all},
		{name: "wide", input: "input.jsonl", divisor: 50, write: styled(func(m *orderMaker) { m.style = wide }), peers: duckdb},
		{name: "gzip", input: "input.jsonl.gz", write: packed("input.jsonl.gz", asGzip), peers: sameJobs},
		{name: "zstd", input: "input.jsonl.zst", write: packed("input.jsonl.zst", asZstd), peers: sameJobs},
		{name: "small-files", input: "input", write: smallFiles, peers: duckdb},
		{name: "rules", input: "orders.jsonl", contract: fiveRules},
		{name: "dedupe", input: "orders.jsonl", contract: dedupeByID},
		{name: "envelopes", input: "input.jsonl", write: styled(func(m *orderMaker) {
			m.style = wrapped
		}), contract: "envelope: {payload: payload}"},
		{name: "avro", input: "input.avro", contract: "format: avro", write: func(b *bench, events int) error {
			return b.create("input.avro", func(out io.Writer) error { return newOrderMaker(30).writeAvro(out, events) })
		}},
		{name: "protobuf", input: "input.bin", contract: "format: protobuf\nschema: order.proto", write: writeProtobuf, isNew: true},
		{name: "csv", input: "input.csv", contract: "format: csv", write: writeCSV, peers: []program{duckdbOnCSV}, isNew: true},
		{name: "half-fail", input: "input.jsonl", write: styled(func(m *orderMaker) { m.flawsPer200 = 50 })},
		{name: "all-fail", input: "input.jsonl", write: styled(func(m *orderMaker) { m.flawsPer200 = 100 })},
		{name: "replay", input: "input.jsonl", write: withoutIDs, replay: []string{}},
		{name: "replay-moved", input: "input.jsonl", write: withoutIDs, replay: []string{"--jq", ".order_id //= .user_id"}},
		{name: "replay-unit", input: "input.jsonl",
			replay: []string{"--jq", ".event_ts |= if . >= 631152000000000 and . < 4102444800000000 then . / 1000 end"},
			write:  styled(func(m *orderMaker) { m.flawsPer200, m.style = 0, brokenBy(inMicroseconds) })},
		{name: "replay-any-jq", input: "input.jsonl", write: withoutIDs, replay: []string{"--jq", ". + {order_id: .items[0].sku}"}},
	}
}
