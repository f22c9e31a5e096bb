package integration

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// kafkaCases run on kfake here, and on a real broker in `make integration`.
var kafkaCases = map[string]func(*fixture, *broker){
	"partitions, old and new, are read once": func(s *fixture, b *broker) {
		topic := b.topic(3)
		topic.sendOrders(0, 100)
		s.ingest(90, 10, topic.url, "--dry-run")
		s.ingest(90, 10, topic.url, "--runner", "prism")
		s.ingest(0, 0, topic.url)
		_, err := b.admin.UpdatePartitions(s.Context(), 5, topic.name)
		s.must(err)
		topic.partitions = 5
		topic.awaitMetadata()
		topic.sendOrders(100, 200)
		s.ingest(90, 10, topic.url, "--start", "latest")
		s.holdsOrders(200, false)
		offsets, err := b.admin.FetchOffsets(s.Context(), "sluice-orders")
		s.must(err)
		if last, _ := offsets.Lookup(topic.name, 4); last.At != 20 {
			s.Errorf("the group has partition 4 at %d", last.At)
		}
	},
	"another application's group keeps its offsets": keepsAForeignGroup,
	"a tombstone, an empty value and null": func(s *fixture, b *broker) {
		topic := b.topic(1)
		topic.produce(&kgo.Record{Key: []byte("k")}, &kgo.Record{Value: []byte{}}, &kgo.Record{Value: []byte("null")})
		s.ingest(0, 2, topic.url)
		s.has("dlq", "error_type", "PARSE_ERROR", "SCHEMA_VIOLATION")
		s.has("dlq", "source", "kafka://"+topic.name+"/0", "kafka://"+topic.name+"/0")
		if skipped := s.ledgerSum("skipped"); skipped != 1 {
			s.Errorf("%d skipped", skipped)
		}
	},
	"meta fields, also in a replay": func(s *fixture, b *broker) {
		s.contract(`fields: {a: int, key: {type: long, meta: key}, at: {type: timestamp, meta: source_time},
  trace: {type: binary, meta: headers.trace, optional: true}, app: {type: string, meta: headers.app, default: none}}`)
		topic, at := b.topic(1), time.Now().Truncate(time.Millisecond).UTC()
		topic.produce(
			&kgo.Record{Key: []byte("7"), Value: []byte(`{}`), Timestamp: at, Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte{0, 255}}, {Key: "x"}}},
			&kgo.Record{Value: []byte(`{"a":1}`), Headers: []kgo.RecordHeader{{Key: "app", Value: []byte{255}}}})
		s.ingest(0, 2, topic.url)
		s.replay(1, 1, "--all", "--jq", ".a = 1")
		if want := `{"a":1,"key":7,"at":"` + at.Format(time.RFC3339Nano) + `","trace":"AP8=","app":"none"}`; s.lines("facts")[0] != want {
			s.Errorf("the fact is %s", s.lines("facts"))
		}
		s.has("dlq", "error_message", "$.a: required, but missing", "meta.key: required, but missing; meta.headers.app: not UTF-8; a binary field would take it")
	},
	"only committed transactions land, and the run ends": func(s *fixture, b *broker) {
		topic := b.topic(1)
		producer := topic.producer(kgo.TransactionalID(topic.name))
		begin := func(n int) {
			s.must(producer.BeginTransaction())
			s.must(producer.ProduceSync(s.Context(), &kgo.Record{Value: []byte(order(n))}).FirstErr())
		}
		reaches := func(offset string) {
			s.eventually("the ledger is at "+offset, func() bool {
				s.run(0, "ingest", topic.url)
				return slices.Contains(s.column("orders_ledger", "end_offset"), offset)
			})
		}
		for n, outcome := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
			begin(n + 1)
			s.must(producer.EndTransaction(s.Context(), outcome))
		}
		begin(3)
		reaches("4")
		s.has("facts", "order_id", "1")
		s.must(producer.EndTransaction(s.Context(), kgo.TryCommit))
		reaches("6")
		s.has("facts", "order_id", "1", "3")
	},
	"a first run starts where it is told": func(s *fixture, b *broker) {
		topic, now := b.topic(2), time.Now()
		for n := 1; n <= 3; n++ {
			topic.produce(&kgo.Record{Value: []byte(order(n)), Timestamp: now.Add(time.Duration(n-4) * time.Hour)})
		}
		s.ingest(1, 0, topic.url, "--start", "90m")
		s.useWarehouse("latest")
		s.ingest(0, 0, topic.url, "--start", "latest")
		topic.sendOrders(4, 6)
		s.ingest(2, 0, topic.url, "--start", "latest")
		topic.deleteBefore(0, 2)
		s.useWarehouse("earliest")
		s.ingest(3, 0, topic.url)
	},
	"a topic made anew is read from its start": func(s *fixture, b *broker) {
		topic := b.topic(1)
		topic.sendOrders(0, 20)
		s.ingest(18, 2, topic.url)
		_, err := b.admin.DeleteTopic(s.Context(), topic.name)
		s.must(err)
		s.eventually("it is gone", func() bool { return topic.knownPartitions() == 0 })
		topic.create()
		topic.sendOrders(20, 30)
		s.ingest(9, 1, topic.url, "--start", "latest")
		s.holdsOrders(30, false)
	},
	"offsets lost to retention are exit 1 until accepted": func(s *fixture, b *broker) {
		topic := b.topic(1)
		topic.sendOrders(0, 10)
		s.ingest(9, 1, topic.url)
		topic.send(order(98), order(99))
		topic.sendOrders(10, 20)
		topic.deleteBefore(0, 12)
		for range 2 {
			s.fails(1, topic.name+"/0: the offsets 10 to 11 were deleted", "ingest", topic.url)
			s.holdsOrders(20, false)
		}
		if details := strings.Join(s.column("orders_ledger", "detail"), ""); !strings.Contains(details, `"lost":[{"start":10,"end":12,"accepted":false}]`) {
			s.Errorf("the ledger does not name the loss: %s", details)
		}
		s.ingest(0, 0, topic.url, "--accept-gap")
		s.ingest(0, 0, topic.url)
	},
	"a compacted topic": func(s *fixture, b *broker) {
		topic := b.topic(1, "cleanup.policy", "compact", "segment.ms", "1", "min.cleanable.dirty.ratio", "0")
		for n, key := range []string{"a", "b", "a", "a", "c"} {
			topic.produce(&kgo.Record{Key: []byte(key), Value: []byte(order(n + 1))})
		}
		b.compact()
		s.eventually("it is compacted", func() bool { return s.report("ingest", topic.url, "--dry-run").Facts == 3 })
		s.ingest(3, 0, topic.url)
		s.has("facts", "order_id", "2", "4", "5")
	},
	"an oversize record is kept whole": func(s *fixture, b *broker) {
		s.contract(ordersYAML + "max_record_bytes: 50")
		topic := b.topic(1)
		topic.send(order(1))
		s.ingest(0, 1, topic.url)
		s.contract(ordersYAML)
		s.replay(1, 0)
	},
	"two followers, killed in turn, land each event once": func(s *fixture, b *broker) {
		topic := b.topic(3)
		follow := func() *process { return s.follower(topic.url, "--commit-every", "50ms") }
		followers := []*process{follow(), follow()}
		for round := range 6 {
			topic.sendOrders(round*500, round*500+500)
			s.eventually("the stream moves", func() bool { return s.ledgerSum("events") > round*500 })
			followers[round%2].kill()
			followers[round%2] = follow()
		}
		s.eventually("all has landed", func() bool { return len(s.lines("facts")) == 2700 && len(s.lines("dlq")) == 300 })
		before := s.table("orders_ledger").MetadataLocation()
		time.Sleep(time.Second)
		for _, p := range followers {
			s.must(p.Process.Signal(syscall.SIGTERM))
			s.exits(p, 0)
		}
		if s.holdsOrders(3000, false); s.table("orders_ledger").MetadataLocation() != before {
			s.Error("an idle topic made a commit")
		}
	},
	"dead letters reach their topic, shortened if need be": func(s *fixture, b *broker) {
		topic, dead := b.topic(1), b.topic(1, "max.message.bytes", "5000")
		s.contract(ordersYAML + "dead_letter_topic: " + dead.url)
		large := "é" + strings.Repeat(`"\`, 20_000)
		topic.send(order(0), large)
		s.ingest(0, 2, topic.url)
		s.replay(0, 2)
		topic.send("last")
		s.ingest(0, 1, topic.url)
		var got []string
		for _, record := range dead.consume(3) {
			message := s.decode(string(record.Value))
			isMarked, payload := len(record.Headers) == 1, message.text("payload")
			got = append(got, fmt.Sprintf("%v %v %.6s %v", message["truncated"], isMarked, payload, slices.Contains(s.column("dlq", "id"), string(record.Key))))
		}
		if want := []string{`false false {"orde true`, `true true é"\"\" true`, "false false last true"}; !slices.Equal(got, want) {
			s.Errorf("the topic has %q", got)
		}
		s.has("dlq", "payload", order(0), large, "last")
	},
}

