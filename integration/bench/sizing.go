package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// sizing measures what docs/reference/sizing.md reckons with, beside the suite speed.
func (b *bench) sizing() (err error) {
	flink := func(verb string) error {
		command := b.command(filepath.Join(b.root, "integration/servers/flink.sh"), verb)
		command.Env = append(os.Environ(), "FLINK_PORT=28099")
		_, err := measure(command)
		return err
	}
	few := func(name string, events int, days int64) error {
		return b.create(name, func(out io.Writer) error { return newOrderMaker(days).write(out, events) })
	}
	if err := errors.Join(b.writeWorkload(b.events, 30), few("one-day", 10_000, 1),
		few("many-days", 10_000, 1000), flink("start")); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, flink("stop")) }()
	printHeader("runner", "10,000 events in one partition, s", "in 1,000 partitions, s", "the orders, s")
	onFlink := []string{"--runner", "flink", "--runner-option", "endpoint=localhost:28099"}
	for _, way := range []struct {
		name string
		run  func(events int, args ...string) (cost, error)
		args []string
	}{{"direct", b.ingest, nil}, {"Flink, batch", b.ingest, onFlink}, {"Flink, streaming", b.followUntil, onFlink}} {
		fmt.Printf("| %s |", way.name)
		for i, input := range []string{"one-day", "many-days", "orders.jsonl"} {
			var costs []cost
			for range b.runs {
				c, err := way.run([]int{10_000, 10_000, b.events}[i], append([]string{"orders.yaml", input}, way.args...)...)
				costs = append(costs, c)
				if err != nil {
					return err
				}
			}
			fmt.Printf(" %.2f |", median(costs).wall.Seconds())
		}
		fmt.Println()
	}
	return nil
}

// followUntil times a follower on a new warehouse until it has logged so many events as committed.
func (b *bench) followUntil(events int, args ...string) (c cost, err error) {
	follower := b.command(b.sluice, append([]string{"ingest", "--warehouse", "out", "--follow", "--commit-every", "100ms"}, args...)...)
	log, err := follower.StderrPipe()
	if err := errors.Join(err, b.discardOutput()); err != nil {
		return c, err
	}
	began := time.Now()
	if err := follower.Start(); err != nil {
		return c, err
	}
	for lines := bufio.NewScanner(log); lines.Scan(); {
		var facts, letters int
		_, counts, _ := strings.Cut(lines.Text(), "committed ")
		if _, err := fmt.Sscanf(counts, "facts=%d dead_letters=%d", &facts, &letters); err != nil {
			continue
		}
		events -= facts + letters
		if events == 0 {
			c.wall = time.Since(began)
			_ = follower.Process.Signal(syscall.SIGTERM) // Wait tells if it is gone
		}
	}
	return c, follower.Wait()
}
