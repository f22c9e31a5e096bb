package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
)

const upsertJob = `CREATE CATALOG lake WITH ('type' = 'iceberg', 'catalog-type' = 'hadoop', 'warehouse' = 'file://WORK/flink');

CREATE DATABASE lake.shop;

CREATE TABLE lake.shop.accounts (id BIGINT, email STRING, plan STRING, balance DECIMAL(12,2), updated BIGINT, PRIMARY KEY (id) NOT ENFORCED)
WITH ('format-version' = '2', 'write.upsert.enabled' = 'true');

CREATE TEMPORARY TABLE source (id BIGINT, email STRING, plan STRING, balance DECIMAL(12,2), updated BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'file://WORK/changes.jsonl', 'format' = 'json');

INSERT INTO lake.shop.accounts SELECT * FROM source;
`

// current measures tables of current state, with five changes for each key.
func (b *bench) current() error {
	if err := os.WriteFile(b.path("accounts.yaml"), []byte(accountsContract), 0o666); err != nil {
		return err
	}
	printHeader("workload", "wall s", "CPU s", "peak MiB", "changes a second", "a later commit of 1,000, ms")
	keys := b.events / 5
	for _, w := range []struct {
		name string
		run  func() error
	}{
		{"debezium", func() error { return b.mirror(keys) }},
		{"keyed", func() error { return b.keyed("keyed JSON", keys, b.events) }},
		{"flink", b.upsertByFlink},
		{"keyed-10x", func() error { return b.keyed("ten times the keys, each once", 10*keys, 10*keys) }},
		{"scan", func() error { return b.scanAfterCommits(keys) }},
	} {
		if b.only == "" || slices.Contains(strings.Split(b.only, ","), w.name) {
			if err := w.run(); err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
		}
	}
	return nil
}

// tableIn returns the metadata file of one of a contract's tables, and checks its number of rows.
func (b *bench) tableIn(contract, name string, rows int) (metadata string, err error) {
	c, err := measure(b.command(b.sluice, "status", contract, "--json", "--warehouse", "out"))
	var status struct {
		Streams []struct {
			Tables []struct {
				Name, Metadata string
				Rows           int
			}
		}
	}
	if err := cmp.Or(err, json.Unmarshal(c.stdout, &status)); err != nil {
		return "", err
	}
	for _, t := range status.Streams[0].Tables {
		if t.Name == name && t.Rows == rows {
			return t.Metadata, nil
		}
	}
	return "", fmt.Errorf("%s has not %d rows: %s", name, rows, c.stdout)
}

// land is the median of some ingests, each into a new warehouse.
func (b *bench) land(contract, source string, keys, changes int) (cost, error) {
	var costs []cost
	for range max(1, b.runs*b.events/changes) {
		c, err := b.ingest(changes, contract, source)
		if err != nil {
			return c, err
		}
		costs = append(costs, c)
	}
	_, err := b.tableIn(contract, "shop.accounts", keys)
	return median(costs), err
}

func (b *bench) mirror(keys int) error {
	const contract = "name: shop\ntables: {dead_letters: shop.dlq}\ndebezium: {to: 'shop.{table}'}\n"
	if err := os.WriteFile(b.path("mirror.yaml"), []byte(contract), 0o666); err != nil {
		return err
	}
	return b.withTopic(func(ctx context.Context, producer *kgo.Client, url string) error {
		next := newChangeMaker(keys).debezium()
		for n := range b.events {
			key, value := next()
			if producer.Produce(ctx, &kgo.Record{Key: key, Value: value}, nil); n%20_000 == 0 || n == b.events-1 {
				if err := producer.Flush(ctx); err != nil {
					return err
				}
			}
		}
		c, err := b.land("mirror.yaml", url, keys, b.events)
		fmt.Printf("| Debezium's JSON, from a topic | %s | %.0f | |\n", c, float64(b.events)/c.wall.Seconds())
		return err
	})
}

