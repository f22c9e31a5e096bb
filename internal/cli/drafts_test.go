package cli_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/cli"
	"github.com/sluice/sluice/internal/ops/triage"
)

// draft makes the stream's contract with init, less its lineage.
func draft(s *harness.Fixture, source string) {
	s.Helper()
	var out, errs harness.Output
	if code := cli.Run(s.Context(), []string{"init", source}, cli.Env{Stdout: &out, Stderr: &errs}); code != 0 {
		s.Fatalf("init: exit %d\n%s", code, &errs)
	}
	s.Contract(regexp.MustCompile(`(?m)^(name|tables|  facts|  dead_letters|lineage|partition|source):.*\n`).ReplaceAllString(out.String(),
		""))
}

func containerOf(s *harness.Fixture, schema string, values ...any) string {
	var out bytes.Buffer
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &out, Schema: schema})
	s.Must(err)
	s.Must(w.Append(values))
	return out.String()
}

func hasFacts(s *harness.Fixture, want ...string) {
	s.Helper()
	if got := s.Lines("facts"); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		s.Errorf("the facts are\n%s\nand not\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestADraftKeepsTheBranchOfAUnion(t *testing.T) {
	const branch = `{"type":"record","name":%q,"fields":[{"name":"n","type":"int"}]}`
	schema := fmt.Sprintf(`{"type":"record","name":"E","fields":[{"name":"change","type":[`+branch+`,`+branch+`]}]}`,
		"Deposit", "Withdrawal")
	change := func(kind string) any { return map[string]any{"change": goavro.Union(kind, map[string]any{"n": 5})} }
	for _, source := range []string{"e.avsc", "in.avro"} {
		s := harness.NewFixture(t)
		s.Write("e.avsc", schema)
		s.Write("in.avro", containerOf(s, schema, change("Deposit"), change("Withdrawal")))
		draft(s, s.Path(source))
		s.Ingest(2, 0, s.Path("in.avro"))
		if facts := s.Lines("facts"); !strings.Contains(facts[0], `"Deposit"`) || facts[0] == facts[1] {
			t.Errorf("from %s the facts are %s", source, facts)
		}
	}
}

func TestADraftResolvesOlderAvroByAliasesAndDefaults(t *testing.T) {
	s := harness.NewFixture(t)
	draft(s, s.Write("u.avsc", `{"type":"record","name":"U","fields":[{"name":"email","type":["null","string"],"aliases":["mail"]},
		{"name":"plan","type":["string","null"],"default":"free"},{"name":"n","type":"long","default":9007199254740993}]}`))
	s.Ingest(1, 0, s.Write("in",
		containerOf(s, `{"type":"record","name":"U","fields":[{"name":"mail","type":"string"}]}`, map[string]any{"mail": "a@example.org"})))
	hasFacts(s, `{"email":"a@example.org","plan":"free","n":9007199254740993,"_unknown":null}`)
}

func TestADraftLosesNothingOfLaterEvents(t *testing.T) {
	s := harness.NewFixture(t)
	draft(s, s.Write("sample", `{"value":"123","price":5,"day":"202401011200"}`+"\n"+`{"value":"45","price":7,"day":"202401021200"}`))
	s.Ingest(1, 0, s.Write("in", `{"value":"007","price":2.5,"day":"202401031200","channel":"app"}`))
	hasFacts(s, `{"value":"007","price":2.50,"day":"202401031200","_unknown":"{\"channel\":\"app\"}"}`)
}

func TestAWrappersOtherKeysAreKeptLessCredentialsAlsoThroughAReplay(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {id: long}\nunknown: keep\nenvelope: {payload: batch}")
	s.Ingest(1,
		1, s.Write("in", `{"batch":[{"id":1},{}],"sentAt":7,"writeKey":"hush","context":{"url":"https://u:hush@a.example","ip":"x"}}`))
	s.Replay(1, 0, "--all", "--jq", ".id = 2")
	const fact = `{"id":%d,"_unknown":"{\"_wrapper\":{\"sentAt\":7,\"context\":{\"ip\":\"x\"}}}"}`
	hasFacts(s, fmt.Sprintf(fact, 1), fmt.Sprintf(fact, 2))
	s.Balances()
}

func TestACureWhoseValuesAreFarFromTheFactsIsOnlyAChoice(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("fields: {user_id: string, total: 'decimal(18,2)'}")
	var events strings.Builder
	for n := range 1000 {
		if n < 920 {
			fmt.Fprintf(&events, `{"user_id":"u","total":%d}`+"\n", 10+n%90)
		} else {
			fmt.Fprintf(&events, `{"userId":"cured","total":%d}`+"\n", (10+n%90)*100)
		}
	}
	s.Ingest(920, 80, s.Write("in", events.String()))
	advice := s.OnlyGroup().Advice
	if advice.Suggestion != nil || len(advice.Choices) != 2 || !strings.Contains(advice.Choices[1].Reading, "100 times as large") {
		t.Fatalf("the advice is %+v", advice)
	}
	s.Replay(80, 0, advice.Choices[0].Args...)
	if totals := s.Column("facts", "total"); slices.ContainsFunc(totals, func(total string) bool { return len(total) != len("10.00") }) {
		t.Errorf("the totals are %v", slices.Compact(totals))
	}
}

func TestNoOfferIsNonsense(t *testing.T) {
	for _, c := range []harness.Incident{
		{Fields: "n: int \n id: {type: long, from: after.id}", Events: `{"n":1,"after":{},"source":{"txId":7}}`},
		{Fields: "n: int \n email_hash: string", Events: `{"n":1,"email":"a@example.org"}`},
		{Fields: "n: int \n total: long", Events: `{"n":1,"tax_total":7}`},
	} {
		if _, advice := c.Happen(t); advice.Suggestion != nil || len(advice.Choices) > 0 {
			t.Errorf("for %s it offers %+v", c.Events, slices.Concat([]*triage.Cure{advice.Suggestion}, advice.Choices))
		}
	}
	s, advice := harness.Incident{Fields: harness.Total, Events: `{"total_cents":1250}`}.Happen(t)
	if len(advice.Choices) != 1 {
		t.Fatalf("the advice is %+v", advice)
	}
	s.Lands(advice.Choices[0], `{"total":12.50}`)
}

func TestACompactDateAndAFractionInAWholeColumnHaveACure(t *testing.T) {
	for _, c := range []harness.Incident{
		{Fields: "ts: timestamp", Events: `{"ts":"202401011200"}`, Want: `{"ts":"2024-01-01T12:00:00Z"}`},
		{Fields: "price: long", Events: `{"price":2.5}`, Want: `{"price":null,"price_decimal":2.50}`},
	} {
		s, advice := c.Happen(t)
		if advice.ContractChange == nil {
			t.Fatalf("for %s the advice is %+v", c.Events, advice)
		}
		s.Edit(advice.ContractChange.Edits)
		s.Lands(advice.ContractChange, c.Want)
	}
}

func TestRecordsAsProducersPackThemLand(t *testing.T) {
	const event = `{"id":1}`
	s, b := harness.NewFixture(t), harness.FakeBroker(t)
	s.Contract("fields: {id: long}")
	topic := b.Topic(1)
	topic.Send(harness.Gzipped(event), harness.Framed(7, event),
		"\x00\x00\x00\x00\x00\x00\x00\x00\x07"+event, "\x03\x00"+strings.Repeat("u", 16)+event)
	s.Ingest(4, 0, topic.URL)

	s = harness.NewFixture(t)
	s.Contract("fields: {id: long}\nenvelope: {payload: data}")
	s.Ingest(1, 0, s.Write("in", `{"data":"`+base64.StdEncoding.EncodeToString([]byte(event))+`"}`))
}

func TestSeveralEventsInARecordOrABareNaNHaveACure(t *testing.T) {
	for _, events := range []string{`{"id":1}{"id":2}`, `[{"id":1},{"id":2}]`} {
		s, advice := harness.Incident{Fields: "id: long", Events: events}.Happen(t)
		if advice.ContractChange == nil {
			t.Fatalf("for %s the advice is %+v", events, advice)
		}
		s.Edit(advice.ContractChange.Edits)
		s.Lands(advice.ContractChange, `{"id":1}`+"\n"+`{"id":2}`)
	}
	s, advice := harness.Incident{Fields: "s: string \n x: {type: double, optional: true}", Events: `{"s":"NaN","x":NaN}`}.Happen(t)
	s.Lands(advice.Suggestion, `{"s":"NaN","x":null}`)
}

func TestOneCauseUnderManyKeysIsOneGroup(t *testing.T) {
	var events strings.Builder
	for n := range 2000 {
		fmt.Fprintf(&events, `{"m":{"k%d":"x"}}`+"\n", n)
	}
	for _, body := range []string{
		"fields: {m: {type: map, of: int}}",
		"fields: {m: json}\njson_schema: s.json", "fields: {m: {type: struct, fields: {a: {type: int, optional: true}}}}\nunknown: reject",
	} {
		s := harness.NewFixture(t)
		s.Write("s.json", `{"properties":{"m":{"additionalProperties":{"type":"integer"}}}}`)
		s.Contract(body)
		s.IngestBroken("in", events.String())
		s.OnlyGroup()
	}
}
