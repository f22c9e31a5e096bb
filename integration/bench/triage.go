package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"time"
)

var inMicroseconds = strings.NewReplacer(`,"currency"`, `000,"currency"`)

// brokenBy spoils each order in one of some ways.
func brokenBy(ways ...*strings.Replacer) func(*orderMaker, []byte, []string) []byte {
	return func(m *orderMaker, out []byte, members []string) []byte {
		return append(out, ways[m.random.IntN(len(ways))].Replace(string(plain(m, nil, members)))...)
	}
}

// breakages spoil an order in five ways, of which all but the last have a cure.
var breakages = []*strings.Replacer{
	strings.NewReplacer(`"user_id"`, `"userId"`),
	strings.NewReplacer(`"order_id"`, `"OrderID"`),
	inMicroseconds,
	strings.NewReplacer(`{"order_id"`, `{"data":{"order_id"`, `]}`, `]}}`),
	strings.NewReplacer(`"event_ts"`, `"x"`, `"total_value"`, `"y"`),
}

// triage times the first looks at twice as many dead letters as there are orders.
func (b *bench) triage() error {
	letters, maker := 2*b.events, newOrderMaker(30)
	maker.flawsPer200, maker.style = 0, brokenBy(breakages...)
	if err := errors.Join(b.writeContract(""),
		b.create("input.jsonl", func(out io.Writer) error { return maker.write(out, letters) })); err != nil {
		return err
	}
	if _, err := b.ingest(letters, "orders.yaml", "input.jsonl"); err != nil {
		return err
	}
	console, url, err := b.startServer("serve", "orders.yaml", "--warehouse", "out")
	if err != nil {
		return err
	}
	defer stop(console) //nolint:errcheck // its answers have been checked
	var summaries, firstPages, streamPages []cost
	all := fmt.Appendf(nil, `"open":%d,`, letters)
	for range b.runs {
		summary, err := measure(b.command(b.sluice, "dlq", "summary", "orders.yaml", "--warehouse", "out", "--json"))
		first, err1 := get(url + "/api/streams")
		page, err2 := get(url + "/api/streams/orders")
		if err := errors.Join(err, err1, err2); err != nil {
			return err
		}
		for _, c := range []cost{summary, first, page} {
			if !bytes.Contains(c.stdout, all) {
				return fmt.Errorf("expected %s in %.300s", all, c.stdout)
			}
		}
		summaries, firstPages, streamPages = append(summaries, summary), append(firstPages, first), append(streamPages, page)
	}
	fmt.Printf("| look at %d dead letters | s |\n| --- | --- |\n| `dlq summary`, with its cures | %.2f |\n| the console's first page | %.2f |\n| its page of the stream | %.2f |\n",
		letters, median(summaries).wall.Seconds(), median(firstPages).wall.Seconds(), median(streamPages).wall.Seconds())
	return nil
}

// startServer starts a command that listens on loopback, and returns the URL that it prints.
func (b *bench) startServer(args ...string) (server *exec.Cmd, url string, err error) {
	server = b.command(b.sluice, append(args, "--listen", "127.0.0.1:0", "--json")...)
	stdout, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return nil, "", err
	}
	var said struct{ URL string }
	err = json.NewDecoder(stdout).Decode(&said)
	return server, said.URL, err
}

func get(url string) (c cost, err error) {
	began := time.Now()
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, url, nil)
	if err != nil {
		return c, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return c, err
	}
	defer response.Body.Close()
	c.stdout, err = io.ReadAll(response.Body)
	c.wall = time.Since(began)
	return c, err
}
