package integration

import (
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/runners"
)

// submitOwn runs a pipeline of a user's own, with the stream's tables.
func (s *fixture) submitOwn(build func(beam.Scope, *sluice.Iceberg), runner string, options ...string) round.Job {
	s.Helper()
	c, err := sluice.LoadContract(s.path("c.yaml"))
	s.must(err)
	tables, err := sluice.OpenIceberg(s.Context(), c, sluice.IcebergOptions{Warehouse: s.path("warehouse")})
	s.must(err)
	pipeline, scope := beam.NewPipelineWithRoot()
	build(scope, tables)
	cluster, err := runners.New(runner, options)
	s.must(err)
	job, err := cluster.(*round.Cluster).Submit(s.Context(), "own", pipeline)
	s.must(err)
	return job
}

func TestTheLibraryWritesWhatTheCommandCanReplayAndAudit(t *testing.T) {
	newFixture(t).landsThroughTheLibrary("prism", "environment_type=PROCESS")
}

func (s *fixture) landsThroughTheLibrary(runner string, options ...string) {
	topic := fakeBroker(s.T).topic(3)
	s.contract(strings.Replace(ordersYAML, "partition", "  key: {type: string, meta: key, optional: true}\npartition", 1))
	topic.sendOrders(0, 99)
	topic.produce(&kgo.Record{Key: []byte{}, Value: []byte(order(99))})
	s.must(s.submitOwn(func(scope beam.Scope, tables *sluice.Iceberg) {
		tables.Write(scope, sluice.ReadKafka(scope, topic.url, sluice.KafkaOptions{}))
	}, runner, options...).Wait(s.Context()))
	s.replay(10, 0, "--all", "--jq", addUser)
	s.holdsOrders(100, true)
	if s.balances(); s.column("facts", "key")[0] != "" {
		s.Error("an empty key became none")
	}
}

func TestTheLibraryFollowsATopic(t *testing.T) { newFixture(t).followsThroughTheLibrary("prism") }

func (s *fixture) followsThroughTheLibrary(runner string, options ...string) {
	topic := fakeBroker(s.T).topic(2)
	topic.sendOrders(0, 20)
	job := s.submitOwn(func(scope beam.Scope, tables *sluice.Iceberg) {
		messages := sluice.ReadKafka(scope, topic.url, sluice.KafkaOptions{Follow: true})
		tables.Write(scope, beam.WindowInto(scope, window.NewFixedWindows(time.Second), messages))
	}, runner, options...)
	defer round.Cancel(s.Context(), job)
	s.eventually("the first have landed", func() bool { return len(s.lines("facts")) == 18 })
	topic.sendOrders(20, 40)
	s.eventually("all have landed", func() bool { return len(s.lines("facts")) == 36 && len(s.lines("dlq")) == 4 })
	s.holdsOrders(40, false)
}

func TestTheLibraryLandsAShardThatItsCommitDropped(t *testing.T) {
	s := newFixture(t)
	s.contract(dedupeYAML)
	var events []string
	for k := range int64(20) { // every shard has the key, so all but one are done again
		events = append(events, orderAt(1, k), orderAt(int(k)+2, 0))
	}
	s.must(s.submitOwn(func(scope beam.Scope, tables *sluice.Iceberg) { tables.Write(scope, beam.CreateList(scope, events)) }, "prism").Wait(t.Context()))
	if facts, all := len(s.lines("facts")), s.ledgerSum("events"); facts != 21 || all != 40 {
		t.Errorf("%d facts of %d events", facts, all)
	}
}
