package integration

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

func TestEraseSparesTheOthersInAnEnvelope(t *testing.T) {
	s, topic := newFixture(t), fakeBroker(t).topic(1)
	s.contract(ordersYAML + "envelope: {payload: batch}\narchive: true")
	topic.send(batched("", "batch", order(1), theirs(100, "user_id"), order(10), theirs(101, "userId"), order(2)))
	s.ingest(3, 2, topic.url)
	s.erase(topic.url, "--text", "zz-person")
	s.has("facts", "order_id", "1", "2")
	s.has("dlq", "event_index", "2")
	s.balances()
	if s.rebuilds(2, 1, 2); s.holders() != nil {
		t.Errorf("they are still in %q", s.holders())
	}
}

func TestAnEventThatIsErasedBeforeItsEnvelopeLandsIsSkipped(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + "envelope: {payload: batch}")
	s.stdin = batched("", "batch", order(1), theirs(100, "user_id"), order(2), order(3), "null")
	s.run(0, "collect", "-")
	s.erase("--text", "zz-person")
	s.erase("--where", "order_id=2")
	s.ingest(2, 1)
	s.has("facts", "order_id", "1", "3")
	s.has("dlq", "event_index", "4") // the sender's own null
	s.balances()
	if s.rebuilds(2, 1, 2); s.holders() != nil {
		t.Errorf("they are still in %q", s.holders())
	}
}

func TestEraseSparesTheOthersInAnEnvelopeThatARepairOpened(t *testing.T) {
	events := order(1) + theirs(100, "user_id") + order(2) + order(3)
	for cure, record := range map[string]string{
		".batch = .events": batched("", "events", events),
		"{batch: .of.all}": `{"of":` + batched("", "all", events) + `}`,
		"del(.pad)":        batched(`"pad":"`+strings.Repeat("x", 800)+`",`, "batch", events),
	} {
		for _, match := range [][]string{{"--where", "user_id=zz-person"}, {"--text", "zz-person"}} {
			s := newFixture(t)
			s.contract(ordersYAML + "max_record_bytes: 800\nenvelope: {payload: batch}")
			s.stdin = record
			s.ingest(0, 1, "-")
			s.replay(1, 0, "--all", "--jq", cure)
			s.erase(match...)
			s.has("facts", "order_id", "1", "2", "3")
			s.erase("--where", "order_id=2")
			s.has("facts", "order_id", "1", "3")
			s.balances()
			if s.rebuilds(2, 0, 2); s.holders() != nil {
				t.Errorf("%s: they are still in %q", cure, s.holders())
			}
		}
	}
}

// batched is a wrapper of some events, with more keys before them.
func batched(more, key string, events ...string) string {
	return fmt.Sprintf(`{%s%q:[%s]}`, more, key, strings.ReplaceAll(strings.TrimSpace(strings.Join(events, "")), "\n", ","))
}

func TestEraseTakesTheSubjectOutOfTheWrapperToo(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + "envelope: {payload: batch}")
	s.stdin = batched(`"user_id":"zz-person",`, "batch", order(1), theirs(100, "user_id"))
	s.ingest(2, 0, "-")
	s.erase("--where", "user_id=zz-person")
	if s.rebuilds(1, 0, 1); s.holders() != nil {
		t.Errorf("they are still in %q", s.holders())
	}
}

func TestAMentionInARepairedEnvelopeErasesNoFact(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + "envelope: {payload: batch}")
	s.stdin = batched("", "events", order(1), strings.Replace(order(2), "{", `{"friend":"zz-person",`, 1))
	s.ingest(0, 1, "-")
	s.replay(1, 0, "--all", "--jq", ".batch = .events")
	if r := s.erase("--where", "user_id=zz-person"); r.Facts+r.Archived > 0 {
		t.Errorf("it did %+v", r)
	}
	s.rebuilds(2, 0, 0)
}

func TestEraseLeavesAWrapperToTheContractThatOpensIt(t *testing.T) {
	s := newFixture(t)
	old := ordersYAML + "envelope: {payload: events}"
	s.contract(old)
	s.stdin = batched("", "events", order(1), theirs(100, "user_id"), order(10))
	s.ingest(2, 1, "-")
	s.forgetContracts()
	s.contract(ordersYAML + "envelope: {payload: batch}")
	if r := s.erase("--where", "user_id=zz-person"); r.Facts != 1 || r.Archived+r.DeadLetters > 0 || !asksForTheOldContract(r) {
		t.Errorf("it did %+v", r)
	}
	s.contract(old)
	s.erase("--where", "user_id=zz-person")
	if s.rebuilds(1, 1, 1); s.holders() != nil {
		t.Errorf("they are still in %q", s.holders())
	}
}

func TestARepairAfterAnErasureIsAppliedAgain(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + "envelope: {payload: events}")
	s.stdin = batched("", "events", order(1), theirs(100, "user_id"), order(2))
	s.run(0, "collect", "-")
	s.erase("--where", "user_id=zz-person")
	s.contract(ordersYAML + "envelope: {payload: batch}")
	s.ingest(0, 1)
	s.replay(1, 0, "--all", "--jq", ".batch = .events")
	s.erase("--where", "order_id=2")
	s.has("facts", "order_id", "1")
	s.rebuilds(1, 0, 2)
}

func TestEraseTakesTheSubjectOutOfOtherRowsCopiesOfTheWrapper(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + "envelope: {payload: batch}\nunknown: keep")
	s.ingest(2, 1, s.write("in", batched(`"context":{"user_id":"zz-person"},`, "batch", order(1), theirs(100, "user_id"), order(10))))
	if r := s.erase("--where", "user_id=zz-person"); r.Facts != 1 || r.DeadLetters != 0 {
		t.Errorf("it did %+v", r)
	}
	s.has("facts", "_unknown", `{"_wrapper":{"_omitted":true}}`)
	s.balances()
	if s.rebuilds(1, 1, 1); s.holders() != nil {
		t.Errorf("they are still in %q", s.holders())
	}
}

func TestEraseWaitsForADeadLetterOfSeveralPeopleToBeReplayed(t *testing.T) {
	s := newFixture(t)
	s.ingest(1, 1, s.write("in", order(1)+"["+strings.TrimSpace(order(2))+","+strings.TrimSpace(theirs(100, "user_id"))+"]\n"))
	s.fails(1, "other people's events", "erase", "--where", "user_id=zz-person", "--reason", "asked")
	s.contract(ordersYAML + "envelope: {payload: $}")
	s.replay(1, 0)
	s.erase("--where", "user_id=zz-person")
	s.has("facts", "order_id", "1", "2")
}

func TestEraseFindsAnEventInBase64OrUTF16(t *testing.T) {
	event := strings.TrimSpace(theirs(100, "user_id"))
	for _, match := range [][]string{{"--where", "user_id=zz-person"}, {"--text", "zz-person"}} {
		s := newFixture(t)
		records := []string{
			fmt.Sprintf(`{"data":%q}`, base64.StdEncoding.EncodeToString([]byte(event))),
			fmt.Sprintf(`{"data":%q}`, base64.StdEncoding.EncodeToString([]byte(gzipped(event)))),
			strings.Join(strings.Split(event, ""), "\x00"),
		}
		s.ingest(1, 3, s.write("in", order(1)+strings.Join(records, "\n")+"\n"), "--framing", "lines")
		s.erase(match...)
		s.has("dlq", "id")
	}
}
