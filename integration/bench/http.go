package main

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/batch/column"
)

const (
	postFor      = 5 * time.Second
	postContract = `name: orders
tables: {facts: shop.facts, dead_letters: shop.dlq}
fields: {n: long, user_id: string, total_value: "decimal(18,2)", event_time: {type: timestamp, from: event_ts}}
listen: {max_in_flight: %d}
`
)

// posts measures durable single-event POSTs to an ingest that lands them meanwhile.
func (b *bench) posts() error {
	printHeader("senders", "`max_in_flight`", "acknowledged a second", "p50 ms", "p99 ms",
		"429s a second", "p50 ms", "p99 ms", "server CPU µs an answer", "peak MiB")
	for _, load := range [][2]int{{1, 1024}, {256, 1024}, {640, 64}} {
		if err := b.postLoad(load[0], load[1], singleOrders); err != nil {
			return err
		}
	}
	fmt.Println("\nRequests of 50 events of Snowplow's tracker:")
	return b.postLoad(32, 1024, trackerBatches)
}

// traffic is a kind of request. Each of its events has the key n.
type traffic struct {
	contract   string
	events     int64
	appendBody func(out []byte, n int64, now time.Time) []byte
}

var singleOrders = traffic{postContract, 1, func(out []byte, n int64, now time.Time) []byte {
	return fmt.Appendf(out, `{"n":%d,"user_id":"u-%d","total_value":12.50,"event_ts":%d,"currency":"USD","channel":"web"}`,
		n, n%9973, now.UnixMilli())
}}

const trackerContract = `name: orders
tables: {facts: shop.facts, dead_letters: shop.dlq}
fields: {n: long, name: string, aid: string, url: string, derived_time: timestamp, sku: {type: string, from: data.sku}}
listen: {protocol: snowplow, max_in_flight: %d}
`

var trackerEvent = `","e":"ue","tv":"js-4.10.1","p":"web","aid":"shop","eid":"5f0c2f0e-8d0b-4d53-9b0e-0c3f6f1d2a77",` +
	`"url":"https://shop.example.com/cart","dtm":"1714557600000","stm":"1714557600250","ue_px":"` +
	base64.RawURLEncoding.EncodeToString([]byte(`{"schema":"iglu:com.snowplowanalytics.snowplow/unstruct_event/jsonschema/1-0-0",`+
		`"data":{"schema":"iglu:com.example/add_to_cart/jsonschema/1-0-0","data":{"sku":"s-0042","quantity":2}}}`)) + `"},`

var trackerBatches = traffic{trackerContract, 50, func(out []byte, n int64, _ time.Time) []byte {
	out = append(out, `{"schema":"iglu:com.snowplowanalytics.snowplow/payload_data/jsonschema/1-0-4","data":[`...)
	for i := range int64(50) {
		out = append(strconv.AppendInt(append(out, `{"n":"`...), n+i, 10), trackerEvent...)
	}
	return append(out[:len(out)-1], "]}"...)
}}

func (b *bench) postLoad(count, limit int, kind traffic) error {
	if err := errors.Join(os.RemoveAll(b.path("warehouse")),
		os.WriteFile(b.path("http.yaml"), fmt.Appendf(nil, kind.contract, limit), 0o666)); err != nil {
		return err
	}
	server := b.command(b.sluice, "ingest", "http.yaml", "--listen", "127.0.0.1:0", "--commit-every", "1s")
	stderr, err := server.StderrPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return err
	}
	said := bufio.NewReader(stderr)
	line, _ := said.ReadString('\n') // if it fails, so does the next line
	address, ok := strings.CutPrefix(strings.TrimSpace(line), "Listening at http://")
	if !ok {
		return errors.Join(fmt.Errorf("sluice said %q", line), stop(server))
	}
	go func() { _, _ = io.Copy(io.Discard, said) }()
	posters, began := make([]poster, count), time.Now()
	var running errgroup.Group
	for i := range posters {
		running.Go(func() error { return posters[i].post(address, kind, int64(i)<<32, began.Add(postFor)) })
	}
	err = running.Wait()
	took := time.Since(began)
	if err := errors.Join(err, stop(server)); err != nil {
		return err
	}
	var all poster
	for _, p := range posters {
		all.ids, all.kept, all.refused = append(all.ids, p.ids...), append(all.kept, p.kept...), append(all.refused, p.refused...)
	}
	cpu := (server.ProcessState.UserTime() + server.ProcessState.SystemTime()) / time.Duration(max(1, len(all.kept)+len(all.refused)))
	fmt.Printf("| %d | %d | %s | %s | %d | %d |\n", count, limit, answerRate(all.kept,
		took), answerRate(all.refused, took), cpu.Microseconds(),
		peakBytesOf(server.ProcessState)>>20)
	if (count > limit) != (len(all.refused) > 0) {
		return fmt.Errorf("%d refusals of %d senders, with a limit of %d", len(all.refused), count, limit)
	}
	return b.landedJust(all.ids)
}

// poster notes the events that were acknowledged, and how long each answer took.
type poster struct {
	ids           []int64
	kept, refused []time.Duration
}

// post writes to a connection itself, since http.Client would take as much of the machine as the server.
func (p *poster) post(address string, kind traffic, n int64, until time.Time) error {
	connection, err := new(net.Dialer).DialContext(context.Background(), "tcp", address)
	if err != nil {
		return err
	}
	defer connection.Close()
	var body []byte
	for in, began := bufio.NewReader(connection), time.Now(); began.Before(until); n, began = n+kind.events, time.Now() {
		body = kind.appendBody(body[:0], n, began)
		if _, err := fmt.Fprintf(connection,
			"POST / HTTP/1.1\r\nHost: bench\r\nUser-Agent: bench\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
			len(body), body); err != nil {
			return err
		}
		answer, err := http.ReadResponse(in, nil)
		if err != nil {
			return err
		}
		switch err := answer.Body.Close(); {
		case err != nil:
			return err
		case answer.StatusCode == http.StatusOK:
			p.kept = append(p.kept, time.Since(began))
			for i := range kind.events {
				p.ids = append(p.ids, n+i)
			}
		case answer.StatusCode == http.StatusTooManyRequests && answer.Header.Get("Retry-After") != "":
			p.refused = append(p.refused, time.Since(began))
		default:
			return fmt.Errorf("the answer is %s", answer.Status)
		}
	}
	return nil
}

func answerRate(waits []time.Duration, took time.Duration) string {
	if len(waits) == 0 {
		return "0 | - | -"
	}
	slices.Sort(waits)
	return fmt.Sprintf("%.0f | %.1f | %.1f", float64(len(waits))/took.Seconds(),
		waits[len(waits)/2].Seconds()*1000, waits[len(waits)*99/100].Seconds()*1000)
}

// landedJust checks that the facts are those of some ids, which are in order, and no others.
func (b *bench) landedJust(ids []int64) error {
	ctx := context.Background()
	reader, err := b.newTableReader(ctx)
	if err != nil {
		return err
	}
	defer reader.lake.Close()
	var landed []int64
	err = reader.readNew(ctx, "shop.facts", "n", iceberg.PrimitiveTypes.Int64,
		func(v *column.Vector, row int) { landed = append(landed, v.Ints[row]) })
	slices.Sort(landed)
	if err == nil && !slices.Equal(landed, ids) {
		return fmt.Errorf("the %d facts are not the %d acknowledged events", len(landed), len(ids))
	}
	return err
}
