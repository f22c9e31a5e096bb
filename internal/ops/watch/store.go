package watch

import (
	"context"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream"
)

// alertStore keeps the state of alerts in a side folder of the stream.
type alertStore struct{ *Watch }

// locate waits if only the catalog knows where the warehouse is.
func (s alertStore) locate(ctx context.Context) (storage lake.Storage, folder string, err error) {
	config := s.Spec.Lake
	for config.Warehouse == "" {
		if run := s.lookerNow(); run != nil {
			config = run.Stream.Spec().Lake
		} else if !sleep(ctx, shortestPause) {
			return nil, "", ctx.Err()
		}
	}
	folder = stream.SideFolder(config.Warehouse, s.Contract, "alerts")
	storage, err = config.StorageAt(folder)
	return storage, folder, err
}

// file keeps what was only logged apart from what the webhook was told, since any number of watches may log.
func (s alertStore) file() string {
	if s.alerter.HasWebhook() {
		return "/state.json"
	}
	return "/logged.json"
}

func (s alertStore) Load(ctx context.Context) ([]byte, error) {
	storage, folder, err := s.locate(ctx)
	if err != nil {
		return nil, err
	}
	return lake.ReadFile(storage, folder+s.file())
}

func (s alertStore) Save(ctx context.Context, content []byte) error {
	storage, folder, err := s.locate(ctx)
	if err != nil {
		return err
	}
	return lake.Replace(storage, folder+s.file(), content)
}
