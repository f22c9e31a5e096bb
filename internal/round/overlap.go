package round

import (
	"context"
	"runtime"
	"sync"
)

// committingPerWorker units may wait for their commit, which is some seconds of a worker's work.
const committingPerWorker = 8

func newCommittingTokens() chan struct{} {
	return make(chan struct{}, committingPerWorker*runtime.GOMAXPROCS(0))
}

// overlap lets a worker take its next unit while its last is committed, which mostly waits for the catalog and the store.
type overlap struct {
	sync.WaitGroup
	// committing holds a token for each unit that has given its worker back. If it is nil, none does.
	committing chan struct{}
}

type committingKey struct{}

// Committing says that a pipeline has only its commit left.
func Committing(ctx context.Context) {
	if tell, ok := ctx.Value(committingKey{}).(func()); ok {
		tell()
	}
}

// run starts a pipeline, and returns once that has ended or needs no worker.
func (o *overlap) run(ctx context.Context, pipeline func(context.Context)) {
	committing, ended := make(chan struct{}), make(chan struct{})
	o.Go(func() {
		defer close(ended)
		pipeline(context.WithValue(ctx, committingKey{}, sync.OnceFunc(func() { close(committing) })))
	})
	select {
	case <-committing:
	case <-ended:
		return
	}
	select {
	case o.committing <- struct{}{}:
		o.Go(func() {
			<-ended
			<-o.committing
		})
	case <-ended:
	}
}
