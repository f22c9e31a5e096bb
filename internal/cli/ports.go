package cli

import (
	"context"
	"net"
	"sync"

	"github.com/sluice/sluice/internal/base/fault"
)

// ports keeps each contract's socket open from one follower to the next, so that a sender waits through a reload and is not refused.
type ports struct {
	mu   sync.Mutex
	held map[port]*net.TCPListener
}

type port struct{ file, address string }

// reserve is hold, unless the file has the port at another address, which only lend can free.
func (p *ports) reserve(ctx context.Context, file, address string) error {
	p.mu.Lock()
	hasPort := false
	for at := range p.held {
		hasPort = hasPort || at.file == file && portOf(at.address) == portOf(address)
	}
	p.mu.Unlock()
	if hasPort {
		return nil
	}
	return p.hold(ctx, file, address)
}

func portOf(address string) string {
	_, number, _ := net.SplitHostPort(address) // the contract's loader has checked it
	return number
}

// hold binds an address for a file, unless the file has it already.
func (p *ports) hold(ctx context.Context, file, address string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held[port{file, address}] != nil {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fault.Permanentf("%w", err)
	}
	if p.held == nil {
		p.held = map[port]*net.TCPListener{}
	}
	p.held[port{file, address}] = listener.(*net.TCPListener)
	return nil
}

// lend returns a listener whose Close leaves the socket open, or nil if there is no address. It frees the file's other addresses.
func (p *ports) lend(ctx context.Context, file, address string) (listener net.Listener, err error) {
	p.release(file, address)
	if address == "" {
		return listener, nil
	}
	if err := p.hold(ctx, file, address); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	socket, err := p.held[port{file, address}].File()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return net.FileListener(socket)
}

// release frees all addresses of a file but one.
func (p *ports) release(file, keep string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for at, listener := range p.held {
		if at.file == file && at.address != keep {
			_ = listener.Close() // nothing is written to it
			delete(p.held, at)
		}
	}
}
