package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
)

const (
	followContract = `name: orders
tables: {facts: shop.facts, dead_letters: shop.dlq}
fields: {n: long, user_id: string, sent: {type: timestamp, unit: us}}
partition: [days(sent)]
dead_letter_topic: kafka://` + broker + `/dead
`
	eventsPerSecond = 2000
)

// produceFor sends numbered events at an even rate. One in 100 is broken.
func produceFor(ctx context.Context, producer *kgo.Client, duration time.Duration) (sent int, err error) {
	var failed atomic.Int64
	for began := time.Now(); time.Since(began) < duration; time.Sleep(5 * time.Millisecond) {
		for ; float64(sent) < time.Since(began).Seconds()*eventsPerSecond; sent++ {
			user := `"u"`
			if sent%100 == 0 {
				user = "null"
			}
			value := fmt.Appendf(nil, `{"n":%d,"user_id":%s,"sent":%d}`, sent, user, time.Now().UnixMicro())
			producer.Produce(ctx, &kgo.Record{Value: value}, func(_ *kgo.Record, err error) {
				if err != nil {
					failed.Add(1)
				}
			})
		}
	}
	if err := producer.Flush(ctx); err != nil || failed.Load() > 0 {
		return sent, fmt.Errorf("%d records were not produced (%w)", failed.Load(), err)
	}
	return sent, nil
}

func (b *bench) startFollower(url string) (*exec.Cmd, error) {
	log, err := os.OpenFile(b.path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	command := b.command(b.sluice, "ingest", "follow.yaml", url, "--follow", "--commit-every", "1s")
	command.Stdout, command.Stderr = log, log
	return command, errors.Join(os.WriteFile(b.path("follow.yaml"), []byte(followContract), 0o666), command.Start())
}

func stop(follower *exec.Cmd) error {
	return errors.Join(follower.Process.Signal(syscall.SIGTERM), follower.Wait())
}

// tableReader reads one column of the files that are new in a table.
type tableReader struct {
	lake    *lake.Lake
	version string
	seen    map[string]bool
}

func (b *bench) newTableReader(ctx context.Context) (*tableReader, error) {
	l, err := lake.Open(ctx, lake.Config{Warehouse: "file://" + b.path("warehouse")})
	return &tableReader{lake: l, seen: map[string]bool{}}, err
}

func (r *tableReader) readNew(ctx context.Context, name, field string, of iceberg.Type, visit func(v *column.Vector, row int)) error {
	t, err := r.lake.Load(ctx, name)
	if err != nil || t.MetadataLocation() == r.version {
		return err
	}
	tasks, err := t.Tasks(ctx, nil)
	for _, task := range tasks {
		if err == nil && !r.seen[task.File.FilePath()] {
			r.seen[task.File.FilePath()] = true
			err = t.Read(ctx, task, lake.Query{Fields: []iceberg.NestedField{tables.Optional(field, of)}}, func(b *lake.Batch) error {
				err := b.Load()
				for row := 0; row < b.Len && err == nil; row++ {
					visit(b.Vectors[0], row)
				}
				return err
			})
		}
	}
	r.version = t.MetadataLocation()
	return err
}

// latency measures from each event's production until another process has read its row.
func (b *bench) latency() error {
	return b.withTopic(func(ctx context.Context, producer *kgo.Client, url string) (err error) {
		follower, err := b.startFollower(url)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, stop(follower)) }()
		time.Sleep(3 * time.Second)
		rows, delays, err := b.delaysOf(ctx, producer)
		fmt.Printf("| rows | p50 s | p99 s | most s |\n| --- | --- | --- | --- |\n| %d | %s |\n", rows, delays)
		return err
	})
}

