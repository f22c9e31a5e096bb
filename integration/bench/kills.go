package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const killCount = 3

// victim is a follower of a topic, which is killed and started again.
type victim struct {
	name, topic string
	start       func(topic string) (*process, error)
	metadata    func() string
}

// kills counts the orders that each program lands, and those that it lands twice.
func (b *bench) kills() error {
	startConnect := func(topic string) (*process, error) { return b.startConnect(topic) }
	startSluice := func(topic string) (*process, error) {
		return start(b.command(b.sluice, "ingest", "orders.yaml", "kafka://"+broker+"/"+topic,
			"--warehouse", "out", "--follow", "--commit-every", "3s"))
	}
	return b.withTopic(func(ctx context.Context, producer *kgo.Client, _ string) error {
		if err := errors.Join(b.writeContract(""), b.prepareSink("orders", 2), createTopics(6, "flink", "sluice")); err != nil {
			return err
		}
		printHeader("program", "orders sent", "landed", "landed twice", "from a restart to its first commit, s")
		for _, v := range []victim{
			{"sluice", "sluice", startSluice, func() string { return b.ownMetadata("facts") }},
			{"Flink SQL", "flink", b.startFlinkFollower, func() string { return b.peerMetadata(flinkFacts) }},
			{"Kafka Connect", "orders", startConnect, func() string { return b.peerMetadata("orders") }},
		} {
			if err := b.killInTurn(ctx, producer, v); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *bench) killInTurn(ctx context.Context, producer *kgo.Client, v victim) error {
	maker, random := newOrderMaker(30), rand.New(rand.NewPCG(3, 3))
	maker.flawsPer200 = 0
	send := func() error {
		for range b.events / 100 {
			producer.Produce(ctx, &kgo.Record{Topic: v.topic, Value: maker.append(nil)}, nil)
		}
		return producer.Flush(ctx)
	}
	var recoveries []time.Duration
	for life := range killCount + 1 {
		before := rowsIn(v.metadata())
		if err := send(); err != nil {
			return err
		}
		p, err := v.start(v.topic)
		if err != nil {
			return err
		}
		err = p.await(3*time.Minute, func() bool { return rowsIn(v.metadata()) > before })
		recoveries = append(recoveries, time.Since(p.began))
		err = errors.Join(err, send())
		if life < killCount {
			time.Sleep(time.Duration(random.Int64N(int64(3 * time.Second)))) // anywhere between two commits
		} else {
			err = errors.Join(err, p.await(3*time.Minute, func() bool { return rowsIn(v.metadata()) >= int64(maker.made) }))
			time.Sleep(7 * time.Second) // two more commits, which would bring what it has twice
		}
		if p.kill(); err != nil {
			return err
		}
	}
	counts, err := b.query(v.metadata(), "SELECT count(DISTINCT order_id), '|', count(*) - count(DISTINCT order_id) FROM t")
	fmt.Printf("| %s | %d | %s | %.1f |\n", v.name, maker.made, counts, slices.Sorted(slices.Values(recoveries[1:]))[killCount/2].Seconds())
	if err == nil && v.name == "sluice" && counts != fmt.Sprint(maker.made, " | 0") {
		return errors.New("sluice has not landed each order once")
	}
	return err
}
