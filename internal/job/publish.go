package job

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/io/kafkaio"
)

// withPublisher runs work while dead letters go to the contract's topic, if it
// has one. At the end it waits for the rest, as long as for any outage.
func (j *Job) withPublisher(ctx context.Context, work func() error) error {
	sink, address := j.Stream.Sink, j.Stream.Contract.DeadLetterTopic
	if address == "" || sink.DryRun || sink.RebuildOf != "" {
		return work()
	}
	topic, err := kafkaio.ParseURL(address, sink.Properties, sink.Run)
	if err != nil {
		return err
	}
	publisher := &kafkaio.Publisher{Topic: topic}
	defer topic.Close()
	defer publisher.Close()
	publish := func(ctx context.Context) error { return j.Stream.Publish(ctx, publisher.Publish) }

	beside, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	j.wakePublisher = make(chan struct{}, 1)
	go func() {
		defer close(stopped)
		for {
			select {
			case <-j.wakePublisher:
				if err := fault.Retry(beside, fault.Forever, func() error { return publish(ctx) }); err != nil && beside.Err() == nil {
					slog.ErrorContext(ctx, "cannot publish dead letters", "error", err)
				}
			case <-beside.Done():
				return
			}
		}
	}()
	workErr := work()
	stop()
	<-stopped

	patience := sink.Patience
	if j.Follow || workErr != nil {
		patience = 0
	}
	if err = fault.Retry(ctx, patience, func() error { return publish(ctx) }); err != nil {
		err = fmt.Errorf("dead letters are in their table but not yet in their topic, and the next run sends them: %w", err)
	}
	if err != nil && j.Follow {
		slog.WarnContext(ctx, err.Error())
		err = nil
	}
	return errors.Join(workErr, err)
}

// settled tells the publisher, if there is one, that the ledger may have moved.
func (j *Job) settled() {
	select {
	case j.wakePublisher <- struct{}{}:
	default:
	}
}
