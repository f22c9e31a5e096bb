package cli_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/stream"
)

func finds(s *harness.Fixture, facts, deadLetters int, args ...string) {
	s.Helper()
	stdout, _ := s.Command(0, "find", append(args, "--json")...)
	var r map[string]json.RawMessage
	var rows, letters []any
	s.Must(json.Unmarshal([]byte(stdout), &r))
	s.Must(json.Unmarshal(r["facts"], &rows))
	s.Must(json.Unmarshal(r["dead_letters"], &letters))
	if len(rows) != facts || len(letters) != deadLetters {
		s.Fatalf("find %q gave %d facts and %d dead letters, not %d and %d", args, len(rows), len(letters), facts, deadLetters)
	}
}

func TestFind(t *testing.T) {
	s := harness.NewFixture(t)
	finds(s, 0, 0)
	s.Ingest(90, 10, s.Append("in", harness.Orders(0, 100)))
	s.Ingest(90, 10, s.Append("in", harness.Orders(100, 200)))
	finds(s, 1, 0, "--where", "order_id=17")
	finds(s, 0, 1, "--where", "order_id=20")
	finds(s, 2, 0, "--where", "user_id=u17")
	finds(s, 0, 0, "--where", "order_id=200")
	finds(s, 180, 20, "--where", "total=12.500", "--limit", "0")
	finds(s, 100, 0, "--where", "event_time=2023-11-15T23:13:20+01:00", "--limit", "0")
	finds(s, 3, 3, "--limit", "3")
	s.Says(0, []string{`"order_id":19`, "There are more"}, "find", "--limit", "1")
	s.Replay(20, 0, "--all", "--jq", harness.AddUser)
	s.Says(0, []string{`"order_id":20`, "recovered", harness.AddUser}, "find", "--where", "order_id=20")
	s.Fails(2, `"order_id"`, "find", "--where", "orderid=1")
	s.Fails(2, "order_id", "find", "--where", "order_id=one")
}

func completeThrough(s *harness.Fixture) time.Time {
	through, _ := time.Parse(time.RFC3339, s.Table("facts").Properties()[stream.CompleteThroughKey])
	return through
}

func TestTheWatermarkNeverRunsAheadAndOutlastsUpkeep(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "source: in\n")
	s.Write("in/b", harness.Orders(11, 20))
	s.Ingest(9, 0, s.Write("in/a", harness.Orders(1, 10)))
	if through := completeThrough(s); !through.IsZero() {
		t.Fatalf("complete through %s, though a file has not landed", through)
	}
	s.Fails(3, "yet to land", "wait", "--through", "now")
	before := time.Now().Truncate(time.Millisecond)
	s.Ingest(9, 0, s.Path("in/b"))
	through := completeThrough(s)
	if through.Before(before) || through.After(time.Now()) {
		t.Fatalf("complete through %s after an ingest at %s", through, before)
	}
	s.Append("in/a", harness.Order(10))
	s.Maintain()
	s.Command(0, "wait", "--through", through.Format(time.RFC3339Nano))
	s.Fails(3, "yet to land", "wait", "--through", "now", "--timeout", "300ms")
	s.Ingest(0, 1)
	s.Fails(3, "1 open dead letter", "wait", "--through", "now")
	s.Command(0, "wait", "--through", "now", "--max-open", "1")
	s.Fails(3, "has yet to come", "wait", "--through", "2999-01-01")
	s.Fails(2, "--through", "wait", "--through", "yesterdayish")
}

func TestAFileBesideTheUsualSourceMovesNoWatermark(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("in/a", harness.Orders(1, 10))
	s.Ingest(9, 0, s.Path("in"))
	through := completeThrough(s)
	s.Ingest(1, 0, s.Write("other", harness.Order(11)))
	if now := completeThrough(s); through.IsZero() || !now.Equal(through) {
		t.Errorf("complete through %s, and then %s", through, now)
	}
	s.Fails(3, "no file matches", "wait", s.Path("in/*.jsnl"), "--through", "now")
}

