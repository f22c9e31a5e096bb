package integration

import (
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/runners"
)

// submitOwn runs a pipeline of a user's own, with the stream's tables.
func submitOwn(s *harness.Fixture, build func(beam.Scope, *sluice.Iceberg), runner string, options ...string) round.Job {
	s.Helper()
	c, err := sluice.LoadContract(s.Path("c.yaml"))
	s.Must(err)
	tables, err := sluice.OpenIceberg(s.Context(), c, sluice.IcebergOptions{Warehouse: s.Path("warehouse")})
	s.Must(err)
	pipeline, scope := beam.NewPipelineWithRoot()
	build(scope, tables)
	cluster, err := runners.New(runner, options)
	s.Must(err)
	job, err := cluster.(*round.Cluster).Submit(s.Context(), "own", pipeline)
	s.Must(err)
	return job
}

func TestTheLibraryWritesWhatTheCommandCanReplayAndAudit(t *testing.T) {
	landsThroughTheLibrary(harness.NewFixture(t), "prism", "environment_type=PROCESS")
}

func landsThroughTheLibrary(s *harness.Fixture, runner string, options ...string) {
	topic := harness.FakeBroker(s.T).Topic(3)
	s.Contract(strings.Replace(harness.OrdersYAML, "partition", "  key: {type: string, meta: key, optional: true}\npartition", 1))
	topic.SendOrders(0, 99)
	topic.Produce(&kgo.Record{Key: []byte{}, Value: []byte(harness.Order(99))})
	s.Must(submitOwn(s, func(scope beam.Scope, tables *sluice.Iceberg) {
		tables.Write(scope, sluice.ReadKafka(scope, topic.URL, sluice.KafkaOptions{}))
	}, runner, options...).Wait(s.Context()))
	s.Replay(10, 0, "--all", "--jq", harness.AddUser)
	s.HoldsOrders(100, true)
	s.Balances()
	if s.Column("facts", "key")[0] != "" {
		s.Error("an empty key became none")
	}
}

func TestTheLibraryFollowsATopic(t *testing.T) {
	followsThroughTheLibrary(harness.NewFixture(t), "prism")
}

func followsThroughTheLibrary(s *harness.Fixture, runner string, options ...string) {
	topic := harness.FakeBroker(s.T).Topic(2)
	topic.SendOrders(0, 20)
	job := submitOwn(s, func(scope beam.Scope, tables *sluice.Iceberg) {
		messages := sluice.ReadKafka(scope, topic.URL, sluice.KafkaOptions{Follow: true})
		tables.Write(scope, beam.WindowInto(scope, window.NewFixedWindows(time.Second), messages))
	}, runner, options...)
	defer round.Cancel(s.Context(), job)
	s.Eventually("the first have landed", func() bool { return len(s.Lines("facts")) == 18 })
	topic.SendOrders(20, 40)
	s.Eventually("all have landed", func() bool { return len(s.Lines("facts")) == 36 && len(s.Lines("dlq")) == 4 })
	s.HoldsOrders(40, false)
}

func TestTheLibraryLandsAShardThatItsCommitDropped(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(harness.DedupeYAML)
	var events []string
	for k := range int64(20) { // every shard has the key, so all but one are done again
		events = append(events, harness.OrderAt(1, k), harness.OrderAt(int(k)+2, 0))
	}
	s.Must(submitOwn(s, func(scope beam.Scope, tables *sluice.Iceberg) {
		tables.Write(scope, beam.CreateList(scope, events))
	}, "prism").Wait(t.Context()))
	if facts, all := len(s.Lines("facts")), s.LedgerSum("events"); facts != 21 || all != 40 {
		t.Errorf("%d facts of %d events", facts, all)
	}
}
