package cli

import (
	"context"
	"log/slog"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/source/httpio"
)

// takeHTTP binds the address of --listen, if that is given, and adds it to the inputs.
func (a *app) takeHTTP(ctx context.Context, f *listenFlags, c *contract.Contract, inputs *sources.Inputs) error {
	if f.listen == "" {
		return nil
	}
	receiver, err := f.newReceiver(c)
	if err != nil {
		return err
	}
	server, err := f.bind(ctx)
	if err != nil {
		return err
	}
	// The receiver sets its own deadline for a body. An answer may come after that, and the archive's.
	server.ReadHeaderTimeout, server.WriteTimeout = min(server.ReadHeaderTimeout, c.Listen.Timeout), 2*c.Listen.Timeout+shutdownGrace
	if a.isQuiet {
		slog.InfoContext(ctx, "Listening at "+server.url)
	} else {
		a.status.Println("Listening at " + server.url)
	}
	inputs.Serve = func(keeper archive.Keeper, stop <-chan struct{}) error {
		return server.serve(receiver.Handler(keeper), stop)
	}
	return nil
}

func (f *listenFlags) newReceiver(c *contract.Contract) (*httpio.Receiver, error) {
	isLocal, err := isLoopback(f.listen)
	if err != nil {
		return nil, err
	} else if !isLocal && c.Listen.Verify == "" && !c.Listen.HasWriteKeys() {
		return nil, fault.Usagef("anyone who reaches %s could add events; say in %s how to verify them, as in `listen: {verify: bearer, secret_env: [NAME]}`, or `verify: none`",
			f.listen, c.File)
	}
	return httpio.New(c)
}