func TestWaitEndsOnceAFollowerHasLandedAll(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "source: in\n")
	s.Write("in/a", harness.Orders(1, 10))
	s.Write("in/idle", "")
	waiting := s.Start("wait", "--through", "now", "--timeout", "2m")
	follower := s.Follower()
	s.Exits(waiting, 0)
	if facts := len(s.Lines("facts")); facts != 9 {
		t.Errorf("wait ended at %d facts", facts)
	}
	s.Stops(follower, "")
}

const secret = "a-secret-of-some-length"

func TestComputeAndHash(t *testing.T) {
	t.Setenv("PEPPER", secret)
	s := harness.NewFixture(t)
	s.Contract(`fields:
  qty: int
  email: {type: string, hash: {secret_env: PEPPER}}
  domain: {type: string, compute: "event.email.split('@')[1]"}
  double: {type: long, compute: "qty * 2"}
rules: {is_address: "email.contains('.')"}
`)
	s.Ingest(1, 2, s.Write("in",
		`{"qty":2,"email":"jo@example.org"}`+"\n"+`{"qty":2,"email":"jo.example.org"}`+"\n"+`{"qty":2,"email":"jo@home"}`+"\n"))
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte("jo@example.org"))
	if got, want := s.Lines("facts")[0], fmt.Sprintf(`{"qty":2,"email":%q,"domain":"example.org","double":4}`,
		hex.EncodeToString(mac.Sum(nil))); got != want {
		t.Errorf("the fact is %s, not %s", got, want)
	}
	s.Says(0, []string{`"compute"`, "is_address"}, "dlq list", "--json")
	finds(s, 1, 0, "--where", "email=jo@example.org")
	s.Balances()
	s.Erase("--where", "email=jo@example.org")
	s.Has("facts", "email")
	t.Setenv("PEPPER", "another-"+secret)
	s.Fails(2, "another secret", "ingest", s.Path("in"))
	t.Setenv("PEPPER", "short")
	s.Fails(2, "fewer than 16", "ingest", s.Path("in"))
}

func TestWhatAPrivateColumnIsComputedFromIsStoredNowhere(t *testing.T) {
	t.Setenv("PEPPER", secret)
	for _, unknown := range []string{"keep", "add"} {
		s := harness.NewFixture(t)
		s.Contract(`fields:
  email: {type: string, compute: "event.user.email.lowerAscii() + event['e-mail']", hash: {secret_env: PEPPER}}
unknown: ` + unknown)
		s.Ingest(1, 0, s.Write("in", `{"user":{"email":"ZZ-person","name":"kept"},"e-mail":"zz-person"}`+"\n"))
		if row := s.Lines("facts")[0]; strings.Contains(row, "person") || !strings.Contains(row, "kept") {
			t.Errorf("with %s, the fact is %s", unknown, row)
		}
	}
}

func TestKeysAreKeptBesideFieldsThatReadNone(t *testing.T) {
	for unknown, want := range map[string]string{"add": `{"twice":42,"n":21}`, "keep": `{"twice":42,"_unknown":"{\"n\":21}"}`} {
		s := harness.NewFixture(t)
		s.Contract("fields:\n  twice: {type: long, compute: 'event.n * 2'}\nunknown: " + unknown)
		s.Ingest(1, 0, s.Write("in", `{"n":21}`+"\n"))
		if row := s.Lines("facts")[0]; row != want {
			t.Errorf("with %s the fact is %s, want %s", unknown, row, want)
		}
	}
}

func TestContractsThatWouldLeakOrCannotCompute(t *testing.T) {
	for body, words := range map[string]string{
		"fields:\n  a: {type: long, compute: 'b + 1'}\n  b: long":                             "c.yaml:4",
		"fields:\n  a: {type: long, compute: '1 +'}":                                          "c.yaml:4",
		"fields:\n  a: {type: string, private: true}\n  b: {type: json, from: $}":             "holds the value of a",
		"fields:\n  a: {type: string, private: true}\npartition: [a]":                         "in the names of files",
		"fields:\n  a: {type: struct, fields: {b: {type: string, private: true}}}":            "top-level column",
		"fields:\n  a: {type: string, private: true}\nroute: {by: a, others: 'shop.{route}'}": "cannot choose the route",
	} {
		s := harness.NewFixture(t)
		s.Contract(body)
		s.Fails(2, words, "ingest", s.Write("in", "{}"))
	}
}

