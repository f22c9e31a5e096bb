package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
)

// answers measures find and backfill, each beside the ingest of what it works on.
func (b *bench) answers() error {
	printHeader("workload", "wall s", "CPU s", "peak MiB", "output MiB", "files", "time, as a multiple of the ingest's")
	return cmp.Or(b.derivedColumns(), b.backfills(), b.finds())
}

func (b *bench) ingestOrders() (cost, error) {
	return b.ingest(b.events, "orders.yaml", "orders.jsonl")
}

func (b *bench) derivedColumns() error {
	derived := strings.Replace(ordersContract, "  user_id: string\n", `  user_id: {type: string, hash: {secret_env: BENCH_SECRET}}
  is_web: {type: boolean, compute: "event.channel == 'web'"}
`, 1)
	err := cmp.Or(b.writeWorkload(b.events, 30), os.Setenv("BENCH_SECRET", "a-secret-of-some-length"),
		os.WriteFile(b.path("derived.yaml"), []byte(derived), 0o666))
	if err != nil {
		return err
	}
	return b.inTurn("hash-and-compute", b.runs, b.ingestOrders, func() (cost, error) {
		return b.ingest(b.events, "derived.yaml", "orders.jsonl")
	})
}

// timed runs a command on the warehouse, and checks that it has not printed a sign of doing nothing.
func (b *bench) timed(nothing string, args ...string) (cost, error) {
	c, err := measure(b.command(b.sluice, append(args, "--json", "--warehouse", "out")...))
	if err == nil && bytes.Contains(c.stdout, []byte(nothing)) {
		err = fmt.Errorf("sluice said %s", c.stdout)
	}
	return c, err
}

// backfills takes one day of 30, from a source whose times are at random, and from one in the order of time.
func (b *bench) backfills() error {
	oneDay := func() (cost, error) {
		return b.timed(`"replaced":0`, "backfill", "orders.yaml", "--since", "2023-11-20", "--until", "2023-11-21")
	}
	if err := b.inTurn("backfill-unsorted", b.runs, b.ingestOrders, oneDay); err != nil {
		return err
	}
	maker := newOrderMaker(30)
	maker.inOrderOver = b.events
	if err := b.create("orders.jsonl", func(out io.Writer) error { return maker.write(out, b.events) }); err != nil {
		return err
	}
	return b.inTurn("backfill", b.runs, b.ingestOrders, oneDay)
}

func (b *bench) finds() error {
	events := 10 * b.events
	if err := b.create("input.jsonl.zst", func(out io.Writer) error {
		return asZstd(out, func(out io.Writer) error { return newOrderMaker(30).write(out, events) })
	}); err != nil {
		return err
	}
	landed, err := b.ingest(events, "orders.yaml", "input.jsonl.zst")
	for _, where := range [][2]string{{"find-by-id", fmt.Sprintf("order_id=o-%09d", events/3)}, {"find-in-all-files", "user_id=u-22465"}} {
		err = cmp.Or(err, b.inTurn(where[0], b.runs, func() (cost, error) { return landed, nil }, func() (cost, error) {
			return b.timed(`"facts":[]`, "find", "orders.yaml", "--where", where[1], "--limit", "0")
		}))
	}
	return err
}
