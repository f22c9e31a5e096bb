package harness

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/linkedin/goavro/v2"

	"github.com/sluice/sluice/internal/ops/erase"
)

// Batched is a wrapper of some events, with more keys before them.
func Batched(more, key string, events ...string) string {
	return fmt.Sprintf(`{%s%q:[%s]}`, more, key, strings.ReplaceAll(strings.TrimSpace(strings.Join(events, "")), "\n", ","))
}

// ForgetContracts leaves the warehouse as a sluice that kept no contract would.
func (s *Fixture) ForgetContracts() {
	for _, path := range s.Stored("/_contracts/") {
		s.Must(os.Remove(path))
	}
}

func (s *Fixture) Erase(args ...string) (r erase.Report) {
	s.Helper()
	stdout, _ := s.Command(0, "erase", append(args, "--json", "--reason", "a request")...)
	s.Must(json.Unmarshal([]byte(stdout), &r))
	return r
}

// plainly returns a file's bytes, and those of all zstd frames and Avro rows in it.
func (s *Fixture) plainly(path string) []byte {
	content, err := os.ReadFile(path)
	s.Must(err)
	all := bytes.Clone(content)
	for at := range content {
		if bytes.HasPrefix(content[at:], []byte("\x28\xb5\x2f\xfd")) {
			frames, err := zstd.NewReader(bytes.NewReader(content[at:]), zstd.WithDecoderConcurrency(1))
			s.Must(err)
			plain, _ := io.ReadAll(frames) // it ends at what follows the frame
			all = append(all, plain...)
			frames.Close()
		}
	}
	if rows, err := goavro.NewOCFReader(bytes.NewReader(content)); err == nil {
		for rows.Scan() {
			row, err := rows.Read()
			s.Must(err)
			all = fmt.Appendf(all, "%s", row)
		}
	}
	return all
}

// Holders lists the files of the warehouse that have the person's name, also as the base64 of a column's bound.
func (s *Fixture) Holders() (paths []string) {
	const text = "zz-person"
	for _, path := range s.Stored("") {
		if all := s.plainly(path); bytes.Contains(all, []byte(text)) ||
			bytes.Contains(all, []byte(base64.RawStdEncoding.EncodeToString([]byte(text[:len(text)/3*3])))) {
			paths = append(paths, strings.TrimPrefix(path, s.Dir))
		}
	}
	return paths
}

func Theirs(n int, key string) string {
	return fmt.Sprintf(`{"order_id":%d,%q:"zz-person","total":1,"event_ts":1700000000000}`+"\n", n, key)
}
