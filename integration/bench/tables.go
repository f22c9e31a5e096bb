package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// peerMetadata returns the latest metadata file of a table in the peers' Hadoop catalog.
func (b *bench) peerMetadata(table string) string {
	folder := b.path("peer/shop/" + table + "/metadata/")
	version, _ := os.ReadFile(folder + "/version-hint.text") // without it, reading the result fails
	return folder + "/v" + strings.TrimSpace(string(version)) + ".metadata.json"
}

// ownMetadata returns the latest metadata file of a table in sluice's warehouse.
func (b *bench) ownMetadata(table string) string {
	files, _ := filepath.Glob(b.path("out/shop/" + table + "/metadata/0*.metadata.json")) // the pattern is valid
	return append([]string{""}, files...)[len(files)]
}

func (b *bench) peerRows(table string) int64 { return rowsIn(b.peerMetadata(table)) }

// rowsIn is 0 for a metadata file that is not there, or not yet whole.
func rowsIn(path string) (rows int64) {
	var metadata struct {
		Current   int64 `json:"current-snapshot-id"`
		Snapshots []struct {
			ID      int64 `json:"snapshot-id"`
			Summary map[string]string
		}
	}
	text, _ := os.ReadFile(path)
	_ = json.Unmarshal(text, &metadata)
	for _, s := range metadata.Snapshots {
		if s.ID == metadata.Current {
			rows, _ = strconv.ParseInt(s.Summary["total-records"], 10, 64)
		}
	}
	return rows
}

// query returns what DuckDB's SQL makes of a table t, as PyIceberg reads it.
func (b *bench) query(metadata, sql string) (string, error) {
	c, err := b.python("bench_table.py", metadata, sql)
	return strings.TrimSpace(string(c.stdout)), err
}
