package runners

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"

	fnpb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/fnexecution_v1"
	"google.golang.org/grpc"
)

// processPool starts the workers of one job of this process's Prism. Prism can
// start them itself, but may then wait for ever for one that has died.
type processPool struct {
	fnpb.UnimplementedBeamFnExternalWorkerPoolServer
	command string
	// died gets the end of a worker that was not asked to stop.
	died chan error

	server  *grpc.Server
	address string
	stops   sync.Map // a func() for each worker's id
}

func startProcessPool(ctx context.Context, command string) (*processPool, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &processPool{command: command, died: make(chan error, 1), server: grpc.NewServer(), address: listener.Addr().String()}
	fnpb.RegisterBeamFnExternalWorkerPoolServer(p.server, p)
	go p.server.Serve(listener) //nolint:errcheck // it ends with Stop
	return p, nil
}

func (p *processPool) EnvironmentConfig(context.Context) string { return p.address }

func (p *processPool) StartWorker(ctx context.Context, request *fnpb.StartWorkerRequest) (*fnpb.StartWorkerResponse, error) {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	p.stops.Store(request.GetWorkerId(), func() { stop() })
	worker := exec.CommandContext(ctx, p.command, "--id="+request.GetWorkerId(),
		"--provision_endpoint="+request.GetProvisionEndpoint().GetUrl())
	worker.Stderr = os.Stderr
	go func() {
		if err := worker.Run(); err != nil && ctx.Err() == nil {
			select {
			case p.died <- fmt.Errorf("a worker has died: %w", err):
			default:
			}
		}
	}()
	return &fnpb.StartWorkerResponse{}, nil
}

func (p *processPool) StopWorker(_ context.Context, request *fnpb.StopWorkerRequest) (*fnpb.StopWorkerResponse, error) {
	if stop, ok := p.stops.Load(request.GetWorkerId()); ok {
		stop.(func())()
	}
	return &fnpb.StopWorkerResponse{}, nil
}

func (p *processPool) Stop(context.Context) error {
	p.server.GracefulStop()
	for _, stop := range p.stops.Range {
		stop.(func())()
	}
	return nil
}
