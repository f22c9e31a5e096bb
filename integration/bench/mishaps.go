package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// This file gives sluice, Kafka Connect and Flink SQL the same bad records. Each stands between two good ones.

const goodOrder = `{"order_id":"%s","user_id":"u","total_value":12.50,"event_ts":1700000000000}`

// A mishap replaces a part of a good order. The first replaces none, and so checks the set-up.
var mishaps = []struct{ name, old, new string }{
	{"a good one", "", ""},
	{"cut short", `0000}`, ""},
	{"no `order_id`", `"order_id":"bad",`, ""},
	{"`\"12,50\"` as the amount", "12.50", `"12,50"`},
	{"`12.505` as the amount", "12.50", "12.505"},
	{"an amount of 17 digits", "12.50", "12345678901234567"},
	{"seconds as the time", "1700000000000", "1700000000"},
	{"two objects in one record", "}", `}{"order_id":"next"}`},
}

func mishapRecords(i int) []string {
	bad := strings.Replace(fmt.Sprintf(goodOrder, "bad"), mishaps[i].old, mishaps[i].new, 1)
	return []string{fmt.Sprintf(goodOrder, "good-1"), bad, fmt.Sprintf(goodOrder, "good-2")}
}

// fate tells from a table and its count of dead letters what became of the bad record.
func (b *bench) fate(metadata, timeColumn string, letters int64) (string, error) {
	if rowsIn(metadata) < 2 {
		return "stops", nil
	}
	row, err := b.query(metadata, "SELECT coalesce(order_id, 'null') || ',', total_value || ',', "+timeColumn+"::DATE::VARCHAR FROM t "+
		"WHERE order_id IS NULL OR order_id = 'bad'")
	switch {
	case row != "":
		return "a row: " + row, err
	case letters > 0:
		return "a dead letter", err
	}
	return "lost", err
}

func (b *bench) fateInSluice(i int) (string, error) {
	err := os.WriteFile(b.path("orders.jsonl"), []byte(strings.Join(mishapRecords(i), "\n")+"\n"), 0o666)
	if err == nil {
		_, err = b.ingest(3, "orders.yaml", "orders.jsonl", "--framing", "lines")
	}
	if err != nil {
		return "", err
	}
	return b.fate(b.ownMetadata("facts"), "event_time", rowsIn(b.ownMetadata("dlq")))
}

// fateInFlink follows fateInSluice, which has written the input.
func (b *bench) fateInFlink() (string, error) {
	job, err := b.flinkJob("peer", "orders.jsonl", "", "CAST(JSON_VALUE", "TRY_CAST(JSON_VALUE")
	if err := errors.Join(err, os.RemoveAll(b.path("peer"))); err != nil {
		return "", err
	}
	if _, err := measure(job); err != nil && !strings.Contains(err.Error(), "JobExecutionException") {
		return "", err
	}
	return b.fate(b.peerMetadata(flinkFacts), "event_time", b.peerRows(flinkLetters))
}

// fatesInConnect gives each mishap a connector of its own, in one worker.
func (b *bench) fatesInConnect(ctx context.Context, producer *kgo.Client) (fates []string, err error) {
	names := make([]string, len(mishaps))
	for i := range mishaps {
		names[i] = fmt.Sprint("mishap", i)
		err = errors.Join(err, createTopics(1, names[i]), b.prepareSink(names[i], 1))
		for _, record := range mishapRecords(i) {
			err = errors.Join(err, producer.ProduceSync(ctx, &kgo.Record{Topic: names[i], Value: []byte(record)}).FirstErr())
		}
	}
	if err != nil {
		return nil, err
	}
	worker, err := b.startConnect(names...)
	if err != nil {
		return nil, err
	}
	defer worker.kill()
	for _, name := range names {
		err1 := worker.await(3*time.Minute, func() bool { return b.peerRows(name) >= 2 || hasDied(worker, name) })
		letters, err2 := recordsIn(ctx, producer, name+"-dlq")
		fate, err3 := b.fate(b.peerMetadata(name), "event_ts", letters)
		if err := errors.Join(err1, err2, err3); err != nil {
			return nil, err
		}
		fates = append(fates, fate)
	}
	return fates, nil
}

func (b *bench) mishaps() error {
	return b.withTopic(func(ctx context.Context, producer *kgo.Client, _ string) error {
		inConnect, err := b.fatesInConnect(ctx, producer)
		if err := errors.Join(err, b.writeContract("")); err != nil {
			return err
		}
		printHeader("record", "sluice", "Kafka Connect", "Flink SQL")
		for i, m := range mishaps {
			inSluice, err1 := b.fateInSluice(i)
			inFlink, err2 := b.fateInFlink()
			if err := errors.Join(err1, err2); err != nil {
				return err
			}
			if m.old == "" && (inSluice != inConnect[i] || inSluice != inFlink) {
				return fmt.Errorf("the set-up is wrong: of a good record, the programs make %q, %q and %q", inSluice, inConnect[i], inFlink)
			}
			fmt.Printf("| %s | %s | %s | %s |\n", m.name, inSluice, inConnect[i], inFlink)
		}
		return nil
	})
}
