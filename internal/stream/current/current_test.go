package current_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	fields   = "fields: {id: long, v: long, state: string, n: long}\n"
	accounts = fields + `current: {table: shop.now, key: id, order: v, deleted: "state == 'gone'", partition: [state]}` + "\n"
)

type event struct {
	id, v, n int
	state    string
}

func (e event) String() string {
	return fmt.Sprintf(`{"id":%d,"v":%d,"state":%q,"n":%d}`, e.id, e.v, e.state, e.n)
}

func lines(events ...event) (text string) {
	for _, e := range events {
		text += e.String() + "\n"
	}
	return text
}

// The model knows no commits: of the events that have landed, it takes each key's greatest version, and of those the last in the source.
func TestAnyOrderOfArrivalGivesTheModelsTable(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s, r := harness.NewFixture(t), rand.New(rand.NewPCG(seed, 1))
			s.Contract(accounts)
			const files, perFile = 16, 25
			landed := map[int]event{}
			var waiting []event
			for _, file := range r.Perm(files) {
				var text strings.Builder
				for i := range perFile {
					e := event{r.IntN(60), r.IntN(8), file*perFile + i, []string{"a", "b", "c", "gone"}[r.IntN(4)]}
					if r.IntN(6) == 0 {
						waiting = append(waiting, e)
						text.WriteString(strings.Replace(lines(e), `"id"`, `"ID"`, 1))
					} else {
						landed[e.n] = e
						text.WriteString(lines(e))
					}
				}
				s.Command(0, "ingest", s.Write(fmt.Sprintf("in/%02d", file), text.String()))
				switch r.IntN(6) {
				case 0:
					s.Replay(len(waiting), 0, "--all", "--jq", ".id = .ID")
					for _, e := range waiting {
						landed[e.n] = e
					}
					waiting = nil
				case 1:
					s.Maintain()
				case 2:
					s.Must(os.RemoveAll(s.Path("warehouse/_index")))
				case 3: // as a rival on another machine does, it leaves this one's index behind
					t.Setenv("SLUICE_INDEX_DIR", s.Path(fmt.Sprint("index", r.IntN(2))))
				}
				s.SameRows(s.Lines("now"), model(landed))
			}
			s.Balances()
		})
	}
}

func model(landed map[int]event) (rows []string) {
	latest := map[int]event{}
	for _, e := range landed {
		if before, has := latest[e.id]; !has || e.v > before.v || e.v == before.v && e.n > before.n {
			latest[e.id] = e
		}
	}
	for _, e := range latest {
		if e.state != "gone" {
			rows = append(rows, e.String())
		}
	}
	return rows
}

func TestEachTypeOrdersAsItsValuesDo(t *testing.T) {
	for kind, rising := range map[string][]string{
		"long": {"-9223372036854775808", "-1", "0", "256"}, "double": {"-1e9", "-0.5", "0", "0.25", "3"},
		"'decimal(30,2)'": {"-1e25", "-0.01", "0.02", "1e25"}, "string": {`""`, `"a"`, `"a\u0000"`, `"ab"`, `"é"`},
		"timestamp": {`"1969-12-31T23:59:59Z"`, `"2024-05-01T12:00:00+02:00"`, `"2024-05-01T11:00:00Z"`},
	} {
		s := harness.NewFixture(t)
		s.Contract("fields: {id: long, n: long, v: {optional: true, type: " +
			kind + "}}\ncurrent: {table: shop.now, key: id, order: [v, id]}")
		rising = append([]string{"null"}, rising...)
		var want []string
		for i := 1; i < len(rising); i++ {
			s.Append("in", fmt.Sprintf(`{"id":%d,"n":%[1]d,"v":%s}`+"\n"+`{"id":%[1]d,"n":0,"v":%[3]s}`+"\n", i, rising[i], rising[i-1]))
			want = append(want, fmt.Sprint(i))
		}
		s.Ingest(2*len(want), 0, s.Path("in"))
		s.Has("now", "n", want...)
	}
}

func TestDeletesApplyUnderEveryPartition(t *testing.T) {
	for _, partition := range harness.EveryPartition {
		s := harness.NewFixture(t)
		s.Contract(harness.EveryTypeYAML + "current: {table: shop.now, key: i, partition: " + partition + "}")
		for range 2 {
			s.Ingest(3, 1, s.Append("in", harness.EveryTypeEvents))
			s.SameRows(s.Lines("now"), harness.EveryTypeFacts)
		}
		s.Maintain()
		s.SameRows(s.Lines("now"), harness.EveryTypeFacts)
		if _, deletes, err := s.Table("now").Contents(); err != nil || deletes != nil {
			t.Errorf("under %s, maintain has left %d delete files (%v)", partition, len(deletes), err)
		}
	}
}

