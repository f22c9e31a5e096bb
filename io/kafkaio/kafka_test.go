package kafkaio_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/integration/harness"
)

// kafkaCases run on kfake here, and on a real broker in `make integration`.
var kafkaCases = map[string]func(*harness.Fixture, *harness.Broker){
	"partitions, old and new, are read once": func(s *harness.Fixture, b *harness.Broker) {
		topic := b.Topic(3)
		topic.SendOrders(0, 100)
		s.Ingest(90, 10, topic.URL, "--dry-run")
		s.Ingest(90, 10, topic.URL, "--runner", "prism")
		s.Ingest(0, 0, topic.URL)
		_, err := b.Admin.UpdatePartitions(s.Context(), 5, topic.TopicName)
		s.Must(err)
		topic.Partitions = 5
		topic.AwaitMetadata()
		topic.SendOrders(100, 200)
		s.Ingest(90, 10, topic.URL, "--start", "latest")
		s.HoldsOrders(200, false)
		offsets, err := b.Admin.FetchOffsets(s.Context(), "sluice-orders")
		s.Must(err)
		if last, _ := offsets.Lookup(topic.TopicName, 4); last.At != 20 {
			s.Errorf("the group has partition 4 at %d", last.At)
		}
	},
	"another application's group keeps its offsets": keepsAForeignGroup,
	"a tombstone, an empty value and null": func(s *harness.Fixture, b *harness.Broker) {
		topic := b.Topic(1)
		topic.Produce(&kgo.Record{Key: []byte("k")}, &kgo.Record{Value: []byte{}}, &kgo.Record{Value: []byte("null")})
		s.Ingest(0, 2, topic.URL)
		s.Has("dlq", "error_type", "PARSE_ERROR", "SCHEMA_VIOLATION")
		s.Has("dlq", "source", "kafka://"+topic.TopicName+"/0", "kafka://"+topic.TopicName+"/0")
		if skipped := s.LedgerSum("skipped"); skipped != 1 {
			s.Errorf("%d skipped", skipped)
		}
	},
	"meta fields, also in a replay": func(s *harness.Fixture, b *harness.Broker) {
		s.Contract(`fields: {a: int, key: {type: long, meta: key}, at: {type: timestamp, meta: source_time},
  trace: {type: binary, meta: headers.trace, optional: true}, app: {type: string, meta: headers.app, default: none}}`)
		topic, at := b.Topic(1), time.Now().Truncate(time.Millisecond).UTC()
		topic.Produce(
			&kgo.Record{
				Key: []byte("7"), Value: []byte(`{}`),
				Timestamp: at, Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte{0, 255}}, {Key: "x"}},
			},
			&kgo.Record{Value: []byte(`{"a":1}`), Headers: []kgo.RecordHeader{{Key: "app", Value: []byte{255}}}})
		s.Ingest(0, 2, topic.URL)
		s.Replay(1, 1, "--all", "--jq", ".a = 1")
		if want := `{"a":1,"key":7,"at":"` + at.Format(time.RFC3339Nano) + `","trace":"AP8=","app":"none"}`; s.Lines("facts")[0] != want {
			s.Errorf("the fact is %s", s.Lines("facts"))
		}
		s.Has("dlq", "error_message", "$.a: required, but missing",
			"meta.key: required, but missing; meta.headers.app: not UTF-8; a binary field would take it")
	},
	"only committed transactions land, and the run ends": func(s *harness.Fixture, b *harness.Broker) {
		topic := b.Topic(1)
		producer := topic.Producer(kgo.TransactionalID(topic.TopicName))
		begin := func(n int) {
			s.Must(producer.BeginTransaction())
			s.Must(producer.ProduceSync(s.Context(), &kgo.Record{Value: []byte(harness.Order(n))}).FirstErr())
		}
		reaches := func(offset string) {
			s.Eventually("the ledger is at "+offset, func() bool {
				s.Command(0, "ingest", topic.URL)
				return slices.Contains(s.Column("orders_ledger", "end_offset"), offset)
			})
		}
		for n, outcome := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
			begin(n + 1)
			s.Must(producer.EndTransaction(s.Context(), outcome))
		}
		begin(3)
		reaches("4")
		s.Has("facts", "order_id", "1")
		s.Fails(3, "yet to land: 1 offset", "wait", topic.URL, "--through", "now")
		since := time.Now().Format(time.RFC3339Nano)
		s.Command(0, "ingest", topic.URL)
		s.Fails(3, "yet to land", "wait", topic.URL, "--through", since)
		s.Must(producer.EndTransaction(s.Context(), kgo.TryCommit))
		reaches("6")
		s.Has("facts", "order_id", "1", "3")
		s.Command(0, "wait", topic.URL, "--through", since)
	},
	"a day is backfilled, from the topic or its copies": func(s *harness.Fixture, b *harness.Broker) {
		topic := b.Topic(3)
		topic.SendOrders(0, 100)
		s.Contract(harness.OrdersYAML + "archive: true")
		s.Ingest(90, 10, topic.URL)
		s.Contract(harness.CorrectedYAML)
		s.Backfills(40, 10, 0, harness.SecondDay()...)
		topic.SendOrders(100, 200)
		s.Ingest(80, 20, topic.URL)
		s.Backfills(160, 0, 0, topic.URL)
		s.HoldsCorrected(200, func(int) bool { return true })
		s.Balances(topic.URL)
	},
	"a first run starts where it is told": func(s *harness.Fixture, b *harness.Broker) {
		topic, now := b.Topic(2), time.Now()
		for n := 1; n <= 3; n++ {
			topic.Produce(&kgo.Record{Value: []byte(harness.Order(n)), Timestamp: now.Add(time.Duration(n-4) * time.Hour)})
		}
		s.Ingest(1, 0, topic.URL, "--start", "90m")
		s.UseWarehouse("latest")
		s.Ingest(0, 0, topic.URL, "--start", "latest")
		topic.SendOrders(4, 6)
		s.Ingest(2, 0, topic.URL, "--start", "latest")
		topic.DeleteBefore(0, 2)
		s.UseWarehouse("earliest")
		s.Ingest(3, 0, topic.URL)
	},
	"a topic made anew is read from its start": func(s *harness.Fixture, b *harness.Broker) {
		topic := b.Topic(1)
		topic.SendOrders(0, 20)
		s.Ingest(18, 2, topic.URL)
		_, err := b.Admin.DeleteTopic(s.Context(), topic.TopicName)
		s.Must(err)
		s.Eventually("it is gone", func() bool { return topic.KnownPartitions() == 0 })
		topic.Create()
		topic.SendOrders(20, 30)
		s.Ingest(9, 1, topic.URL, "--start", "latest")
		s.HoldsOrders(30, false)
	},
	"offsets lost to retention are exit 1 until accepted": func(s *harness.Fixture, b *harness.Broker) {
		topic := b.Topic(1)
		topic.SendOrders(0, 10)
		s.Ingest(9, 1, topic.URL)
		topic.Send(harness.Order(98), harness.Order(99))
		topic.SendOrders(10, 20)
		topic.DeleteBefore(0, 12)
		for range 2 {
			s.Fails(1, topic.TopicName+"/0: the offsets 10 to 11 were deleted", "ingest", topic.URL)
			s.HoldsOrders(20, false)
		}
		if details := strings.Join(s.Column("orders_ledger", "detail"),
			""); !strings.Contains(details, `"lost":[{"start":10,"end":12,"accepted":false}]`) {
			s.Errorf("the ledger does not name the loss: %s", details)
		}
		s.Ingest(0, 0, topic.URL, "--accept-gap")
		s.Ingest(0, 0, topic.URL)
	},
	"a compacted topic": func(s *harness.Fixture, b *harness.Broker) {
		topic := b.Topic(1, "cleanup.policy", "compact", "segment.ms", "1", "min.cleanable.dirty.ratio", "0")
		for n, key := range []string{"a", "b", "a", "a", "c"} {
			topic.Produce(&kgo.Record{Key: []byte(key), Value: []byte(harness.Order(n + 1))})
		}
		b.Compact()
		s.Eventually("it is compacted", func() bool { return s.Report("ingest", topic.URL, "--dry-run").Facts == 3 })
		s.Ingest(3, 0, topic.URL)
		s.Has("facts", "order_id", "2", "4", "5")
	},
	"an oversize record is kept whole": func(s *harness.Fixture, b *harness.Broker) {
		s.Contract(harness.OrdersYAML + "max_record_bytes: 50")
		topic := b.Topic(1)
		topic.Send(harness.Order(1))
		s.Ingest(0, 1, topic.URL)
		s.Contract(harness.OrdersYAML)
		s.Replay(1, 0)
	},
	"two followers, killed in turn, land each event once": func(s *harness.Fixture, b *harness.Broker) {
		topic := b.Topic(3)
		follow := func() *harness.Process { return s.Follower(topic.URL, "--commit-every", "50ms") }
		followers := []*harness.Process{follow(), follow()}
		for round := range 6 {
			topic.SendOrders(round*500, round*500+500)
			s.Eventually("the stream moves", func() bool { return s.LedgerSum("events") > round*500 })
			followers[round%2].Kill()
			followers[round%2] = follow()
		}
		s.Eventually("all has landed", func() bool { return len(s.Lines("facts")) == 2700 && len(s.Lines("dlq")) == 300 })
		before := s.Table("orders_ledger").MetadataLocation()
		time.Sleep(time.Second)
		for _, p := range followers {
			s.Must(p.Process.Signal(syscall.SIGTERM))
			s.Exits(p, 0)
		}
		s.HoldsOrders(3000, false)
		if s.Table("orders_ledger").MetadataLocation() != before {
			s.Error("an idle topic made a commit")
		}
	},
	"dead letters reach their topic, shortened if need be": func(s *harness.Fixture, b *harness.Broker) {
		topic, dead := b.Topic(1), b.Topic(1, "max.message.bytes", "5000")
		s.Contract(harness.OrdersYAML + "dead_letter_topic: " + dead.URL)
		large := "é" + strings.Repeat(`"\`, 20_000)
		topic.Send(harness.Order(0), large)
		s.Ingest(0, 2, topic.URL)
		s.Replay(0, 2)
		topic.Send("last")
		s.Ingest(0, 1, topic.URL)
		var got []string
		for _, record := range consume(dead, 3) {
			message := s.Decode(string(record.Value))
			isMarked, payload := len(record.Headers) == 1, message.Text("payload")
			got = append(got, fmt.Sprintf("%v %v %.6s %v",
				message["truncated"], isMarked, payload, slices.Contains(s.Column("dlq", "id"), string(record.Key))))
		}
		if want := []string{`false false {"orde true`, `true true é"\"\" true`, "false false last true"}; !slices.Equal(got, want) {
			s.Errorf("the topic has %q", got)
		}
		s.Has("dlq", "payload", harness.Order(0), large, "last")
	},
}

