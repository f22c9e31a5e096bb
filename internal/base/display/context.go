package display

import (
	"context"
	"log/slog"
)

type streamKey struct{}

// WithStream returns a context whose log lines name a stream, for a process that has several.
func WithStream(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, streamKey{}, name)
}

// NameStream adds the context's stream, if it has one, to a log record.
func NameStream(ctx context.Context, r *slog.Record) {
	if name, ok := ctx.Value(streamKey{}).(string); ok {
		r.AddAttrs(slog.String("stream", name))
	}
}