func TestFilesStayFewWithoutUpkeep(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(fields + "current: {table: shop.now, key: id}")
	for n := range 5000 {
		s.Append("in", lines(event{id: n}))
	}
	for n := range 40 {
		s.Command(0, "ingest", s.Append("in", lines(event{id: n, n: 1})))
	}
	if data, deletes, err := s.Table("now").Contents(); err != nil || len(data)+len(deletes) > 24 {
		t.Errorf("%d data files and %d delete files (%v)", len(data), len(deletes), err)
	}
	s.Balances()
}

func TestATombstoneDeletesWhatCameBeforeIt(t *testing.T) {
	for order, want := range map[string][]string{"": {"1", "2"}, ", order: v": {"6"}} {
		s, topic := harness.NewFixture(t), harness.FakeBroker(t).Topic(1)
		s.Contract("fields: {id: {type: string, meta: key}, v: long}\ncurrent: {table: shop.now, key: id" + order + "}")
		send := func(key, value string) {
			topic.Produce(&kgo.Record{Key: []byte(key), Value: map[bool][]byte{true: []byte(value)}[value != ""]})
			s.Command(0, "ingest", topic.URL)
		}
		send("deleted", `{"V":9}`)
		send("deleted", "")
		send("late", `{"v":5}`)
		send("late", "")
		send("late", `{"v":1}`)
		send("back", `{"v":5}`)
		send("back", "")
		send("back", `{"v":6}`)
		send("back", `{"v":2}`)
		s.Replay(1, 0, "--all", "--jq", ".v = .V")
		s.Has("now", "v", want...)
		s.Balances(topic.URL)
	}
}

func TestItIsBuiltFromEarlierFactsAndFollowsItsContract(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(fields)
	s.Ingest(3, 0, s.Write("a", lines(event{1, 2, 1, "x"}, event{1, 2, 2, "y"}, event{2, 1, 3, "gone"})))
	s.Contract(fields + "current: {table: shop.now, key: id}")
	s.Fails(1, "sluice rebuild", "ingest", s.Path("a"))
	s.Contract(fields + "current: {table: shop.now, key: id, order: v}")
	s.Ingest(0, 0, s.Path("a"))
	s.Has("now", "n", "2", "3")
	s.Contract(strings.Replace(accounts, "n: long", "number: {type: long, renamed_from: n}, note: {type: string, optional: true}", 1))
	s.Ingest(1, 0, s.Write("b", `{"id":3,"v":1,"state":"x","n":4,"note":"new"}`+"\n"))
	s.SameRows(s.Lines("now"),
		[]string{`{"id":1,"v":2,"state":"y","number":2,"note":null}`, `{"id":3,"v":1,"state":"x","number":4,"note":"new"}`})
	s.Says(0, []string{"suffix: _rebuilt"}, "rebuild")
	s.SameRows(s.Lines("now_rebuilt"), s.Lines("now"))
}

func TestAnotherTableIsNeverTakenForIt(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("c.yaml", "name: other\ntables: {facts: shop.now, dead_letters: shop.dlq}\n"+fields)
	in := s.Write("in", lines(event{id: 1}))
	s.Ingest(1, 0, in)
	for contract, want := range map[string]string{
		accounts: "is not the current state", fields + "current: {table: shop.dlq, key: id}": "a table of its own",
		fields + "current: {table: shop.x, key: ID2}":                                  "no column",
		fields + "current: {table: shop.x, key: id, deleted: stat == 1}":               "stat",
		fields + "listen: {address: '127.0.0.1:0'}\ncurrent: {table: shop.x, key: id}": "no order",
	} {
		s.Contract(contract)
		s.Fails(2, want, "ingest", in)
	}
}

func TestWhatOthersDoToTheTablesIsFollowedOrFound(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(accounts)
	s.Ingest(3, 0, s.Append("in", lines(event{1, 1, 1, "x"}, event{2, 1, 2, "x"}, event{3, 1, 3, "x"})))
	first := s.Table("now").SnapshotID()
	s.Ingest(1, 0, s.Append("in", lines(event{1, 2, 4, "x"})))
	s.Alter("now", func(tx *table.Transaction) error { return tx.RollbackToSnapshot(first) })
	s.Maintain()
	s.Has("now", "n", "2", "3", "4")

	_, err := s.Table("facts").Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("n"), int64(4)), nil)
	s.Must(err)
	s.Command(0, "audit", "--accept")
	s.Says(0, []string{"incomplete"}, "status")
	s.Ingest(0, 0, s.Path("in"))
	s.Has("now", "n", "1", "2", "3")

	s.Tamper("now", false)
	s.Says(3, []string{"shop.now has other rows"}, "audit", "--deep")
	s.SQL("DELETE FROM iceberg_tables WHERE table_name = 'now'")
	s.Ingest(0, 0, s.Path("in"))
	s.Has("now", "n", "1", "2", "3")
}

