package erase_test

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ops/erase"
	"github.com/sluice/sluice/internal/stream"
)

func eraseJob(s *harness.Fixture, values, texts []string) func(*driver.Run) error {
	return func(run *driver.Run) error {
		subject, err := erase.NewSubject(run.Stream.Contract, stream.Snapshot{}, values, texts)
		s.Must(err)
		_, err = erase.Run(s.Context(), run, sources.Inputs{}, subject, false)
		return err
	}
}

func hasOnePersonEverywhere(s *harness.Fixture) {
	s.Contract(harness.OrdersYAML + "max_record_bytes: 300")
	s.Stdin = harness.Orders(0, 10) + harness.Theirs(100, "user_id") + harness.Theirs(101,
		"userId") + harness.Theirs(102, "user_id")[:45] + "\n" + strings.Repeat(" ", 5000) + harness.Theirs(103, "user_id")
	s.Ingest(10, 4, "-")
	s.Ingest(10, 2, s.Write("in", harness.Orders(10, 20)+harness.Theirs(104, "user_id")+harness.Theirs(105, "buyer")))
	s.Replay(1, 5, "--all", "--jq", "select(.buyer) | .user_id = .buyer")
	s.Maintain()
	s.Stdin = harness.Theirs(106, "user_id") + harness.Order(21)
	s.Command(0, "collect", "-")
}

func hasForgottenThem(s *harness.Fixture) {
	s.Helper()
	if left := s.Holders(); left != nil {
		s.Fatalf("they are still in %q", left)
	}
	s.Ingest(1, 0)
	s.Says(0, []string{"removed 3 facts and 4 closed dead letters", "All agrees"}, "audit", "--deep")
	s.Rebuilds(19, 2, 7)
	if left := s.Holders(); left != nil {
		s.Fatalf("a rebuild brought them back in %q", left)
	}
}

func TestEraseLeavesNoCopy(t *testing.T) {
	for _, subject := range [][]string{{"--where", "user_id=zz-person"}, {"--text", "zz-pers"}} {
		s := harness.NewFixture(t)
		hasOnePersonEverywhere(s)
		before := s.Holders()
		dry := s.Erase(append(subject, "--dry-run")...)
		if len(before) < 10 || !slices.Equal(before, s.Holders()) {
			t.Fatalf("they were in %q, or a dry run changed that", before)
		}
		for _, r := range []erase.Report{dry, s.Erase(subject...)} {
			if r.Facts != 3 || r.DeadLetters != 4 || r.Archived != 5 || r.Oversize != 1 ||
				!strings.Contains(r.Unreachable[0], "/in has 2 of the records") {
				t.Fatalf("%q: %+v", subject, r)
			}
		}
		hasForgottenThem(s)
	}
}

func TestAKilledErasureIsFinishedByTheNext(t *testing.T) {
	for i := 0; ; i += 26 {
		s, f := harness.NewFixture(t), &harness.Failure{I: i, Crash: true, After: true}
		hasOnePersonEverywhere(s)
		_, err := s.Intercepted(f.Intercept, 0, eraseJob(s, []string{"user_id=zz-person"}, nil))
		if f.Failed == "" {
			s.Must(err)
			return
		}
		s.Erase("--where", "user_id=zz-person")
		hasForgottenThem(s)
	}
}

func TestEraseFindsAFactByTextThatNoColumnHas(t *testing.T) {
	for _, more := range []string{"", "lineage: true"} {
		s := harness.NewFixture(t)
		s.Contract(harness.OrdersYAML + more)
		s.Stdin = harness.Order(1) + strings.Replace(harness.Order(1), "{", `{"mail":"jo\u0040example.com",`, 1) + harness.Order(2)
		s.Ingest(3, 0, "-")
		if r := s.Erase("--text", "jo@example.com"); r.Facts != 1 || r.Archived != 1 || s.Erase("--text", "jo@example.com").Facts != 0 {
			t.Errorf("%+v", r)
		}
		s.Has("facts", "order_id", "1", "2")
		s.Balances()
	}
}

