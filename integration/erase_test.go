package integration

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/klauspost/compress/zstd"
	"github.com/linkedin/goavro/v2"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ops/erase"
)

func (s *fixture) erase(args ...string) (r erase.Report) {
	s.Helper()
	stdout, _ := s.run(0, "erase", append(args, "--json", "--reason", "a request")...)
	s.must(json.Unmarshal([]byte(stdout), &r))
	return r
}

func (s *fixture) eraseJob(values, texts []string) func(*driver.Run) error {
	return func(run *driver.Run) error {
		subject, err := erase.NewSubject(run.Stream.Contract, values, texts)
		s.must(err)
		_, err = erase.Run(s.Context(), run, sources.Inputs{}, subject, false)
		return err
	}
}

// plainly returns a file's bytes, and those of all zstd frames and Avro rows in it.
func (s *fixture) plainly(path string) []byte {
	content, err := os.ReadFile(path)
	s.must(err)
	all := bytes.Clone(content)
	for at := range content {
		if bytes.HasPrefix(content[at:], []byte("\x28\xb5\x2f\xfd")) {
			frames, err := zstd.NewReader(bytes.NewReader(content[at:]), zstd.WithDecoderConcurrency(1))
			s.must(err)
			plain, _ := io.ReadAll(frames) // it ends at what follows the frame
			all = append(all, plain...)
			frames.Close()
		}
	}
	if rows, err := goavro.NewOCFReader(bytes.NewReader(content)); err == nil {
		for rows.Scan() {
			row, err := rows.Read()
			s.must(err)
			all = fmt.Appendf(all, "%s", row)
		}
	}
	return all
}

// holders lists the files of the warehouse that have the person's name, also as the base64 of a column's bound.
func (s *fixture) holders() (paths []string) {
	const text = "zz-person"
	for _, path := range s.stored("") {
		if all := s.plainly(path); bytes.Contains(all, []byte(text)) || bytes.Contains(all, []byte(base64.RawStdEncoding.EncodeToString([]byte(text[:len(text)/3*3])))) {
			paths = append(paths, strings.TrimPrefix(path, s.dir))
		}
	}
	return paths
}

func theirs(n int, key string) string {
	return fmt.Sprintf(`{"order_id":%d,%q:"zz-person","total":1,"event_ts":1700000000000}`+"\n", n, key)
}

func (s *fixture) hasOnePersonEverywhere() {
	s.contract(ordersYAML + "max_record_bytes: 300")
	s.stdin = orders(0, 10) + theirs(100, "user_id") + theirs(101, "userId") + theirs(102, "user_id")[:45] + "\n" + strings.Repeat(" ", 5000) + theirs(103, "user_id")
	s.ingest(10, 4, "-")
	s.ingest(10, 2, s.write("in", orders(10, 20)+theirs(104, "user_id")+theirs(105, "buyer")))
	s.replay(1, 5, "--all", "--jq", "select(.buyer) | .user_id = .buyer")
	s.maintain()
	s.stdin = theirs(106, "user_id") + order(21)
	s.run(0, "collect", "-")
}

func (s *fixture) hasForgottenThem() {
	s.Helper()
	if left := s.holders(); left != nil {
		s.Fatalf("they are still in %q", left)
	}
	s.ingest(1, 0)
	s.says(0, []string{"removed 3 facts and 4 closed dead letters", "All agrees"}, "audit", "--deep")
	s.rebuilds(19, 2, 7)
	if left := s.holders(); left != nil {
		s.Fatalf("a rebuild brought them back in %q", left)
	}
}

func TestEraseLeavesNoCopy(t *testing.T) {
	for _, subject := range [][]string{{"--where", "user_id=zz-person"}, {"--text", "zz-pers"}} {
		s := newFixture(t)
		s.hasOnePersonEverywhere()
		before := s.holders()
		dry := s.erase(append(subject, "--dry-run")...)
		if len(before) < 10 || !slices.Equal(before, s.holders()) {
			t.Fatalf("they were in %q, or a dry run changed that", before)
		}
		for _, r := range []erase.Report{dry, s.erase(subject...)} {
			if r.Facts != 3 || r.DeadLetters != 4 || r.Archived != 5 || r.Oversize != 1 || !strings.Contains(r.Unreachable[0], "/in has 2 of the records") {
				t.Fatalf("%q: %+v", subject, r)
			}
		}
		s.hasForgottenThem()
	}
}

func TestAKilledErasureIsFinishedByTheNext(t *testing.T) {
	for i := 0; ; i += 26 {
		s, f := newFixture(t), &failure{i: i, crash: true, after: true}
		s.hasOnePersonEverywhere()
		_, err := s.intercepted(f.intercept, 0, s.eraseJob([]string{"user_id=zz-person"}, nil))
		if f.failed == "" {
			s.must(err)
			return
		}
		s.erase("--where", "user_id=zz-person")
		s.hasForgottenThem()
	}
}

