package kafkaio

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/properties"
)

// groupMark is the metadata of each offset that sluice commits. It tells sluice's groups from those of other applications.
const groupMark = "sluice"

// group gives a consumer group the ledger's offsets, which serve lag monitors and nothing else.
type group struct {
	sync.Mutex
	told map[int32]int64
	// isForeign is set once group.id has turned out to be another application's.
	isForeign bool
}

// Acknowledge returns what gives the consumer group the ledger's offsets. That may run while the ledger moves on.
func (p *Planner) Acknowledge(state *ledger.State) func(context.Context) {
	next := map[int32]int64{}
	for partition, key := range p.keys {
		if t := state.Tracks[key]; t != nil && t.Spans[0].Start == 0 {
			next[partition] = t.Spans[0].End
		}
	}
	return func(ctx context.Context) {
		g := &p.group
		if !g.TryLock() { // the group's coordinator is slow, and the next commit has newer offsets
			return
		}
		defer g.Unlock()
		if len(next) == 0 || maps.Equal(next, g.told) {
			return
		}
		g.told = next
		if err := g.tell(ctx, p.Topic, "sluice-"+p.Stream); err != nil {
			g.told = nil
			slog.WarnContext(ctx, "the consumer group did not get the offsets, which matters only to lag monitors", "error", err)
		}
	}
}

// tell commits to group.id if that is sluice's, and else to the stream's own group.
func (g *group) tell(ctx context.Context, t Topic, name string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	settings, err := properties.Load(t.Properties)
	if err != nil {
		return err
	}
	client, err := t.client()
	if err != nil {
		return err
	}
	admin := kadm.NewClient(client)
	if chosen := settings["group.id"]; chosen != "" && chosen != name && !g.isForeign {
		if g.isForeign, err = isForeign(ctx, admin, chosen); err != nil {
			return err
		}
		if g.isForeign {
			slog.WarnContext(ctx, "group.id names a consumer group that sluice did not make, so its offsets stay", "group", chosen, "instead", name)
		} else {
			name = chosen
		}
	}
	offsets := kadm.Offsets{}
	for partition, offset := range g.told {
		offsets.Add(kadm.Offset{Topic: t.Name, Partition: partition, At: offset, LeaderEpoch: noEpoch, Metadata: groupMark})
	}
	return admin.CommitAllOffsets(ctx, name, offsets)
}

// isForeign reports whether another application has joined a group, or has committed an offset to it.
func isForeign(ctx context.Context, admin *kadm.Client, name string) (is bool, err error) {
	offsets, err := admin.FetchOffsets(ctx, name)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	offsets.Each(func(o kadm.OffsetResponse) { is = is || o.Metadata != groupMark })
	if is || len(offsets) > 0 {
		return is, nil
	}
	described, err := admin.DescribeGroups(ctx, name)
	return described[name].ProtocolType != "", err
}