func TestAPrivateValueIsInNoOutput(t *testing.T) {
	t.Setenv("PEPPER", secret)
	s := harness.NewFixture(t)
	s.Contract(`fields:
  id: long
  email: {type: string, hash: {secret_env: PEPPER}}
  phone: {type: string, private: true, optional: true}
  born: {type: date, private: true, optional: true}
rules: {short: "size(email) < 40"}
unknown: keep
`)
	events := []string{
		`{"id":1,"email":"zz-person@a.org","phone":"zz-person-phone","born":"1987-06-05"}`,
		`{"id":"x","email":"zz-person@b.org","phone":"zz-person-phone","born":"1987-06-05","note":"call zz-person-phone"}`,
		`{"id":3,"Email":"zz-person@c.org"}`,
		`{"id":4,"user":{"email":"zz-person@d.org"}}`,
		`{"id":5,"email":"zz-person@e.org","born":"05.06.1987"}`,
		`{"id":6,"email":"zz-person@f.org","phone":{"zz-person@f.org":"zz-person"}}`,
		`{"id":7,"email":"zz-person@g.org"`,
		`{'id': 8, 'email': 'zz-person@h.org'}`,
		`"{\"id\":9,\"email\":\"zz-person@i.org\"}"`,
		`[{"id":10,"email":"zz-person@j.org"}]`,
		`{"id":11,"email":"zz-person-with-a-very-long-address@example.org"}`,
		`{"id":12,"email":"zz-person@k.org","email":"zz-person@l.org"}`,
		`{"id":"13","email":"zz-\u0070erson@m.org","phone":19870605}`,
		`{"id":"x","email":"","phone":"1","born":"1","mail":"zz-person@o.org"}`,
		`{"id":15,"email":"zz-person@p.org","zz-person@p.org":true}`,
		`{"id":14,"email":"zz-person@n.org","phone_number":"zz-person-phone"}`,
	}
	in := s.Write("in.jsonl", strings.Join(events, "\n")+"\n")
	isClean := func(command string, args ...string) {
		t.Helper()
		for _, form := range [][]string{nil, {"--json"}} {
			stdout, stderr := s.Command(0, command, append(form, args...)...)
			for _, planted := range []string{"erson", "1987-06", "06.1987", "19870605"} {
				if said := strings.ReplaceAll(stdout+stderr, s.Dir, ""); strings.Contains(said, planted) {
					t.Errorf("%s %q gives %q away:\n%s", command, args, planted, said)
				}
			}
		}
	}
	isClean("ingest", in, "--dry-run", "--show", "20")
	isClean("ingest", in)
	isClean("dlq list")
	isClean("dlq summary", "--examples")
	isClean("find")
	isClean("replay", "--all", "--jq", ".email //= .Email", "--dry-run", "--show", "20")
	isClean("replay", "--all", "--jq", ".id = (.email | tonumber)", "--dry-run", "--show", "20")
	isClean("replay", "--all", "--jq", "error(.email)")
	isClean("backfill", "--dry-run", "--show", "20")
	isClean("audit", "--deep")
	for _, id := range s.Column("dlq", "id") {
		isClean("dlq show", id)
	}
	for _, message := range s.Column("dlq", "error_message") {
		if strings.Contains(message, "erson") {
			t.Errorf("a stored message is %s", message)
		}
	}
	for _, task := range s.Files("facts") {
		for _, bound := range task.File.LowerBoundValues() {
			if strings.Contains(string(bound), "zz-") {
				t.Errorf("a file's statistics have %q", bound)
			}
		}
	}
	s.Says(0, []string{"zz-person@b.org"}, "dlq list", "--reveal")
	s.Says(0, []string{"zz-person-phone"}, "find", "--where", "id=1", "--reveal")
}
