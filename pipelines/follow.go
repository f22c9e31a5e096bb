package pipelines

import (
	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/round"
)

func init() { register.Function1x1(sourceOf) }

func sourceOf(u batch.Unit) int { return u.Source }

// Follow is a streaming job. It takes an unbounded PCollection of units, in which each window is one round,
// and gives each unit to the graph of its source. The reports go to a mailbox.
func Follow(s beam.Scope, graphs []round.Graph, mailbox round.Mailbox, units beam.PCollection) {
	bySource := []beam.PCollection{units}
	if len(graphs) > 1 {
		bySource = beam.Partition(s.Scope("BySource"), len(graphs), sourceOf, units)
	}
	for i, graph := range graphs {
		round.Pipeline{Graph: graph, Mailbox: mailbox}.Build(s, "", bySource[i])
	}
}
