package watch

import (
	"context"

	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/lake"
)

// alertStore keeps the state of alerts in a side folder of the stream.
type alertStore struct{ *Watch }

// locate waits if only the catalog knows where the warehouse is.
func (s alertStore) locate(ctx context.Context) (storage lake.Storage, uri string, err error) {
	config := s.Sink.Lake
	for config.Warehouse == "" {
		if j := s.lookerNow(); j != nil {
			config = j.Stream.Sink.Lake
		} else if !sleep(ctx, shortestPause) {
			return nil, "", ctx.Err()
		}
	}
	uri = icebergio.SideFolder(config.Warehouse, s.Contract, "alerts") + "/state.json"
	storage, err = config.StorageAt(ctx, uri)
	return storage, uri, err
}

func (s alertStore) Load(ctx context.Context) ([]byte, error) {
	storage, uri, err := s.locate(ctx)
	if err != nil {
		return nil, err
	}
	return lake.ReadFile(storage, uri)
}

func (s alertStore) Save(ctx context.Context, content []byte) error {
	storage, uri, err := s.locate(ctx)
	if err != nil {
		return err
	}
	return lake.Replace(storage, uri, content)
}
