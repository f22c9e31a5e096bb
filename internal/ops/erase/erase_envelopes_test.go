package erase_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

func TestEraseSparesTheOthersInAnEnvelope(t *testing.T) {
	s, topic := harness.NewFixture(t), harness.FakeBroker(t).Topic(1)
	s.Contract(harness.OrdersYAML + "envelope: {payload: batch}\narchive: true")
	topic.Send(harness.Batched("", "batch", harness.Order(1), harness.Theirs(100, "user_id"),
		harness.Order(10), harness.Theirs(101, "userId"), harness.Order(2)))
	s.Ingest(3, 2, topic.URL)
	s.Erase(topic.URL, "--text", "zz-person")
	s.Has("facts", "order_id", "1", "2")
	s.Has("dlq", "event_index", "2")
	s.Balances()
	s.Rebuilds(2, 1, 2)
	if s.Holders() != nil {
		t.Errorf("they are still in %q", s.Holders())
	}
}

func TestAnEventThatIsErasedBeforeItsEnvelopeLandsIsSkipped(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "envelope: {payload: batch}")
	s.Stdin = harness.Batched("", "batch", harness.Order(1), harness.Theirs(100, "user_id"), harness.Order(2), harness.Order(3), "null")
	s.Command(0, "collect", "-")
	s.Erase("--text", "zz-person")
	s.Erase("--where", "order_id=2")
	s.Ingest(2, 1)
	s.Has("facts", "order_id", "1", "3")
	s.Has("dlq", "event_index", "4") // the sender's own null
	s.Balances()
	s.Rebuilds(2, 1, 2)
	if s.Holders() != nil {
		t.Errorf("they are still in %q", s.Holders())
	}
}

func TestEraseSparesTheOthersInAnEnvelopeThatARepairOpened(t *testing.T) {
	events := harness.Order(1) + harness.Theirs(100, "user_id") + harness.Order(2) + harness.Order(3)
	for cure, record := range map[string]string{
		".batch = .events": harness.Batched("", "events", events),
		"{batch: .of.all}": `{"of":` + harness.Batched("", "all", events) + `}`,
		"del(.pad)":        harness.Batched(`"pad":"`+strings.Repeat("x", 800)+`",`, "batch", events),
	} {
		for _, match := range [][]string{{"--where", "user_id=zz-person"}, {"--text", "zz-person"}} {
			s := harness.NewFixture(t)
			s.Contract(harness.OrdersYAML + "max_record_bytes: 800\nenvelope: {payload: batch}")
			s.Stdin = record
			s.Ingest(0, 1, "-")
			s.Replay(1, 0, "--all", "--jq", cure)
			s.Erase(match...)
			s.Has("facts", "order_id", "1", "2", "3")
			s.Erase("--where", "order_id=2")
			s.Has("facts", "order_id", "1", "3")
			s.Balances()
			s.Rebuilds(2, 0, 2)
			if s.Holders() != nil {
				t.Errorf("%s: they are still in %q", cure, s.Holders())
			}
		}
	}
}

func TestEraseTakesTheSubjectOutOfTheWrapperToo(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "envelope: {payload: batch}")
	s.Stdin = harness.Batched(`"user_id":"zz-person",`, "batch", harness.Order(1), harness.Theirs(100, "user_id"))
	s.Ingest(2, 0, "-")
	s.Erase("--where", "user_id=zz-person")
	s.Rebuilds(1, 0, 1)
	if s.Holders() != nil {
		t.Errorf("they are still in %q", s.Holders())
	}
}

func TestAMentionInARepairedEnvelopeErasesNoFact(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "envelope: {payload: batch}")
	s.Stdin = harness.Batched("", "events", harness.Order(1), strings.Replace(harness.Order(2), "{", `{"friend":"zz-person",`, 1))
	s.Ingest(0, 1, "-")
	s.Replay(1, 0, "--all", "--jq", ".batch = .events")
	if r := s.Erase("--where", "user_id=zz-person"); r.Facts+r.Archived > 0 {
		t.Errorf("it did %+v", r)
	}
	s.Rebuilds(2, 0, 0)
}

