package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const killCount = 3

// victim is a follower that is killed and started again.
type victim struct {
	name  string
	start func() (*process, error)
	// send adds some orders to its source.
	send     func(step int, orders [][]byte) error
	metadata func() string
}

// kills counts the orders that each program lands, and those that it lands twice.
func (b *bench) kills() error {
	return b.withTopic(func(ctx context.Context, producer *kgo.Client, _ string) error {
		toTopic := func(topic string) func(int, [][]byte) error {
			return func(_ int, orders [][]byte) error {
				for _, order := range orders {
					producer.Produce(ctx, &kgo.Record{Topic: topic, Value: order}, nil)
				}
				return producer.Flush(ctx)
			}
		}
		toFolder := func(step int, orders [][]byte) error {
			err := os.WriteFile(b.path("next"), append(bytes.Join(orders, []byte("\n")), '\n'), 0o666)
			return errors.Join(err, os.Rename(b.path("next"), b.path(fmt.Sprint("input/", step))))
		}
		if err := errors.Join(b.writeContract(""), b.prepareSink("orders", 2), os.Mkdir(b.path("input"), 0o777)); err != nil {
			return err
		}
		printHeader("program", "orders sent", "landed", "landed twice", "from a restart to its first commit, s")
		return errors.Join(
			b.torment(victim{"Kafka Connect", func() (*process, error) { return b.startConnect("orders") }, toTopic("orders"),
				func() string { return b.peerMetadata("orders") }}),
			b.torment(victim{"Flink SQL", b.startFlinkFollower, toFolder, func() string { return b.peerMetadata(flinkFacts) }}),
			createTopics(6, "again"),
			b.torment(victim{"sluice", func() (*process, error) {
				return start(b.command(b.sluice, "ingest", "orders.yaml", "kafka://"+broker+"/again",
					"--warehouse", "out", "--follow", "--commit-every", "3s"))
			}, toTopic("again"), func() string { return b.ownMetadata("facts") }}))
	})
}

func (b *bench) torment(v victim) error {
	maker, random := newOrderMaker(30), rand.New(rand.NewPCG(3, 3))
	maker.flawsPer200 = 0
	next := func() (orders [][]byte) {
		for range b.events / 100 {
			orders = append(orders, maker.append(nil))
		}
		return orders
	}
	var recoveries []time.Duration
	for life := range killCount + 1 {
		before := rowsIn(v.metadata())
		if err := v.send(2*life, next()); err != nil {
			return err
		}
		p, err := v.start()
		if err != nil {
			return err
		}
		err = p.await(3*time.Minute, func() bool { return rowsIn(v.metadata()) > before })
		recoveries = append(recoveries, time.Since(p.began))
		err = errors.Join(err, v.send(2*life+1, next()))
		if life < killCount {
			time.Sleep(time.Duration(random.Int64N(int64(3 * time.Second)))) // anywhere between two commits
		} else if p.await(time.Minute, func() bool { return rowsIn(v.metadata()) >= int64(maker.made) }) == nil {
			time.Sleep(7 * time.Second) // two more commits, which would bring what it has twice
		}
		if p.kill(); err != nil {
			return err
		}
	}
	counts, err := b.query(v.metadata(), "SELECT count(DISTINCT order_id), '|', count(*) - count(DISTINCT order_id) FROM t")
	fmt.Printf("| %s | %d | %s | %.1f |\n", v.name, maker.made, counts, slices.Sorted(slices.Values(recoveries[1:]))[killCount/2].Seconds())
	return err
}
