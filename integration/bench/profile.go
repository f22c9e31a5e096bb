package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/google/pprof/profile"

	"github.com/sluice/sluice/internal/cli"
)

var profiled = []string{"orders", "shuffled", "gzip", "dedupe", "avro", "protobuf", "csv", "half-fail"}

// profile writes the one that guides the compiler in a release's build, from ingests within this process.
func (b *bench) profile() error {
	beam.Init()
	if err := b.writeWorkload(b.events, 30); err != nil {
		return err
	}
	var all []*profile.Profile
	for _, w := range workloads() {
		if !slices.Contains(profiled, w.name) {
			continue
		}
		own, err := b.profileOf(w)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		all = append(all, own)
	}
	merged, err := profile.Merge(all)
	if err != nil {
		return err
	}
	// The compiler goes by names and lines, and the paths are this machine's.
	for _, f := range merged.Function {
		f.Filename = ""
	}
	for _, m := range merged.Mapping {
		m.File = ""
	}
	var out bytes.Buffer
	return errors.Join(merged.Write(&out), os.WriteFile(filepath.Join(b.root, "cmd/sluice/cpu.pgo"), out.Bytes(), 0o666))
}

func (b *bench) profileOf(w workload) (*profile.Profile, error) {
	err := errors.Join(b.discardOutput(), b.writeContract(w.contract))
	if w.write != nil {
		err = errors.Join(err, w.write(b, b.events))
	}
	var taken, said bytes.Buffer
	if err := errors.Join(err, pprof.StartCPUProfile(&taken)); err != nil {
		return nil, err
	}
	args := []string{"ingest", b.path("orders.yaml"), b.path(w.input), "--warehouse", b.path("out")}
	exit := cli.Run(context.Background(), args, cli.Env{Stdout: io.Discard, Stderr: &said})
	if pprof.StopCPUProfile(); exit != 0 {
		return nil, errors.New(said.String())
	}
	return profile.Parse(&taken)
}
