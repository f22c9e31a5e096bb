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

// flinkJob returns the command that runs the example's job, with more lines of Flink's configuration and more edits to its text.
func (b *bench) flinkJob(warehouse, input, configuration string, edits ...string) (*exec.Cmd, error) {
	example, err := os.ReadFile(filepath.Join(b.root, "examples/from-flink/job.sql"))
	edits = append(edits, "/lake", b.path(warehouse), "/orders.jsonl", b.path(input))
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

// startFlinkFollower runs the job in streaming mode on a topic, from its latest checkpoint.
func (b *bench) startFlinkFollower(topic string) (*process, error) {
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
	job, err := b.flinkJob("peer", "", configuration,
		"CREATE DATABASE", "CREATE DATABASE IF NOT EXISTS", "CREATE TABLE", "CREATE TABLE IF NOT EXISTS",
		"'filesystem', 'path' = 'file:///orders.jsonl'",
		"'kafka', 'topic' = '"+topic+"', 'properties.bootstrap.servers' = '"+broker+"', 'scan.startup.mode' = 'earliest-offset'")
	if err != nil {
		return nil, err
	}
	return start(job)
}
