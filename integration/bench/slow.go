package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// What a cloud's catalog and store take.
const commitDelay, requestDelay = 300 * time.Millisecond, 30 * time.Millisecond

const storePort, storeConsolePort, catalogPort, storeKey, storeSecret = "29000", "29001", "29181", "bench", "for-benchmarks"

// slowLake is MinIO and Iceberg's REST catalog, each behind a proxy that can hold requests up.
type slowLake struct {
	*bench
	isSlow atomic.Bool
	flags  []string
	// namespaces counts those that were used, since each run takes a new one.
	namespaces int
}

func (l *slowLake) proxy(port string) *httptest.Server {
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:" + port})
	forward.Transport = &http.Transport{MaxIdleConnsPerHost: 256}
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isCommit := port == catalogPort && r.Method == http.MethodPost; l.isSlow.Load() && isCommit {
			time.Sleep(commitDelay)
		} else if l.isSlow.Load() {
			time.Sleep(requestDelay)
		}
		forward.ServeHTTP(w, r)
	}))
}

func (b *bench) serve(port string, environment []string, program string, args ...string) (*process, error) {
	command := b.command(program, args...)
	command.Env = append(os.Environ(), environment...)
	p, err := start(command)
	if err != nil {
		return nil, err
	}
	return p, p.await(time.Minute, func() bool {
		connection, err := new(net.Dialer).DialContext(context.Background(), "tcp", "127.0.0.1:"+port)
		return err == nil && connection.Close() == nil
	})
}

func (b *bench) withSlowLake(run func(*slowLake) error) error {
	servers := filepath.Join(b.root, "integration/servers")
	jars, err := measure(b.command(servers+"/jars.sh", "rest"))
	if err := errors.Join(err, os.MkdirAll(b.path("minio/lake"), 0o777)); err != nil { // a folder is a bucket
		return err
	}
	store, err1 := b.serve(storePort,
		[]string{
			"HOME=" + b.work, "MINIO_ROOT_USER=" + storeKey, "MINIO_ROOT_PASSWORD=" + storeSecret, "MINIO_BROWSER=off", "MINIO_UPDATE=off",
		},
		filepath.Join(b.tools, "conda/bin/minio"), "server", "--address", "127.0.0.1:"+storePort,
		"--console-address", "127.0.0.1:"+storeConsolePort, "minio")
	catalog, err2 := b.serve(catalogPort,
		[]string{"AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=" + storeKey, "AWS_SECRET_ACCESS_KEY=" + storeSecret},
		"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", strings.TrimSpace(string(jars.stdout))+"/*",
		"org.eclipse.jetty.xml.XmlConfiguration", "port="+catalogPort, "database=rest.db", "warehouse=s3://lake/rest",
		"s3=http://127.0.0.1:"+storePort, servers+"/rest.xml")
	for _, p := range []*process{store, catalog} {
		if p != nil {
			defer p.kill()
		}
	}
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	l := &slowLake{bench: b}
	toStore, toCatalog := l.proxy(storePort), l.proxy(catalogPort)
	defer toStore.Close()
	defer toCatalog.Close()
	l.flags = []string{"--catalog", toCatalog.URL, "--warehouse", "s3://lake/rest"}
	for _, option := range []string{"s3.endpoint=" + toStore.URL, "s3.access-key-id=" + storeKey, "s3.secret-access-key=" + storeSecret} {
		l.flags = append(l.flags, "--catalog-option", option)
	}
	return run(l)
}

// land times an ingest into tables that an ingest of other events has just made. It also returns the time that sluice reports.
func (l *slowLake) land(isSlow bool, contract, first, input string, events int) (c cost, seconds float64, err error) {
	l.namespaces++
	contract = strings.ReplaceAll(contract, "shop.", fmt.Sprint("shop", l.namespaces, "."))
	if err := os.WriteFile(l.path("slow.yaml"), []byte(contract), 0o666); err != nil {
		return c, 0, err
	}
	for i, source := range []string{first, input} {
		l.isSlow.Store(isSlow && i > 0)
		if c, err = measure(l.command(l.sluice, append([]string{"ingest", "slow.yaml", source, "--json"}, l.flags...)...)); err != nil {
			return c, 0, err
		}
	}
	var report struct {
		Events  int
		Seconds float64
	}
	if err := json.Unmarshal(c.stdout, &report); err != nil || report.Events != events {
		return c, 0, fmt.Errorf("expected %d events, but sluice said %s", events, c.stdout)
	}
	return c, report.Seconds, nil
}

// slow compares landing with and without the delays of a cloud.
func (b *bench) slow() error {
	return b.withSlowLake(func(l *slowLake) error { return errors.Join(l.manyTables(), l.backlog()) })
}

func (l *slowLake) backlog() error {
	events := 10 * l.events
	if err := errors.Join(l.writeWorkload(events, 30), os.WriteFile(l.path("empty"), nil, 0o666)); err != nil {
		return err
	}
	var costs [2][]cost
	for range l.runs {
		for i := range costs {
			c, _, err := l.land(i == 1, ordersContract, "empty", "orders.jsonl", events)
			if err != nil {
				return err
			}
			costs[i] = append(costs[i], c)
		}
	}
	quick, slow := median(costs[0]), median(costs[1])
	printHeader("a backlog of "+fmt.Sprint(events)+" orders", "wall s", "CPU s", "peak MiB", "time, as a multiple")
	fmt.Printf("| without delays | %s | 1.00 |\n| with delays | %s | %.2f |\n", quick, slow, slow.wall.Seconds()/quick.wall.Seconds())
	return nil
}

func (l *slowLake) manyTables() error {
	const events = 1000
	var medians []float64
	for _, types := range []int{1, 20} {
		maker := newOrderMaker(1)
		maker.style = typed(types)
		for _, name := range []string{"first", "second"} {
			if err := l.create(name, func(out io.Writer) error { return maker.write(out, events) }); err != nil {
				return err
			}
		}
		times := make([]float64, l.runs)
		for run := range times {
			var err error
			if _, times[run], err = l.land(true, routedContract, "first", "second", events); err != nil {
				return err
			}
		}
		medians = append(medians, slices.Sorted(slices.Values(times))[len(times)/2])
	}
	fmt.Printf("With delays, landing %d events takes %.2f s in one table and %.2f s in 20: %.2f times.\n\n",
		events, medians[0], medians[1], medians[1]/medians[0])
	return nil
}