func TestEraseFindsAFactByTextThatNoColumnHas(t *testing.T) {
	for _, more := range []string{"", "lineage: true"} {
		s := newFixture(t)
		s.contract(ordersYAML + more)
		s.stdin = order(1) + strings.Replace(order(1), "{", `{"mail":"jo\u0040example.com",`, 1) + order(2)
		s.ingest(3, 0, "-")
		if r := s.erase("--text", "jo@example.com"); r.Facts != 1 || r.Archived != 1 || s.erase("--text", "jo@example.com").Facts != 0 {
			t.Errorf("%+v", r)
		}
		s.has("facts", "order_id", "1", "2")
		s.balances()
	}
}

func TestEraseByANumberTakesNoOtherKeysNumber(t *testing.T) {
	s := newFixture(t)
	s.ingest(1, 3, s.write("in", order(7)+`{"orderId":7}`+"\n"+`{"total":7,"order_id":77}`+"\n"+`{"orderId":71,"x":"7"`+"\n"))
	if r := s.erase("--where", "order_id=7"); r.Facts != 1 || r.DeadLetters != 1 || len(s.lines("dlq")) != 2 {
		t.Errorf("%+v", r)
	}
}

func TestEraseNamesWhatATagKeeps(t *testing.T) {
	s := newFixture(t)
	s.ingest(1, 0, s.write("in", theirs(1, "user_id")))
	facts := s.table("facts")
	embedded, err := lake.NewEmbedded(s.config.Warehouse)
	s.must(err)
	defer embedded.(io.Closer).Close()
	_, _, err = embedded.CommitTable(t.Context(), facts.Identifier(), nil, []table.Update{table.NewSetSnapshotRefUpdate("kept", facts.CurrentSnapshot().SnapshotID, table.TagRef, 0, 0, 0)})
	s.must(err)
	s.says(0, []string{"a file of shop.facts that a tag or branch keeps"}, "erase", "--text", "zz-person", "--reason", "r")
	if len(s.stored("facts/data")) != 1 {
		t.Error("the tag's file is gone")
	}
}

func TestEraseRefusesASlip(t *testing.T) {
	s := newFixture(t)
	for text, args := range map[string][]string{
		"say whose":          {"--reason", "r"},
		"say why":            {"--text", "abcd"},
		"other people's":     {"--text", "", "--reason", "r"},
		"COLUMN=VALUE":       {"--where", "user_id=", "--reason", "r"},
		`"user_id"?`:         {"--where", "userid=x", "--reason", "r"},
		"does not fit":       {"--where", "order_id=x", "--reason", "r"},
		"the reason is kept": {"--text", "abcd", "--reason", "abcd asked"},
	} {
		s.fails(2, text, "erase", args...)
	}
}

func TestEraseByANestedIDTakesNoOtherID(t *testing.T) {
	s := newFixture(t)
	s.contract("fields: {id: long, buyer: {type: long, from: customer.id, optional: true}}")
	s.ingest(2, 2, s.write("in", `{"id":7}
{"id":1,"customer":{"id":7}}
{"id":2,"customer":{"home":{"id":1},"id":7,
{"id":7,"customer":{"home":{"id":7},"id":8,
`))
	if r := s.erase("--where", "buyer=7"); r.Facts != 1 || r.DeadLetters != 1 {
		t.Errorf("%+v", r)
	}
	s.has("facts", "id", "7")
}

func TestEraseReachesFilesOutsideTheTablesFolder(t *testing.T) {
	s := newFixture(t)
	s.ingest(1, 0, s.write("in", order(1)))
	s.must(s.table("facts").SetProperties(t.Context(), map[string]string{table.WriteDataPathKey: "file://" + s.path("warehouse/elsewhere")}))
	s.ingest(1, 0, s.append("in", theirs(2, "user_id")))
	s.says(0, []string{"may share that folder", "have yet to land"}, "erase", s.append("in", order(3)), "--text", "zz-person", "--reason", "r")
	if left := s.holders(); left != nil {
		t.Errorf("they are still in %q", left)
	}
}

func TestAnErasureWhoseCommitsGoWrongTakesJustTheirRows(t *testing.T) {
	s := newFixture(t)
	mailed := func(n int) string { return strings.Replace(order(n), "{", `{"mail":"jo@example.com",`, 1) }
	s.stdin = order(1) + mailed(1) + mailed(2)
	s.ingest(3, 0, "-")
	former, commits := s.stored("facts/data")[0], 0
	_, err := s.intercepted(func(name string, run func() error) error {
		if !strings.HasPrefix(name, "commit") || !strings.Contains(name, "facts") {
			return run()
		} else if commits++; commits == 1 { // the swap lands all the same, and the purge does not
			s.must(run())
		}
		return errInjected
	}, 0, s.eraseJob(nil, []string{"jo@example.com"}))
	if s.erase("--text", "jo@example.com"); err == nil || slices.Contains(s.stored("facts/data"), former) {
		t.Errorf("after %v, there are %q", err, s.stored("facts/data"))
	}
	s.has("facts", "order_id", "1")
	s.balances()
}