func TestEraseByANumberTakesNoOtherKeysNumber(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(1, 3, s.Write("in", harness.Order(7)+`{"orderId":7}`+"\n"+`{"total":7,"order_id":77}`+"\n"+`{"orderId":71,"x":"7"`+"\n"))
	if r := s.Erase("--where", "order_id=7"); r.Facts != 1 || r.DeadLetters != 1 || len(s.Lines("dlq")) != 2 {
		t.Errorf("%+v", r)
	}
}

func TestEraseNamesWhatATagKeeps(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(1, 0, s.Write("in", harness.Theirs(1, "user_id")))
	facts := s.Table("facts")
	embedded, err := lake.NewEmbedded(s.Config.Warehouse)
	s.Must(err)
	defer embedded.(io.Closer).Close()
	_, _, err = embedded.CommitTable(t.Context(), facts.Identifier(), nil,
		[]table.Update{table.NewSetSnapshotRefUpdate("kept", facts.CurrentSnapshot().SnapshotID, table.TagRef, 0, 0, 0)})
	s.Must(err)
	s.Says(0, []string{"a file of shop.facts that a tag or branch keeps"}, "erase", "--text", "zz-person", "--reason", "r")
	if len(s.Stored("facts/data")) != 1 {
		t.Error("the tag's file is gone")
	}
}

func TestEraseRefusesASlip(t *testing.T) {
	s := harness.NewFixture(t)
	for text, args := range map[string][]string{
		"say whose":          {"--reason", "r"},
		"say why":            {"--text", "abcd"},
		"other people's":     {"--text", "", "--reason", "r"},
		"COLUMN=VALUE":       {"--where", "user_id=", "--reason", "r"},
		`"user_id"?`:         {"--where", "userid=x", "--reason", "r"},
		"does not fit":       {"--where", "order_id=x", "--reason", "r"},
		"the reason is kept": {"--text", "abcd", "--reason", "abcd asked"},
	} {
		s.Fails(2, text, "erase", args...)
	}
}

func TestEraseByANestedIDTakesNoOtherID(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {id: long, buyer: {type: long, from: customer.id, optional: true}}")
	s.Ingest(2, 2, s.Write("in", `{"id":7}
{"id":1,"customer":{"id":7}}
{"id":2,"customer":{"home":{"id":1},"id":7,
{"id":7,"customer":{"home":{"id":7},"id":8,
`))
	if r := s.Erase("--where", "buyer=7"); r.Facts != 1 || r.DeadLetters != 1 {
		t.Errorf("%+v", r)
	}
	s.Has("facts", "id", "7")
}

func TestEraseReachesFilesOutsideTheTablesFolder(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(1, 0, s.Write("in", harness.Order(1)))
	s.Must(s.Table("facts").SetProperties(t.Context(),
		map[string]string{table.WriteDataPathKey: "file://" + s.Path("warehouse/elsewhere")}))
	s.Ingest(1, 0, s.Append("in", harness.Theirs(2, "user_id")))
	s.Says(0, []string{"may share that folder", "have yet to land"}, "erase",
		s.Append("in", harness.Order(3)), "--text", "zz-person", "--reason", "r")
	if left := s.Holders(); left != nil {
		t.Errorf("they are still in %q", left)
	}
}

func TestAnErasureWhoseCommitsGoWrongTakesJustTheirRows(t *testing.T) {
	s := harness.NewFixture(t)
	mailed := func(n int) string { return strings.Replace(harness.Order(n), "{", `{"mail":"jo@example.com",`, 1) }
	s.Stdin = harness.Order(1) + mailed(1) + mailed(2)
	s.Ingest(3, 0, "-")
	former, commits := s.Stored("facts/data")[0], 0
	_, err := s.Intercepted(func(name string, run func() error) error {
		if !strings.HasPrefix(name, "commit") || !strings.Contains(name, "facts") {
			return run()
		} else if commits++; commits == 1 { // the swap lands all the same, and the purge does not
			s.Must(run())
		}
		return harness.ErrInjected
	}, 0, eraseJob(s, nil, []string{"jo@example.com"}))
	s.Erase("--text", "jo@example.com")
	if err == nil || slices.Contains(s.Stored("facts/data"), former) {
		t.Errorf("after %v, there are %q", err, s.Stored("facts/data"))
	}
	s.Has("facts", "order_id", "1")
	s.Balances()
}