func TestEraseLeavesAWrapperToTheContractThatOpensIt(t *testing.T) {
	s := harness.NewFixture(t)
	old := harness.OrdersYAML + "envelope: {payload: events}"
	s.Contract(old)
	s.Stdin = harness.Batched("", "events", harness.Order(1), harness.Theirs(100, "user_id"), harness.Order(10))
	s.Ingest(2, 1, "-")
	s.ForgetContracts()
	s.Contract(harness.OrdersYAML + "envelope: {payload: batch}")
	if r := s.Erase("--where", "user_id=zz-person"); r.Facts != 1 || r.Archived+r.DeadLetters > 0 || !asksForTheOldContract(r) {
		t.Errorf("it did %+v", r)
	}
	s.Contract(old)
	s.Erase("--where", "user_id=zz-person")
	s.Rebuilds(1, 1, 1)
	if s.Holders() != nil {
		t.Errorf("they are still in %q", s.Holders())
	}
}

func TestARepairAfterAnErasureIsAppliedAgain(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "envelope: {payload: events}")
	s.Stdin = harness.Batched("", "events", harness.Order(1), harness.Theirs(100, "user_id"), harness.Order(2))
	s.Command(0, "collect", "-")
	s.Erase("--where", "user_id=zz-person")
	s.Contract(harness.OrdersYAML + "envelope: {payload: batch}")
	s.Ingest(0, 1)
	s.Replay(1, 0, "--all", "--jq", ".batch = .events")
	s.Erase("--where", "order_id=2")
	s.Has("facts", "order_id", "1")
	s.Rebuilds(1, 0, 2)
}

func TestEraseTakesTheSubjectOutOfOtherRowsCopiesOfTheWrapper(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "envelope: {payload: batch}\nunknown: keep")
	s.Ingest(2, 1, s.Write("in", harness.Batched(`"context":{"user_id":"zz-person"},`,
		"batch", harness.Order(1), harness.Theirs(100, "user_id"), harness.Order(10))))
	if r := s.Erase("--where", "user_id=zz-person"); r.Facts != 1 || r.DeadLetters != 0 {
		t.Errorf("it did %+v", r)
	}
	s.Has("facts", "_unknown", `{"_wrapper":{"_omitted":true}}`)
	s.Balances()
	s.Rebuilds(1, 1, 1)
	if s.Holders() != nil {
		t.Errorf("they are still in %q", s.Holders())
	}
}

func TestEraseWaitsForADeadLetterOfSeveralPeopleToBeReplayed(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(1, 1,
		s.Write("in", harness.Order(1)+"["+strings.TrimSpace(harness.Order(2))+","+strings.TrimSpace(harness.Theirs(100, "user_id"))+"]\n"))
	s.Fails(1, "other people's events", "erase", "--where", "user_id=zz-person", "--reason", "asked")
	s.Contract(harness.OrdersYAML + "envelope: {payload: $}")
	s.Replay(1, 0)
	s.Erase("--where", "user_id=zz-person")
	s.Has("facts", "order_id", "1", "2")
}

func TestEraseFindsAnEventInBase64OrUTF16(t *testing.T) {
	event := strings.TrimSpace(harness.Theirs(100, "user_id"))
	for _, match := range [][]string{{"--where", "user_id=zz-person"}, {"--text", "zz-person"}} {
		s := harness.NewFixture(t)
		records := []string{
			fmt.Sprintf(`{"data":%q}`, base64.StdEncoding.EncodeToString([]byte(event))),
			fmt.Sprintf(`{"data":%q}`, base64.StdEncoding.EncodeToString([]byte(harness.Gzipped(event)))),
			strings.Join(strings.Split(event, ""), "\x00"),
		}
		s.Ingest(1, 3, s.Write("in", harness.Order(1)+strings.Join(records, "\n")+"\n"), "--framing", "lines")
		s.Erase(match...)
		s.Has("dlq", "id")
	}
}
