package kafkaio

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/internal/lake/properties"
)

// groupMark is the metadata of each offset that sluice commits. It tells sluice's groups from those of other applications.
const groupMark = "sluice"

// group gives a consumer group the ledger's offsets, which serve lag monitors and nothing else.
type group struct {
	// wanted has the offsets that no request has taken yet.
	wanted  atomic.Pointer[map[int32]int64]
	telling sync.WaitGroup

	// mu makes requests take turns, and guards what follows.
	mu   sync.Mutex
	told map[int32]int64
	// isForeign is set once group.id has turned out to be another application's.
	isForeign bool
}

// want sends offsets without waiting. While the group's coordinator is slow, newer offsets take the place of older ones.
func (g *group) want(ctx context.Context, t Topic, name string, offsets map[int32]int64) {
	if len(offsets) == 0 || g.wanted.Swap(&offsets) != nil {
		return
	}
	g.telling.Go(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		next := *g.wanted.Swap(nil)
		if maps.Equal(next, g.told) {
			return
		}
		g.told = next
		if err := g.tell(ctx, t, name); err != nil {
			g.told = nil
			slog.WarnContext(ctx, "the consumer group did not get the offsets, which matters only to lag monitors", "error", err)
		}
	})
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
			slog.WarnContext(ctx, "group.id names a consumer group that sluice did not make, so its offsets stay",
				"group", chosen, "instead", name)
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
