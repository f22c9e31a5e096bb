package job

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/io/kafkaio"
	"github.com/sluice/sluice/internal/live"
	"github.com/sluice/sluice/internal/schemas/batch"
	"github.com/sluice/sluice/internal/schemas/contract"
)

// Collect receives the inputs into the archive, and lands nothing. It returns the number of records.
func Collect(ctx context.Context, sink icebergio.Sink, c *contract.Contract, in Inputs, follow bool, every time.Duration, stop <-chan struct{}) (records int64, troubles []batch.Trouble, err error) {
	r, err := Receive(ctx, sink, c, in, follow, stop)
	if err != nil {
		return 0, nil, err
	}
	defer func() {
		err = errors.Join(err, r.Close(), r.err)
		for _, w := range r.writers {
			records += w.Records()
		}
	}()
	var copiers []*kafkaio.Copier
	for _, name := range in.Names {
		if isTopic(name) {
			copier, err := newCopier(ctx, sink, c, name, in.Start)
			if err != nil {
				return 0, nil, err
			}
			defer copier.Topic.Close()
			copier.Follow, copiers = follow, append(copiers, copier)
		}
	}
	for ended, isLast := r.ended(), false; ; {
		for _, copier := range copiers {
			n, lost, err := copyAll(ctx, copier, sink.Patience)
			for _, t := range lost {
				if !slices.Contains(troubles, t) {
					troubles = append(troubles, t)
					slog.ErrorContext(ctx, fmt.Sprintf("cannot read %s: %s", t.Source, t.Message))
				}
			}
			if records += n; err != nil {
				return records, troubles, err
			}
		}
		if err := r.seal(); err != nil || isLast {
			return records, troubles, err
		}
		select {
		case <-time.After(every):
		case <-stop:
			isLast = true
		case <-ended:
			ended, isLast = nil, !follow || copiers == nil || r.err != nil
		}
	}
}

func copyAll(ctx context.Context, copier *kafkaio.Copier, patience time.Duration) (records int64, troubles []batch.Trouble, err error) {
	for hasMore := true; hasMore && err == nil; hasMore = copier.HasMore() && !live.From(ctx).Stopping() {
		err = fault.Retry(ctx, patience, func() error {
			n, lost, err := copier.Copy(ctx)
			records, troubles = records+n, append(troubles, lost...)
			return err
		})
	}
	return records, troubles, err
}
