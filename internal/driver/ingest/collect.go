package ingest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/resources"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/stream"
)

// Collect receives or copies the inputs into the archive, and lands nothing. It needs no table.
func Collect(
	ctx context.Context, spec stream.Spec, c *contract.Contract, options Options, stop <-chan struct{},
) (records int64, lost []batch.SourceError, err error) {
	archivers, err := options.Archivers(spec, c)
	if err != nil {
		return 0, nil, err
	}
	r, err := sources.Receive(ctx, spec, c, options.Inputs, stop)
	if err != nil {
		return 0, nil, err
	}
	defer func() {
		err = errors.Join(err, r.Close(), r.Err(), resources.Close(spec.Run))
		records += r.Records()
	}()
	for ended, isLast := r.Ended(), false; ; {
		for _, archiver := range archivers {
			backoff := fault.Backoff{RetryFor: spec.RetryFor}
			for {
				n, news, err := archiver.Archive(ctx, nil)
				records += n
				for _, loss := range news {
					if !slices.Contains(lost, loss) {
						lost = append(lost, loss)
						logErrors(ctx, []batch.SourceError{loss})
					}
				}
				if err == nil {
					break
				}
				if n > 0 {
					backoff.Reset() // this is a new outage
				}
				if err := backoff.Wait(ctx, err); err != nil {
					return records, lost, err
				}
			}
		}
		if err := r.Seal(); err != nil || isLast {
			return records, lost, err
		}
		select {
		case <-time.After(options.CommitEvery):
		case <-stop:
			isLast = true
		case <-ended:
			ended, isLast = nil, !options.Follow || archivers == nil || r.Err() != nil
		}
	}
}
