//go:build !linux

package runners

import (
	"context"
	"log/slog"
)

func confineToLoopback(ctx context.Context, port int) error {
	slog.WarnContext(ctx, "Prism's job server listens on all interfaces, without authentication", "port", port)
	return nil
}