func TestKafka(t *testing.T) {
	for name, check := range kafkaCases {
		t.Run(name, func(t *testing.T) { check(newFixture(t), fakeBroker(t)) })
	}
}

func TestADeadLetterTopicThatIsDownBlocksNoCommit(t *testing.T) {
	s, b := newFixture(t), fakeBroker(t)
	dead := b.topic(1)
	s.contract(ordersYAML + "dead_letter_topic: " + dead.url)
	const commits = 40 // more than the outbox lists one by one, and past two checkpoints
	_, err := b.admin.DeleteTopic(s.Context(), dead.name)
	s.must(err)
	p := s.start("ingest", s.write("in", ""), "--follow", "--commit-every", "10ms")
	for n := range commits {
		s.append("in", order(10*n))
		s.eventually("it lands", func() bool { return s.ledgerSum("events") == n+1 })
	}
	p.kill()
	dead.create()
	s.ingest(0, 0, s.path("in"))
	var keys []string
	for _, record := range dead.consume(commits) {
		keys = append(keys, string(record.Key))
	}
	s.has("dlq", "id", keys...)
	s.ingest(0, 1, s.append("in", order(10*commits)))
	if ends, err := b.admin.ListEndOffsets(s.Context(), dead.name); err != nil || ends[dead.name][0].Offset != commits+1 {
		t.Errorf("the topic ends at %d (%v), so letters were sent again", ends[dead.name][0].Offset, err)
	}
}

func TestOneSourcesOutageHoldsNoOtherUp(t *testing.T) {
	s, b := newFixture(t), fakeBroker(t)
	healthy := b.topic(1)
	healthy.sendOrders(0, 10)
	p := s.start("ingest", healthy.url+"-missing", healthy.url, "--follow", "--commit-every", "50ms")
	s.eventually("the healthy topic lands", func() bool { return s.ledgerSum("events") == 10 })
	s.must(p.Process.Signal(syscall.SIGTERM))
	s.exits(p, 0)
}

func TestATopicCannotFeedItself(t *testing.T) {
	s := newFixture(t)
	s.contract(ordersYAML + "dead_letter_topic: kafka://localhost:1/t")
	s.fails(2, "both a source and the dead-letter topic", "ingest", "kafka://127.0.0.1:1/t")
}

func TestAMissingTopicOrBrokerIsExit1(t *testing.T) {
	s, cluster := newFixture(t), fakeCluster(t)
	url := "kafka://" + cluster.ListenAddrs()[0] + "/nope"
	s.fails(1, "/nope: the topic does not exist", "ingest", url, "--retry-for", "50ms")
	cluster.Close()
	s.fails(1, "gave up after 50ms", "ingest", url, "--retry-for", "50ms")
}