func (b *bench) keyed(name string, keys, changes int) error {
	maker := newChangeMaker(keys)
	if err := b.create("changes.jsonl", func(out io.Writer) error { return maker.writeJSON(out, changes) }); err != nil {
		return err
	}
	c, err := b.land("accounts.yaml", "changes.jsonl", keys, changes)
	var seconds []float64
	for n := 0; n < 15 && err == nil; n++ {
		var report struct{ Seconds float64 }
		file := fmt.Sprint("later-", keys, "-", n)
		err = b.create(file, func(out io.Writer) error { return maker.writeJSON(out, 1000) })
		later, failed := b.ingestMore(1000, "accounts.yaml", file)
		err = cmp.Or(err, failed, json.Unmarshal(later.stdout, &report))
		seconds = append(seconds, report.Seconds)
	}
	if err != nil {
		return err
	}
	slices.Sort(seconds)
	fmt.Printf("| %s | %s | %.0f | %.0f |\n", name, c, float64(changes)/c.wall.Seconds(), 1000*seconds[len(seconds)/2])
	return nil
}

// upsertByFlink takes the file of the workload keyed.
func (b *bench) upsertByFlink() error {
	if b.quick {
		return nil
	}
	if err := os.WriteFile(b.path("job.sql"), []byte(strings.ReplaceAll(upsertJob, "WORK", b.work)), 0o666); err != nil {
		return err
	}
	c, err := measure(b.command(filepath.Join(b.root, "integration/servers/flinksql.sh"), "job.sql"))
	if err == nil {
		fmt.Printf("| the same, by Flink SQL's upsert | %s | %.0f | |\n", c, float64(b.events)/c.wall.Seconds())
	}
	return err
}

// scanAfterCommits compares a table that a follower has changed 1,000 times with the fresh copy that `maintain` makes of it.
func (b *bench) scanAfterCommits(keys int) error {
	maker := newChangeMaker(keys)
	err := b.create("changes.jsonl", func(out io.Writer) error { return maker.writeJSON(out, keys) })
	if _, failed := b.ingest(keys, "accounts.yaml", "changes.jsonl"); cmp.Or(err, failed) != nil {
		return cmp.Or(err, failed)
	}
	if err := b.followCommits(maker); err != nil {
		return err
	}
	var seconds [2]float64
	for i := range seconds {
		if i == 1 {
			_, err = measure(b.command(b.sluice, "maintain", "accounts.yaml", "--warehouse", "out"))
		}
		metadata, lacking := b.tableIn("accounts.yaml", "shop.accounts", keys)
		scan, failed := measure(b.command(filepath.Join(b.tools, "engines/bin/python"), "-B",
			filepath.Join(b.root, "integration/python/bench_scan.py"), metadata))
		if err := cmp.Or(err, lacking, failed); err != nil {
			return err
		}
		if seconds[i], err = strconv.ParseFloat(strings.TrimSpace(string(scan.stdout)), 64); err != nil {
			return err
		}
	}
	fmt.Printf("\nAfter 1,000 commits of 1,000 changes, DuckDB scans the table in %.0f ms: %.2f times the time for a fresh copy.\n",
		1000*seconds[0], seconds[0]/seconds[1])
	return nil
}

// followCommits has a follower commit 1,000 times. Its upkeep comes after every 90, as with a commit every 10 s by default.
func (b *bench) followCommits(maker *changeMaker) (err error) {
	follower := b.command(b.sluice, "ingest", "accounts.yaml", "changes.jsonl", "--warehouse", "out", "--follow",
		"--commit-every", "10ms", "--maintain-every", "9s")
	said, err := follower.StderrPipe()
	file, failed := os.OpenFile(b.path("changes.jsonl"), os.O_APPEND|os.O_WRONLY, 0)
	if err := cmp.Or(err, failed, follower.Start()); err != nil {
		return err
	}
	lines := bufio.NewScanner(said)
	for n := 0; n < 1000 && err == nil; n++ {
		var changes bytes.Buffer
		err = maker.writeJSON(&changes, 1000)
		if _, failed := file.Write(changes.Bytes()); failed != nil {
			err = failed
		}
		for lines.Scan() && !strings.Contains(lines.Text(), "committed") {
			continue
		}
	}
	err = errors.Join(err, file.Close(), follower.Process.Signal(syscall.SIGTERM))
	_, _ = io.Copy(io.Discard, said) // its exit code tells
	return errors.Join(err, follower.Wait())
}
