package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// memory runs the inputs that could make memory grow.
func (b *bench) memory() error {
	printHeader("input", "wall s", "CPU s", "peak MiB", "output MiB", "files")
	orders := func(events int, days int64) func(io.Writer) error {
		return func(out io.Writer) error { return newOrderMaker(days).write(out, events) }
	}
	packed := func(events int) func(io.Writer) error {
		return func(out io.Writer) error { return asZstd(out, orders(events, 30)) }
	}
	for _, input := range []struct {
		name     string
		events   int
		fill     func(io.Writer) error
		contract string
	}{
		{"the orders", b.events, orders(b.events, 30), ""},
		{"ten times as many", 10 * b.events, orders(10*b.events, 30), ""},
		{"the same with `dedupe`", 10 * b.events, nil, dedupeByID},
		{"the orders, as zstd", b.events, packed(b.events), ""},
		{"ten times as many, as zstd", 10 * b.events, packed(10 * b.events), ""},
		{"the orders over 5,000 days", b.events, orders(b.events, 5000), ""},
		{"one line of 1 GiB", 1, func(out io.Writer) (err error) {
			for piece, n := append([]byte(`{"a":`), bytes.Repeat([]byte("x"), 1<<20-5)...), 0; n < 1024 && err == nil; n++ {
				_, err = out.Write(piece)
			}
			return err
		}, ""},
	} {
		err := b.writeContract(input.contract)
		if input.fill != nil {
			err = errors.Join(err, b.create("input", input.fill))
		}
		if err != nil {
			return err
		}
		c, err := b.ingest(input.events, "orders.yaml", "input")
		if err != nil {
			return err
		}
		files, err := b.output("out")
		if err != nil {
			return err
		}
		fmt.Printf("| %s | %s | %s |\n", input.name, c, files)
	}
	return nil
}

// commits compares a stream's 1,000th commit with another's 10th. The two take
// turns, so that both meet the same machine, and each is the median of the 15 around it.
func (b *bench) commits() error {
	if err := b.writeWorkload(0, 1); err != nil {
		return err
	}
	maker := newOrderMaker(1)
	type timing struct{ command, commit []float64 }
	commit := func(warehouse string, into *timing) error {
		name := fmt.Sprint(maker.made, ".jsonl")
		if err := os.WriteFile(b.path(name), append(maker.append([]byte("{}\n")), '\n'), 0o666); err != nil {
			return err
		}
		c, err := measure(b.command(b.sluice, "ingest", "orders.yaml", name, "--json", "--warehouse", warehouse))
		var report struct{ Seconds float64 }
		if err == nil {
			err = json.Unmarshal(c.stdout, &report)
		}
		into.command, into.commit = append(into.command, c.wall.Seconds()), append(into.commit, report.Seconds)
		return err
	}
	var old, young timing
	for n := 1; n <= 1007; n++ {
		if err := commit("old", &old); err != nil {
			return err
		}
		if n > 990 {
			if err := commit("young", &young); err != nil {
				return err
			}
		}
	}
	last := func(seconds []float64) float64 {
		return 1000 * slices.Sorted(slices.Values(seconds[len(seconds)-15:]))[7]
	}
	printHeader("commit", "plan, write and commit, ms", "whole command, ms")
	fmt.Printf("| 10th | %.0f | %.0f |\n| 1,000th | %.0f | %.0f |\n",
		last(young.commit), last(young.command), last(old.commit), last(old.command))
	return nil
}
