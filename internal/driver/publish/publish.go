// Package publish sends committed dead letters to the contract's topic.
package publish

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/io/kafkaio"
)

// During publishes beside some work, if the contract has a topic. At the end it retries an outage of the topic as any other,
// unless the run is a follower's, whose next start sends the rest.
func During(ctx context.Context, r *driver.Run, isFollower bool, work func() error) error {
	spec, address := r.Stream.Spec(), r.Stream.Contract.DeadLetterTopic
	if address == "" || spec.IsDryRun() || spec.RebuildOf != "" {
		return work()
	}
	topic, err := kafkaio.ParseURL(address, spec.Properties, spec.Run)
	if err != nil {
		return err
	}
	publisher := &kafkaio.Publisher{Topic: topic}
	defer publisher.Close()
	publish := func() error { return r.Stream.Publish(ctx, publisher.Publish) }

	stop := inBackground(ctx, r, publish)
	workErr := work()
	stop()

	retryFor := spec.RetryFor
	if isFollower || workErr != nil {
		retryFor = 0
	}
	if err = fault.Retry(ctx, retryFor, publish); err == nil {
		return workErr
	}
	err = fmt.Errorf("dead letters are in their table but not yet in their topic, and the next run sends them: %w", err)
	if isFollower {
		slog.WarnContext(ctx, err.Error())
		return workErr
	}
	return errors.Join(workErr, err)
}

// inBackground publishes whenever the run's ledger may have moved.
func inBackground(ctx context.Context, r *driver.Run, publish func() error) (stop func()) {
	wake := make(chan struct{}, 1)
	r.Listen(func(batch.Report) {
		select {
		case wake <- struct{}{}:
		default:
		}
	})
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-wake:
			case <-ctx.Done():
				return
			}
			if err := fault.Retry(ctx, fault.Forever, publish); err != nil && ctx.Err() == nil {
				slog.ErrorContext(ctx, "cannot publish dead letters", "error", err)
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
