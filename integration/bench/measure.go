package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"
)

// cost is what one run of a command took, and what it printed.
type cost struct {
	wall, cpu time.Duration
	peakBytes int64
	stdout    []byte
}

func (c cost) String() string {
	return fmt.Sprintf("%.2f | %.2f | %d", c.wall.Seconds(), c.cpu.Seconds(), c.peakBytes>>20)
}

func (b *bench) command(program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(context.Background(), program, args...)
	command.Dir = b.work
	return command
}

func measure(command *exec.Cmd) (cost, error) {
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	forgetOwnPeak()
	began := time.Now()
	if err := command.Run(); err != nil {
		return cost{}, fmt.Errorf("%s: %w\n%s", command, err, &stderr)
	}
	c := costOf(command.ProcessState, time.Since(began))
	c.stdout = stdout.Bytes()
	return c, nil
}

// forgetOwnPeak is for Linux, where a child's peak of memory is at least its parent's.
func forgetOwnPeak() {
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0) // other systems have no such file
}

func costOf(p *os.ProcessState, wall time.Duration) cost {
	return cost{wall: wall, cpu: p.UserTime() + p.SystemTime(), peakBytes: peakBytesOf(p)}
}

// printHeader begins a table in Markdown.
func printHeader(columns ...string) {
	fmt.Printf("| %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat(" --- |", len(columns)))
}

func median(costs []cost) cost {
	slices.SortFunc(costs, func(a, b cost) int { return cmp.Compare(a.wall, b.wall) })
	return costs[len(costs)/2]
}

// discardOutput empties the last run's files, and moves them aside until the suite ends. Were they deleted,
// ext4 without a journal would step over their inodes for each new file, and so charge a run for the one before it.
func (b *bench) discardOutput() error {
	aside := b.path("discarded-" + rand.Text())
	if err := os.Rename(b.path("out"), aside); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return filepath.WalkDir(aside, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return os.Truncate(path, 0)
	})
}

// ingest runs sluice on a new warehouse, and checks that it saw all events.
func (b *bench) ingest(events int, args ...string) (cost, error) {
	if err := b.discardOutput(); err != nil {
		return cost{}, err
	}
	return b.ingestMore(events, args...)
}

// ingestMore keeps the warehouse as it is.
func (b *bench) ingestMore(events int, args ...string) (cost, error) {
	c, err := measure(b.command(b.sluice, append([]string{"ingest", "--json", "--warehouse", "out"}, args...)...))
	if err != nil {
		return c, err
	}
	var report struct{ Events int }
	if err := json.Unmarshal(c.stdout, &report); err != nil || report.Events != events {
		return c, fmt.Errorf("expected %d events, but sluice said %s", events, c.stdout)
	}
	return c, nil
}

func (b *bench) duckdb(args ...string) (cost, error) { return b.python("bench_duckdb.py", args...) }

func (b *bench) python(script string, args ...string) (cost, error) {
	path := filepath.Join(b.root, "integration/python", script)
	return measure(b.command(filepath.Join(b.tools, "venv/bin/python"), append([]string{"-B", path}, args...)...))
}

// output describes the Parquet files under a folder, but for the ledger's.
func (b *bench) output(folder string) (description string, err error) {
	var files, size int64
	err = filepath.Walk(b.path(folder), func(path string, info fs.FileInfo, err error) error {
		if err == nil && strings.HasSuffix(path, ".parquet") && !strings.Contains(path, "_ledger") {
			files, size = files+1, size+info.Size()
		}
		return err
	})
	return fmt.Sprintf("%.1f | %d", float64(size)/(1<<20), files), err
}

func peakBytesOf(p *os.ProcessState) int64 {
	peak := p.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "linux" {
		return peak << 10
	}
	return peak
}
