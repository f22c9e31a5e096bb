// Command bench measures sluice as a user runs it: whole commands, with their
// defaults, beside their peers. docs/performance.md says how to read it.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// bench is where the programs and the scratch folder are.
type bench struct {
	root, sluice, tools, work string
	// release is the last release's binary.
	release        string
	soakFor        time.Duration
	events, runs   int
	only           string
	quick, noPeers bool
}

var suites = []struct {
	name      string
	run       func(*bench) error
	byDefault bool
}{
	{"speed", (*bench).speed, true},
	{"routes", (*bench).routes, true},
	{"current", (*bench).current, true},
	{"answers", (*bench).answers, true},
	{"start-up", (*bench).startUp, true},
	{"memory", (*bench).memory, true},
	{"commits", (*bench).commits, true},
	{"triage", (*bench).triage, true},
	{"sizing", (*bench).sizing, true},
	{"backlog", (*bench).backlog, true},
	{"slow", (*bench).slow, true},
	{"mishaps", (*bench).mishaps, true},
	{"kills", (*bench).kills, true},
	{"latency", (*bench).latency, true},
	{"streams", (*bench).streams, true},
	{"http", (*bench).posts, true},
	{"profile", (*bench).profile, false},
	{"chart", (*bench).chart, false},
	{"soak", (*bench).soak, false},
}

func main() {
	log.SetFlags(0)
	var b bench
	flag.StringVar(&b.sluice, "sluice", "bin/sluice", "the program")
	flag.StringVar(&b.release, "release", "", "the last release's program, which takes turns with it in the suites speed and start-up")
	flag.StringVar(&b.tools, "tools", "", "the folder in which make has installed the peers")
	flag.StringVar(&b.work, "work", "build/bench", "a scratch folder, which is emptied")
	flag.IntVar(&b.events, "events", 5_000_000, "events in the main workload")
	flag.IntVar(&b.runs, "runs", 3, "runs of each command, of which the median counts")
	flag.DurationVar(&b.soakFor, "soak-for", 15*time.Minute, "how long the soak takes")
	flag.StringVar(&b.only, "only", "", "the workloads of the suites speed, routes and current to run, between commas")
	flag.BoolVar(&b.quick, "quick", false, "in speed, current and backlog, leave out Flink SQL and Kafka Connect, which take minutes")
	flag.BoolVar(&b.noPeers, "no-peers", false, "in the suite speed, compare only with the release")
	records := flag.String("consume", "", "only be the bare consumer, for this many records")
	flag.Parse()
	run := func() error { return b.run(flag.Args()) }
	if *records != "" {
		run = func() error { return consume(*records) }
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run(names []string) (err error) {
	for _, path := range []*string{&b.root, &b.sluice, &b.release, &b.tools, &b.work} {
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
	}
	var known []string
	for _, suite := range suites {
		known = append(known, suite.name)
	}
	if i := slices.IndexFunc(names, func(name string) bool { return !slices.Contains(known, name) }); i >= 0 {
		return fmt.Errorf("unknown suite %q; there are %s", names[i], strings.Join(known, ", "))
	}
	for _, suite := range suites {
		if !slices.Contains(names, suite.name) && (len(names) > 0 || !suite.byDefault) {
			continue
		}
		if err := errors.Join(os.RemoveAll(b.work), os.MkdirAll(b.work, 0o777)); err != nil {
			return err
		}
		fmt.Printf("\n## %s\n\n", suite.name)
		if err := suite.run(b); err != nil {
			return fmt.Errorf("%s: %w", suite.name, err)
		}
		if err := os.RemoveAll(b.work); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) path(name string) string { return filepath.Join(b.work, name) }