func TestKafka(t *testing.T) {
	for name, check := range kafkaCases {
		t.Run(name, func(t *testing.T) { check(harness.NewFixture(t), harness.FakeBroker(t)) })
	}
}

func TestADeadLetterTopicThatIsDownBlocksNoCommit(t *testing.T) {
	s, b := harness.NewFixture(t), harness.FakeBroker(t)
	dead := b.Topic(1)
	s.Contract(harness.OrdersYAML + "dead_letter_topic: " + dead.URL)
	const commits = 40 // more than the outbox lists one by one, and past two checkpoints
	_, err := b.Admin.DeleteTopic(s.Context(), dead.TopicName)
	s.Must(err)
	p := s.Start("ingest", s.Write("in", ""), "--follow", "--commit-every", "10ms")
	for n := range commits {
		s.Append("in", harness.Order(10*n))
		s.Eventually("it lands", func() bool { return s.LedgerSum("events") == n+1 })
	}
	p.Kill()
	dead.Create()
	s.Ingest(0, 0, s.Path("in"))
	var keys []string
	for _, record := range consume(dead, commits) {
		keys = append(keys, string(record.Key))
	}
	s.Has("dlq", "id", keys...)
	s.Ingest(0, 1, s.Append("in", harness.Order(10*commits)))
	if ends, err := b.Admin.ListEndOffsets(s.Context(), dead.TopicName); err != nil || ends[dead.TopicName][0].Offset != commits+1 {
		t.Errorf("the topic ends at %d (%v), so letters were sent again", ends[dead.TopicName][0].Offset, err)
	}
}

