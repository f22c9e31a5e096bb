package main

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
)

// program is one way to land a workload.
type program struct {
	name string
	run  func(b *bench, w workload, events int) (cost, error)
	// facts and letters are the folders of its Parquet files, within out. One with no letters drops what fails.
	facts, letters string
	// runsOnce is set for one that takes minutes.
	runsOnce bool
}

func sluiceWith(name string, run func(b *bench, w workload, events int) (cost, error)) program {
	return program{name: name, run: run, facts: "shop/facts/data", letters: "shop/dlq/data"}
}

func inPython(name, script string) program {
	return program{name: name, facts: "facts", letters: "dlq", run: func(b *bench, w workload, _ int) (cost, error) {
		return b.python(script, w.input, "out")
	}}
}

var (
	sluice = sluiceWith("sluice", func(b *bench, w workload, events int) (cost, error) {
		if err := b.writeContract(w.contract); err != nil {
			return cost{}, err
		}
		c, err := b.ingest(events, "orders.yaml", w.input)
		if err != nil || w.replay == nil {
			return c, err
		}
		return b.replayAll(events, w.replay)
	})
	lastRelease = sluiceWith("the last release", func(b *bench, w workload, events int) (cost, error) {
		return sluice.run(b.ofRelease(), w, events)
	})
	sluiceOnOrders = sluiceWith("sluice, on the orders", func(b *bench, _ workload, events int) (cost, error) {
		return sluice.run(b, workload{input: "orders.jsonl"}, events)
	})
	sluiceOnOneCore = sluiceWith("sluice, on one core", func(b *bench, w workload, _ int) (cost, error) {
		return measure(b.command("taskset", "--cpu-list", "0", b.sluice, "ingest", "orders.yaml", w.input, "--warehouse", "out"))
	})
	duckdbSameJob = program{name: "DuckDB, same job", facts: "facts", letters: "dlq", run: func(b *bench, w workload, _ int) (cost, error) {
		return b.duckdb("job", w.input, "out")
	}}
	clickHouse, polars = inPython("ClickHouse, same job", "bench_clickhouse.py"), inPython("Polars, same job", "bench_polars.py")
	duckdbOnCSV        = program{name: "DuckDB, same job", facts: "facts",
		letters: "dlq", run: func(b *bench, w workload, _ int) (cost, error) {
			return b.duckdb("csv_job", w.input, "out")
		}}
	duckdbLossy = program{name: "DuckDB, lossy", facts: "facts", run: func(b *bench, w workload, _ int) (cost, error) {
		return b.duckdb("lossy", w.input, "out")
	}}
	flinkSQL = program{
		name: "Flink SQL", facts: "shop/" + flinkFacts + "/data",
		letters: "shop/" + flinkLetters + "/data", runsOnce: true, run: (*bench).flinkSQL,
	}
)

func (b *bench) ofRelease() *bench {
	other := *b
	other.sluice = b.release
	return &other
}

// replayAll recovers every dead letter: by a repair or, with none, by a contract that no longer needs an order_id.
func (b *bench) replayAll(events int, repair []string) (cost, error) {
	if len(repair) == 0 {
		lenient := strings.Replace(ordersContract, "order_id: string", "order_id: {type: string, optional: true}", 1)
		if err := os.WriteFile(b.path("orders.yaml"), []byte(lenient), 0o666); err != nil {
			return cost{}, err
		}
	}
	c, err := measure(b.command(b.sluice, append([]string{"replay", "orders.yaml", "--all", "--json", "--warehouse", "out"}, repair...)...))
	if err == nil && !bytes.Contains(c.stdout, fmt.Appendf(nil, `"recovered":%d,`, events)) {
		err = fmt.Errorf("the replay said %s", c.stdout)
	}
	return c, err
}

// speed runs sluice and its peers in turn on each workload.
func (b *bench) speed() error {
	if err := b.writeWorkload(b.events, 30); err != nil {
		return err
	}
	printHeader("workload", "program", "wall s", "CPU s", "peak MiB", "output MiB", "files", "time, as a multiple of sluice's")
	for _, w := range workloads() {
		if b.only != "" && !slices.Contains(strings.Split(b.only, ","), w.name) {
			continue
		}
		if err := b.compare(w); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		if w.write != nil {
			if err := os.RemoveAll(b.path(w.input)); err != nil {
				return err
			}
		}
	}
	return nil
}

// result is what a program took in each run, and what its last left.
type result struct {
	costs          []cost
	output, totals string
}

func (b *bench) compare(w workload) error {
	events, programs := b.events/max(w.divisor, 1), append([]program{sluice, lastRelease}, w.peers...)
	if w.peers == nil {
		programs = append(programs, sluiceOnOrders)
	}
	if b.noPeers {
		programs = programs[:2]
	}
	if w.isNew {
		programs = slices.Delete(programs, 1, 2)
	}
	if w.write != nil {
		if err := w.write(b, events); err != nil {
			return err
		}
	}
	programs = slices.DeleteFunc(programs, func(p program) bool { return p.runsOnce && b.quick })
	results := make([]result, len(programs))
	for run := range b.runs {
		for i, p := range programs {
			if p.runsOnce && run > 0 {
				continue
			}
			if err := b.runOnce(p, w, events, &results[i]); err != nil {
				return err
			}
		}
	}
	for i, p := range programs {
		if w.peers != nil && p.letters != "" && results[i].totals != results[0].totals {
			return fmt.Errorf("sluice has %s but %s has %s", results[0].totals, p.name, results[i].totals)
		}
		c := median(results[i].costs)
		fmt.Printf("| %s | %s | %s | %s | %.2f |\n",
			w.name, p.name, c, results[i].output, c.wall.Seconds()/median(results[0].costs).wall.Seconds())
	}
	return nil
}

func (b *bench) runOnce(p program, w workload, events int, r *result) error {
	if err := b.discardOutput(); err != nil {
		return err
	}
	c, err := p.run(b, w, events)
	if r.costs = append(r.costs, c); err != nil || len(r.costs) > 1 {
		return err
	}
	if r.output, err = b.output("out"); err != nil || w.peers == nil || p.letters == "" {
		return err
	}
	c, err = b.duckdb("totals", "out/"+p.facts, "out/"+p.letters)
	r.totals = string(c.stdout)
	return err
}

// startUp times a whole command of ten events on a new warehouse.
func (b *bench) startUp() error {
	if err := b.writeWorkload(10, 1); err != nil {
		return err
	}
	var costs [2][]cost
	for range 21 {
		for i, program := range []*bench{b, b.ofRelease()} {
			c, err := program.ingest(10, "orders.yaml", "orders.jsonl")
			if err != nil {
				return err
			}
			costs[i] = append(costs[i], c)
		}
	}
	fmt.Printf("Ten events, from start to exit: %d ms; the last release: %d ms.\n",
		median(costs[0]).wall.Milliseconds(), median(costs[1]).wall.Milliseconds())
	return nil
}
