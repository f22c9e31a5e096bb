package integration

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"

	"github.com/sluice/sluice/internal/cli"
	"github.com/sluice/sluice/internal/ops/triage"
)

// draft makes the stream's contract with init, less its lineage.
func (s *fixture) draft(source string) {
	s.Helper()
	var out, errs output
	if code := cli.Run(s.Context(), []string{"init", source}, cli.Env{Stdout: &out, Stderr: &errs}); code != 0 {
		s.Fatalf("init: exit %d\n%s", code, &errs)
	}
	s.contract(regexp.MustCompile(`(?m)^(name|tables|  facts|  dead_letters|lineage|partition|source):.*\n`).ReplaceAllString(out.String(), ""))
}

func (s *fixture) containerOf(schema string, values ...any) string {
	var out bytes.Buffer
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &out, Schema: schema})
	s.must(err)
	s.must(w.Append(values))
	return out.String()
}

func (s *fixture) hasFacts(want ...string) {
	s.Helper()
	if got := s.lines("facts"); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		s.Errorf("the facts are\n%s\nand not\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestADraftKeepsTheBranchOfAUnion(t *testing.T) {
	const branch = `{"type":"record","name":%q,"fields":[{"name":"n","type":"int"}]}`
	schema := fmt.Sprintf(`{"type":"record","name":"E","fields":[{"name":"change","type":[`+branch+`,`+branch+`]}]}`, "Deposit", "Withdrawal")
	change := func(kind string) any { return map[string]any{"change": goavro.Union(kind, map[string]any{"n": 5})} }
	for _, source := range []string{"e.avsc", "in.avro"} {
		s := newFixture(t)
		s.write("e.avsc", schema)
		s.write("in.avro", s.containerOf(schema, change("Deposit"), change("Withdrawal")))
		s.draft(s.path(source))
		s.ingest(2, 0, s.path("in.avro"))
		if facts := s.lines("facts"); !strings.Contains(facts[0], `"Deposit"`) || facts[0] == facts[1] {
			t.Errorf("from %s the facts are %s", source, facts)
		}
	}
}

func TestADraftResolvesOlderAvroByAliasesAndDefaults(t *testing.T) {
	s := newFixture(t)
	s.draft(s.write("u.avsc", `{"type":"record","name":"U","fields":[{"name":"email","type":["null","string"],"aliases":["mail"]},
		{"name":"plan","type":["string","null"],"default":"free"},{"name":"n","type":"long","default":9007199254740993}]}`))
	s.ingest(1, 0, s.write("in", s.containerOf(`{"type":"record","name":"U","fields":[{"name":"mail","type":"string"}]}`, map[string]any{"mail": "a@example.org"})))
	s.hasFacts(`{"email":"a@example.org","plan":"free","n":9007199254740993,"_unknown":null}`)
}

func TestADraftLosesNothingOfLaterEvents(t *testing.T) {
	s := newFixture(t)
	s.draft(s.write("sample", `{"value":"123","price":5,"day":"202401011200"}`+"\n"+`{"value":"45","price":7,"day":"202401021200"}`))
	s.ingest(1, 0, s.write("in", `{"value":"007","price":2.5,"day":"202401031200","channel":"app"}`))
	s.hasFacts(`{"value":"007","price":2.50,"day":"202401031200","_unknown":"{\"channel\":\"app\"}"}`)
}

func TestAWrappersOtherKeysAreKeptLessCredentialsAlsoThroughAReplay(t *testing.T) {
	s := newFixture(t)
	s.contract("fields: {id: long}\nunknown: keep\nenvelope: {payload: batch}")
	s.ingest(1, 1, s.write("in", `{"batch":[{"id":1},{}],"sentAt":7,"writeKey":"hush","context":{"url":"https://u:hush@a.example","ip":"x"}}`))
	s.replay(1, 0, "--all", "--jq", ".id = 2")
	const fact = `{"id":%d,"_unknown":"{\"_wrapper\":{\"sentAt\":7,\"context\":{\"ip\":\"x\"}}}"}`
	s.hasFacts(fmt.Sprintf(fact, 1), fmt.Sprintf(fact, 2))
	s.balances()
}

func TestACureWhoseValuesAreFarFromTheFactsIsOnlyAChoice(t *testing.T) {
	s := newFixture(t)
	s.contract("fields: {user_id: string, total: 'decimal(18,2)'}")
	var events strings.Builder
	for n := range 1000 {
		if n < 920 {
			fmt.Fprintf(&events, `{"user_id":"u","total":%d}`+"\n", 10+n%90)
		} else {
			fmt.Fprintf(&events, `{"userId":"cured","total":%d}`+"\n", (10+n%90)*100)
		}
	}
	s.ingest(920, 80, s.write("in", events.String()))
	advice := s.onlyGroup().Advice
	if advice.Suggestion != nil || len(advice.Choices) != 2 || !strings.Contains(advice.Choices[1].Reading, "100 times as large") {
		t.Fatalf("the advice is %+v", advice)
	}
	s.replay(80, 0, advice.Choices[0].Args...)
	if totals := s.column("facts", "total"); slices.ContainsFunc(totals, func(total string) bool { return len(total) != len("10.00") }) {
		t.Errorf("the totals are %v", slices.Compact(totals))
	}
}

func TestNoOfferIsNonsense(t *testing.T) {
	for _, c := range []incident{
		{fields: "n: int \n id: {type: long, from: after.id}", events: `{"n":1,"after":{},"source":{"txId":7}}`},
		{fields: "n: int \n email_hash: string", events: `{"n":1,"email":"a@example.org"}`},
		{fields: "n: int \n total: long", events: `{"n":1,"tax_total":7}`},
	} {
		if _, advice := c.happen(t); advice.Suggestion != nil || len(advice.Choices) > 0 {
			t.Errorf("for %s it offers %+v", c.events, slices.Concat([]*triage.Cure{advice.Suggestion}, advice.Choices))
		}
	}
	s, advice := incident{fields: total, events: `{"total_cents":1250}`}.happen(t)
	if len(advice.Choices) != 1 {
		t.Fatalf("the advice is %+v", advice)
	}
	s.lands(advice.Choices[0], `{"total":12.50}`)
}

func TestACompactDateAndAFractionInAWholeColumnHaveACure(t *testing.T) {
	for _, c := range []incident{
		{fields: "ts: timestamp", events: `{"ts":"202401011200"}`, want: `{"ts":"2024-01-01T12:00:00Z"}`},
		{fields: "price: long", events: `{"price":2.5}`, want: `{"price":null,"price_decimal":2.50}`},
	} {
		s, advice := c.happen(t)
		if advice.ContractChange == nil {
			t.Fatalf("for %s the advice is %+v", c.events, advice)
		}
		s.edit(advice.ContractChange.Edits)
		s.lands(advice.ContractChange, c.want)
	}
}

func TestRecordsAsProducersPackThemLand(t *testing.T) {
	const event = `{"id":1}`
	s, b := newFixture(t), fakeBroker(t)
	s.contract("fields: {id: long}")
	topic := b.topic(1)
	topic.send(gzipped(event), framed(7, event), "\x00\x00\x00\x00\x00\x00\x00\x00\x07"+event, "\x03\x00"+strings.Repeat("u", 16)+event)
	s.ingest(4, 0, topic.url)

	s = newFixture(t)
	s.contract("fields: {id: long}\nenvelope: {payload: data}")
	s.ingest(1, 0, s.write("in", `{"data":"`+base64.StdEncoding.EncodeToString([]byte(event))+`"}`))
}

func TestSeveralEventsInARecordOrABareNaNHaveACure(t *testing.T) {
	for _, events := range []string{`{"id":1}{"id":2}`, `[{"id":1},{"id":2}]`} {
		s, advice := incident{fields: "id: long", events: events}.happen(t)
		if advice.ContractChange == nil {
			t.Fatalf("for %s the advice is %+v", events, advice)
		}
		s.edit(advice.ContractChange.Edits)
		s.lands(advice.ContractChange, `{"id":1}`+"\n"+`{"id":2}`)
	}
	s, advice := incident{fields: "s: string \n x: {type: double, optional: true}", events: `{"s":"NaN","x":NaN}`}.happen(t)
	s.lands(advice.Suggestion, `{"s":"NaN","x":null}`)
}

func TestOneCauseUnderManyKeysIsOneGroup(t *testing.T) {
	var events strings.Builder
	for n := range 2000 {
		fmt.Fprintf(&events, `{"m":{"k%d":"x"}}`+"\n", n)
	}
	for _, body := range []string{"fields: {m: {type: map, of: int}}", "fields: {m: json}\njson_schema: s.json", "fields: {m: {type: struct, fields: {a: {type: int, optional: true}}}}\nunknown: reject"} {
		s := newFixture(t)
		s.write("s.json", `{"properties":{"m":{"additionalProperties":{"type":"integer"}}}}`)
		s.contract(body)
		s.ingestBroken("in", events.String())
		s.onlyGroup()
	}
}
