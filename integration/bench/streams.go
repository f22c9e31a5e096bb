package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const streamCount, streamsMetrics = 50, "127.0.0.1:29464"

// streams measures `sluice run` on many topics: idle, and then with one that is busy.
func (b *bench) streams() error {
	return b.withTopic(func(ctx context.Context, producer *kgo.Client, url string) error {
		if err := b.writeStreams(ctx, producer, url); err != nil {
			return err
		}
		fmt.Println(
			"| commit every | idle, % of a core | MiB | busy stream's p50 s | p99 s | most s |\n| --- | --- | --- | --- | --- | --- |")
		return errors.Join(b.runStreams(ctx, nil, "10s"), b.runStreams(ctx, producer, "1s"))
	})
}

// writeStreams makes a contract and a topic for each stream. All but the first have landed one event.
func (b *bench) writeStreams(ctx context.Context, producer *kgo.Client, url string) error {
	err := errors.Join(os.Mkdir(b.path("streams"), 0o777),
		os.WriteFile(b.path("streams/busy.yaml"), []byte(followContract+"source: "+url), 0o666))
	for n := 1; n < streamCount && err == nil; n++ {
		name := fmt.Sprint("idle", n)
		contract := fmt.Sprintf(
			"name: %s\nsource: kafka://%s/%[1]s\ntables: {facts: idle.%[1]s, dead_letters: idle.dlq}\nfields: {n: long}", name, broker)
		_, err = kadm.NewClient(producer).CreateTopic(ctx, 3, 1, nil, name)
		err = errors.Join(err, producer.ProduceSync(ctx, &kgo.Record{Topic: name, Value: []byte(`{"n":1}`)}).FirstErr(),
			os.WriteFile(b.path("streams/"+name+".yaml"), []byte(contract), 0o666))
	}
	return err
}

// runStreams prints one row. With a producer, it also measures the busy stream.
func (b *bench) runStreams(ctx context.Context, producer *kgo.Client, commitEvery string) (err error) {
	run := b.command(b.sluice, "run", "streams", "--commit-every", commitEvery, "--metrics", streamsMetrics)
	if err := run.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop(run)) }()
	const settle, idle = 15 * time.Second, 30 * time.Second // the first audits fall into the idle time
	time.Sleep(settle)
	before, err1 := scrape("process_cpu_seconds_total")
	time.Sleep(idle)
	after, err2 := scrape("process_cpu_seconds_total")
	resident, err3 := scrape("process_resident_memory_bytes")
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	delays := " | | "
	if producer != nil {
		_, delays, err = b.delaysOf(ctx, producer)
	}
	fmt.Printf("| %s | %.1f | %.0f | %s |\n", commitEvery, 100*(after-before)/idle.Seconds(), resident/(1<<20), delays)
	return err
}

func scrape(metric string) (float64, error) {
	page, err := get("http://" + streamsMetrics + "/metrics")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(page.stdout), "\n"+metric+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return strconv.ParseFloat(value, 64)
}