func TestAnErasureLeavesNothingInIt(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(fields + "current: {table: shop.now, key: state, order: v, partition: [state]}")
	for v := range 3 {
		s.Ingest(2, 0, s.Append("in", lines(event{1, v, 1, "zz-person"}, event{2, v, 2, "other"})))
	}
	s.Erase("--where", "state=zz-person")
	s.Has("now", "id", "2")
	if holders := append(s.Holders(), s.Stored("zz-person")...); holders != nil {
		t.Errorf("the name is in %s", holders)
	}
	s.Balances()
}

func TestRoutesHaveCurrentStatesOfTheirOwn(t *testing.T) {
	s := harness.NewFixture(t)
	s.Routed(fields + `route:
  by: state
  to: {a: {table: shop.listed, current: {table: shop.latest, key: id, order: v}}, b: shop.plain}
  others: {table: "shop.{route}", unknown: add, current: {table: "shop.{route}_now", key: id}}
`)
	s.Ingest(5, 0,
		s.Append("in", lines(event{1, 2, 1, "a"}, event{1, 1, 2, "a"}, event{1, 1, 3, "b"}, event{1, 2, 4, "c"}, event{1, 1, 5, "c"})))
	s.Ingest(1, 1, s.Append("in", `{"id":2,"v":1,"n":6,"state":"c","late":true}`+"\n"+lines(event{1, 1, 7, "latest"})))
	s.Has("latest", "n", "1")
	s.Has("c_now", "late", "<nil>", "true")
	s.Balances()
}

func TestAFollowerKeepsItWithinOneCommit(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.StatesYAML)
	p := s.Follower(s.Write("in", harness.States(0, 50)), "--commit-every", "20ms")
	s.AwaitFacts(45)
	s.Append("in", harness.States(50, 100))
	s.AwaitFacts(90)
	s.Eventually("the current state has the last commit", func() bool {
		now, _ := s.Lake().Find(t.Context(), "shop.now")
		return now != nil && strings.Contains(now.Properties()["sluice.current"], fmt.Sprint(s.Table("facts").SnapshotID()))
	})
	p.Kill()
	s.HoldsStates(100, false)
}

func TestALaterSourceOfTheSameNameWins(t *testing.T) {
	s, topic := harness.NewFixture(t), harness.FakeBroker(t).Topic(1)
	s.Contract(fields + "current: {table: shop.now, key: id}")
	for n := 3; n > 0; n-- {
		for range n {
			topic.Send(event{id: 1, n: n}.String())
		}
		s.Command(0, "ingest", "--reingest-changed", topic.URL, s.Write("in", strings.Repeat(lines(event{id: 2, n: n}), n)))
		s.Has("now", "n", fmt.Sprint(n), fmt.Sprint(n))
		_, err := topic.Admin.DeleteTopic(t.Context(), topic.TopicName)
		s.Must(err)
		topic.Create()
	}
}

func TestAnErasureReachesTheStatesThatItsContractLacks(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(accounts)
	s.Ingest(2, 0, s.Write("in", lines(event{1, 1, 1, "zz-person"}, event{2, 1, 2, "other"})))
	s.Erase("--where", "id=3") // `deleted` reads a column that the search does not
	s.Rebuilds(2, 0, 0)
	s.Contract(fields)
	s.Erase("--where", "id=1")
	s.Has("now", "id", "2")
	s.Has("now_rebuilt", "id", "2")
	left := slices.DeleteFunc(s.Holders(), func(path string) bool { return !strings.Contains(path, "/now") })
	if _, err := os.Stat(s.Path("warehouse/shop/now/data/state=zz-person")); len(left) > 0 || err == nil {
		t.Errorf("the name is in %s, or its folder is there", left)
	}
}

func TestADamagedIndexIsMadeAgain(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(accounts)
	var first, second []event
	for id := range 5000 {
		first, second = append(first, event{id, 1, 1, "x"}), append(second, event{id, 2, 2, "gone"})
	}
	s.Ingest(5000, 0, s.Append("in", lines(first...)))
	path := s.Stored(".sst")[0]
	content, err := os.ReadFile(path)
	s.Must(err)
	clear(content[100:10_000])
	s.Must(os.WriteFile(path, content, 0o600))
	s.Says(0, []string{"is damaged"}, "ingest", s.Append("in", lines(second[1:]...)))
	s.Has("now", "id", "0")
}
