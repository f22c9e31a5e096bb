package runners

import (
	"context"
	"fmt"
	"net"
	"sync"

	beamprism "github.com/apache/beam/sdks/v2/go/pkg/beam/runners/prism"
)

// OwnPrism starts Beam's portable runner within this process, once, and returns its endpoint.
var OwnPrism = sync.OnceValues(func() (string, error) {
	ctx := context.Background()
	probe, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	port := probe.Addr().(*net.TCPAddr).Port
	if err := probe.Close(); err != nil {
		return "", err
	}
	if _, err := beamprism.CreateJobServer(ctx, beamprism.Options{Port: port}); err != nil {
		return "", err
	}
	return fmt.Sprintf("localhost:%d", port), confineToLoopback(ctx, port)
})
