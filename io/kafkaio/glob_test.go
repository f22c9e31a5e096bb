package kafkaio_test

import (
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

func named(b *harness.Broker, name string) *harness.Topic {
	topic := b.Topic(1)
	topic.TopicName = name
	topic.Create()
	return topic
}

func TestAGlobTakesEachMatchingTopicOnce(t *testing.T) {
	s, b := harness.NewFixture(t), harness.FakeBroker(t)
	at := "kafka://" + b.Address + "/"
	s.Contract("fields: {n: long, topic: {type: string, meta: topic}}\ndead_letter_topic: " + at + "app.dead")
	s.Fails(1, "no topic matches", "ingest", at+"app.*")
	named(b, "app.dead")
	named(b, "app.a").Send(`{"n":1}`, `{"m":2}`)
	named(b, "app.b").Send(`{"n":3}`)
	named(b, "other").Send(`{"n":4}`)
	s.Says(3, []string{"Checked 3 events"}, "check", at+"app.?", at+"{app.a,app.b}", at+"app.a")
	s.Ingest(2, 1, at+"app.*")
	s.Ingest(0, 0, at+"app.*")
	s.Replay(1, 0, "--all", "--jq", ".n = .m")
	s.Has("facts", "topic", "app.a", "app.a", "app.b")
	s.Says(0, []string{"All agrees", "3 events read again"}, "audit", at+"app.*", "--deep")
	s.Rebuilds(3, 0, 0, at+"app.*")
	s.Fails(2, "named by a glob", "ingest", at+"{app")
}

func TestAFollowerTakesANewMatchFromItsStart(t *testing.T) {
	s, b := harness.NewFixture(t), harness.FakeBroker(t)
	glob, old := "kafka://"+b.Address+"/app.*", named(b, "app.old")
	old.SendOrders(1000, 1010)
	s.Ingest(0, 0, glob, "--start", "latest")
	named(b, "app.meanwhile").SendOrders(0, 10)
	p := s.Start("ingest", glob, "--start", "latest", "--follow", "--commit-every", "100ms")
	s.Eventually("the topic that came meanwhile lands", func() bool { return s.LedgerSum("events") == 10 })
	named(b, "app.new").SendOrders(10, 20)
	old.SendOrders(20, 30)
	s.Eventually("all land", func() bool { return s.LedgerSum("events") == 30 })
	s.Stops(p, "30 events")
	s.HoldsOrders(30, false)
}