func TestOneSourcesOutageHoldsNoOtherUp(t *testing.T) {
	s, b := harness.NewFixture(t), harness.FakeBroker(t)
	healthy := b.Topic(1)
	healthy.SendOrders(0, 10)
	p := s.Start("ingest", healthy.URL+"-missing", healthy.URL, "--follow", "--commit-every", "50ms")
	s.Eventually("the healthy topic lands", func() bool { return s.LedgerSum("events") == 10 })
	s.Must(p.Process.Signal(syscall.SIGTERM))
	s.Exits(p, 0)
}

func TestATopicCannotFeedItself(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.OrdersYAML + "dead_letter_topic: kafka://localhost:1/t")
	s.Fails(2, "both a source and the dead-letter topic", "ingest", "kafka://127.0.0.1:1/t")
}

func TestAMissingTopicOrBrokerIsExit1(t *testing.T) {
	s, cluster := harness.NewFixture(t), harness.FakeCluster(t)
	url := "kafka://" + cluster.ListenAddrs()[0] + "/nope"
	s.Fails(1, "/nope: the topic does not exist", "ingest", url, "--retry-for", "50ms")
	cluster.Close()
	s.Fails(1, "gave up after 50ms", "ingest", url, "--retry-for", "50ms")
}

// consume returns the topic's first records.
func consume(t *harness.Topic, n int) (records []*kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	consumer := t.Client(kgo.ConsumeTopics(t.TopicName), kgo.FetchMaxWait(100*time.Millisecond))
	for len(records) < n {
		fetches := consumer.PollFetches(ctx)
		t.Must(fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}
