package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
)

var routedContract = strings.Replace(ordersContract, "facts: shop.facts, ", "", 1) + `route: {by: type, others: "shop.{route}"}` + "\n"

// typed gives each order one of some types, at random.
func typed(types int) func(*orderMaker, []byte, []string) []byte {
	return func(m *orderMaker, out []byte, members []string) []byte {
		return plain(m, out, append(members, fmt.Sprintf(`"type":"t%d"`, m.random.IntN(types))))
	}
}

// routes measures tables that are made on demand, and columns that add themselves.
func (b *bench) routes() error {
	if err := b.writeWorkload(b.events, 30); err != nil {
		return err
	}
	unpartitioned := func(contract string) string {
		return strings.Replace(contract, "partition: [days(event_time)]\n", "", 1)
	}
	printHeader("workload", "wall s", "CPU s", "peak MiB", "output MiB", "files", "time, as a multiple of the orders'")
	for _, w := range []struct {
		name          string
		contract      string
		types, events int
	}{
		{"20-tables", routedContract, 20, b.events}, {"20-tables-unpartitioned", unpartitioned(routedContract), 20, b.events},
		{"200-tables", routedContract, 200, b.events}, {"200-tables-10x", routedContract, 200, 10 * b.events},
	} {
		if b.only != "" && !slices.Contains(strings.Split(b.only, ","), w.name) {
			continue
		}
		err := styled(func(m *orderMaker) { m.style = typed(w.types) })(b, w.events)
		if err := cmp.Or(err, os.WriteFile(b.path("routed.yaml"), []byte(w.contract), 0o666)); err != nil {
			return err
		}
		runs := max(1, b.runs*b.events/w.events)
		err = b.inTurn(w.name, runs,
			func() (cost, error) { return b.ingest(b.events, "orders.yaml", "orders.jsonl") },
			func() (cost, error) { return b.ingest(w.events, "routed.yaml", "input.jsonl") })
		if err != nil {
			return err
		}
	}
	return b.addedColumns()
}

// inTurn prints the cost of a workload, and its time as a multiple of another's.
func (b *bench) inTurn(name string, runs int, base, workload func() (cost, error)) error {
	var costs [2][]cost
	for range runs {
		for i, run := range []func() (cost, error){base, workload} {
			c, err := run()
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			costs[i] = append(costs[i], c)
		}
	}
	output, err := b.output("out")
	fmt.Printf("| %s | %s | %s | %.2f |\n", name, median(costs[1]), output, median(costs[1]).wall.Seconds()/median(costs[0]).wall.Seconds())
	return err
}

// addedColumns compares `unknown: add`, once ten orders have made the columns, with the contract that those write out.
func (b *bench) addedColumns() error {
	const adding = "unknown: add\n"
	err := b.create("ten.jsonl", func(out io.Writer) error {
		return (&orderMaker{random: rand.New(rand.NewPCG(2, 2)), days: 1, style: plain}).write(out, 10)
	})
	if err := cmp.Or(err, b.writeContract(adding)); err != nil {
		return err
	}
	if _, err := b.ingest(10, "orders.yaml", "ten.jsonl"); err != nil {
		return err
	}
	printed, err := measure(b.command(b.sluice, "contract", "orders.yaml", "--warehouse", "out"))
	if err := cmp.Or(err, os.WriteFile(b.path("written.yaml"), bytes.Replace(printed.stdout, []byte(adding), nil, 1), 0o666)); err != nil {
		return err
	}
	after := func(contract string) func() (cost, error) {
		return func() (cost, error) {
			if _, err := b.ingest(10, contract, "ten.jsonl"); err != nil {
				return cost{}, err
			}
			return b.ingestMore(b.events, contract, "orders.jsonl")
		}
	}
	return b.inTurn("`unknown: add`, beside the contract written out", b.runs, after("written.yaml"), after("orders.yaml"))
}
