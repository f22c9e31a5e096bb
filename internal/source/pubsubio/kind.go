package pubsubio

import (
	"context"

	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/archive"
)

// Kind returns the kind of source that a Pub/Sub subscription is.
func Kind() source.Kind {
	return source.Kind{
		Schemes: []string{"pubsub"}, Usage: "pubsub://PROJECT/SUBSCRIPTION",
		Check: func(names []string, _ source.Options) (err error) {
			for i := 0; i < len(names) && err == nil; i++ {
				_, err = ParseURL(names[i])
			}
			return err
		},
		Receive: func(ctx context.Context, name string, keeper archive.Keeper, o source.Options) error {
			return Receive(ctx, name, keeper, Options{Follow: o.Follow, Peek: o.Spec.IsDryRun(), RetryFor: o.Spec.RetryFor}, o.Stop)
		},
	}
}
