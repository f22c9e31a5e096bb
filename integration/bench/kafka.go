package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const brokerPort, broker = "29092", "127.0.0.1:29092"

func (b *bench) kafkaScript(action string) error {
	command := b.command(b.root+"/integration/servers/kafka.sh", action)
	command.Env = append(os.Environ(), "KAFKA_PORT="+brokerPort, "SLUICE_TOOLS="+b.tools)
	_, err := measure(command)
	return err
}

// withTopic calls run with a producer for a topic of six partitions, on a broker of the benchmark's own.
func (b *bench) withTopic(run func(ctx context.Context, producer *kgo.Client, url string) error) (err error) {
	const topic = "orders"
	if err := errors.Join(b.kafkaScript("stop"), b.kafkaScript("start")); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.kafkaScript("stop")) }()
	producer, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(topic),
		kgo.UnknownTopicRetries(-1), kgo.MaxBufferedRecords(500_000))
	if err != nil {
		return err
	}
	defer producer.Close()
	if err := createTopics(6, topic); err != nil {
		return err
	}
	return run(context.Background(), producer, "kafka://"+broker+"/"+topic)
}

func createTopics(partitions int32, names ...string) error {
	client, err := kadm.NewOptClient(kgo.SeedBrokers(broker))
	if err != nil {
		return err
	}
	defer client.Close()
	answers, err := client.CreateTopics(context.Background(), partitions, 1, nil, names...)
	return errors.Join(err, answers.Error())
}

// recordsIn counts those of a topic with one partition.
func recordsIn(ctx context.Context, client *kgo.Client, topic string) (int64, error) {
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	return ends[topic][0].Offset, err
}

// consume is the peer: franz-go with its defaults, reading a number of records and doing nothing with them.
func consume(count string) error {
	left, err := strconv.Atoi(count)
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.ConsumeTopics("orders"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	for left > 0 && err == nil {
		fetches := client.PollFetches(context.Background())
		left, err = left-fetches.NumRecords(), fetches.Err()
	}
	return err
}

// backlog drains a topic, beside a bare consumer, Kafka Connect and an ingest of the same events from a file.
func (b *bench) backlog() error {
	self, err := os.Executable()
	if err := errors.Join(err, b.writeWorkload(b.events, 30)); err != nil {
		return err
	}
	return b.withTopic(func(ctx context.Context, producer *kgo.Client, url string) error {
		maker, parsable := newOrderMaker(30), int64(0)
		for range b.events {
			order := maker.append(nil)
			if json.Valid(order) {
				parsable++
			}
			producer.Produce(ctx, &kgo.Record{Value: order}, nil)
		}
		flushing, cancel := context.WithTimeout(ctx, 10*time.Minute)
		defer cancel()
		if err := producer.Flush(flushing); err != nil {
			return err
		}
		var topic, file, bare []cost
		for range b.runs {
			fromTopic, err1 := b.ingest(b.events, "orders.yaml", url)
			fromFile, err2 := b.ingest(b.events, "orders.yaml", "orders.jsonl")
			consumed, err3 := measure(b.command(self, "-consume", strconv.Itoa(b.events)))
			if err := errors.Join(err1, err2, err3); err != nil {
				return err
			}
			topic, file, bare = append(topic, fromTopic), append(file, fromFile), append(bare, consumed)
		}
		printHeader("program", "wall s", "CPU s", "peak MiB")
		fmt.Printf("| sluice, from the topic | %s |\n| sluice, from a file | %s |\n| a bare franz-go consumer | %s |\n",
			median(topic), median(file), median(bare))
		if b.quick {
			return nil
		}
		connect, err := b.connectOnBacklog(parsable)
		fmt.Printf("| Kafka Connect's Iceberg sink | %s |\n", connect)
		return err
	})
}
