package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// The tables of the example's job.
const flinkFacts, flinkLetters = "fact_order_ingested", "dlq_order_completed"

// flinkJob returns the command that runs the example's job, with some more lines of Flink's configuration.
func (b *bench) flinkJob(warehouse, input, configuration string) (*exec.Cmd, error) {
	example, err := os.ReadFile(filepath.Join(b.root, "examples/from-flink/job.sql"))
	edits := []string{"/lake", b.path(warehouse), "/orders.jsonl", b.path(input)}
	if configuration != "" {
		edits = append(edits, "CREATE DATABASE", "CREATE DATABASE IF NOT EXISTS", "CREATE TABLE", "CREATE TABLE IF NOT EXISTS",
			"'format' = 'raw'", "'format' = 'raw', 'source.monitor-interval' = '1s'")
	}
	command := b.command(filepath.Join(b.root, "integration/servers/flinksql.sh"), "job.sql", configuration)
	return command, errors.Join(err, os.WriteFile(b.path("job.sql"), []byte(strings.NewReplacer(edits...).Replace(string(example))), 0o666))
}

func (b *bench) flinkSQL(w workload, _ int) (cost, error) {
	job, err := b.flinkJob("out", w.input, "")
	if err != nil {
		return cost{}, err
	}
	return measure(job)
}

// startFlinkFollower runs the job in streaming mode on a folder, from its latest checkpoint.
func (b *bench) startFlinkFollower() (*process, error) {
	configuration := "execution.runtime-mode: streaming\nexecution.checkpointing.interval: 3s\n" +
		"execution.checkpointing.externalized-checkpoint-retention: RETAIN_ON_CANCELLATION\n" +
		"execution.checkpointing.dir: file://" + b.path("checkpoints") + "\n"
	checkpoints, _ := filepath.Glob(b.path("checkpoints/*/chk-*/_metadata")) // the pattern is valid
	var latest string
	var at time.Time
	for _, path := range checkpoints {
		if info, err := os.Stat(path); err == nil && info.ModTime().After(at) {
			latest, at = path, info.ModTime()
		}
	}
	if latest != "" {
		configuration += "execution.state-recovery.path: file://" + filepath.Dir(latest) + "\n"
	}
	job, err := b.flinkJob("peer", "input", configuration)
	if err != nil {
		return nil, err
	}
	return start(job)
}