// delaysOf produces for a minute, and returns the median, the 99th percentile and the longest of the rows' delays as cells.
func (b *bench) delaysOf(ctx context.Context, producer *kgo.Client) (rows int, cells string, err error) {
	reader, err := b.newTableReader(ctx)
	if err != nil {
		return 0, "", err
	}
	var sent atomic.Int64
	produced := make(chan error, 1)
	go func() {
		n, err := produceFor(ctx, producer, time.Minute)
		sent.Store(int64(n))
		produced <- err
	}()
	var delays []time.Duration
	for deadline := time.Now().Add(2 * time.Minute); sent.Load() == 0 ||
		int64(len(delays)) < sent.Load()-(sent.Load()+99)/100; time.Sleep(20 * time.Millisecond) {
		err := reader.readNew(ctx, "shop.facts", "sent", iceberg.PrimitiveTypes.TimestampTz, func(v *column.Vector, row int) {
			delays = append(delays, time.Since(time.UnixMicro(v.Ints[row])))
		})
		if err != nil || time.Now().After(deadline) {
			return 0, "", errors.Join(fmt.Errorf("only %d rows were read", len(delays)), err)
		}
	}
	slices.Sort(delays)
	at := func(share float64) float64 { return delays[int(share*float64(len(delays)-1))].Seconds() }
	return len(delays), fmt.Sprintf("%.2f | %.2f | %.2f", at(0.5), at(0.99), at(1)), <-produced
}

// soak runs two followers. One is killed every 20 s; the other lives throughout, and its memory is watched.
func (b *bench) soak() error {
	return b.withTopic(func(ctx context.Context, producer *kgo.Client, url string) error {
		steady, err := b.startFollower(url)
		if err != nil {
			return err
		}
		var sent int
		produced := make(chan error, 1)
		go func() {
			var err error
			sent, err = produceFor(ctx, producer, b.soakFor)
			produced <- err
		}()
		resident, kills, err := b.disturb(url, steady.Process.Pid)
		if err := errors.Join(err, <-produced, stop(steady)); err != nil {
			return err
		}
		if _, err := measure(b.command(b.sluice, "ingest", "follow.yaml", url)); err != nil {
			return err
		}
		fmt.Printf("%d events in %s, through %d kills and a restart of the broker.\nResident MiB, as the median of each fifth of the time:",
			sent, b.soakFor, kills)
		for fifth := range slices.Chunk(resident, (len(resident)+4)/5) {
			fmt.Print(" ", slices.Sorted(slices.Values(fifth))[len(fifth)/2])
		}
		fmt.Println()
		return b.checkEachOnce(ctx, sent)
	})
}

func (b *bench) disturb(url string, watched int) (residentMiB []int, kills int, err error) {
	for began, hasRestarted := time.Now(), false; time.Since(began) < b.soakFor; kills++ {
		victim, err := b.startFollower(url)
		if err != nil {
			return nil, 0, err
		}
		time.Sleep(20*time.Second + time.Duration(kills)*137*time.Millisecond%time.Second)
		if !hasRestarted && time.Since(began) > b.soakFor/2 {
			err, hasRestarted = b.kafkaScript("restart"), true
		}
		size, psErr := measure(b.command("ps", "-o", "rss=", "-p", strconv.Itoa(watched)))
		kibibytes, _ := strconv.Atoi(strings.TrimSpace(string(size.stdout)))
		residentMiB = append(residentMiB, kibibytes>>10)
		if err := errors.Join(err, psErr, victim.Process.Kill()); err != nil {
			return nil, 0, err
		}
		if _ = victim.Wait(); victim.ProcessState.Exited() {
			return nil, 0, fmt.Errorf("a follower ended by itself; see %s", b.path("log"))
		}
	}
	return residentMiB, kills, nil
}

func (b *bench) checkEachOnce(ctx context.Context, sent int) error {
	reader, err := b.newTableReader(ctx)
	if err != nil {
		return err
	}
	times := make([]int, sent)
	err1 := reader.readNew(ctx, "shop.facts", "n", iceberg.PrimitiveTypes.Int64, func(v *column.Vector, row int) { times[v.Ints[row]]++ })
	err2 := reader.readNew(ctx, "shop.dlq", "payload", iceberg.PrimitiveTypes.String, func(v *column.Vector, row int) {
		var n int
		if _, err := fmt.Sscanf(string(v.Bytes(row)), `{"n":%d`, &n); err == nil {
			times[n]++
		}
	})
	if i := slices.IndexFunc(times, func(n int) bool { return n != 1 }); i >= 0 {
		return errors.Join(fmt.Errorf("event %d is there %d times", i, times[i]), err1, err2)
	}
	fmt.Println("Each event is there once.")
	return errors.Join(err1, err2)
}
