package terminal

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/base/display"
)

// logHandler prints a log line for a person: its time, level, message and attributes.
type logHandler struct {
	status *Status
	attrs  []slog.Attr
}

// NewLogHandler returns a handler that prints to a Status.
func NewLogHandler(s *Status) slog.Handler { return &logHandler{status: s} }

func (h *logHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo
}

func (h *logHandler) WithGroup(string) slog.Handler { return h }

func (h *logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &logHandler{h.status, slices.Concat(h.attrs, attrs)}
}

func (h *logHandler) Handle(ctx context.Context, r slog.Record) error {
	if !isOurs(r) {
		return nil
	}
	line := fmt.Sprintf("%s %s %s", r.Time.UTC().Format(time.RFC3339), r.Level, r.Message)
	r.AddAttrs(h.attrs...)
	display.NameStream(ctx, &r)
	for attr := range r.Attrs {
		if value := attr.Value.String(); strings.ContainsAny(value, " \"=") {
			line += fmt.Sprintf(" %s=%q", attr.Key, value)
		} else {
			line += fmt.Sprintf(" %s=%s", attr.Key, value)
		}
	}
	h.status.Println(display.Escape(line))
	return nil
}

// isOurs keeps out what libraries log: Prism narrates each job, and may quote an element.
func isOurs(r slog.Record) bool {
	caller, _ := runtime.CallersFrames([]uintptr{r.PC}).Next()
	return strings.HasPrefix(caller.Function, "github.com/sluice/sluice/")
}

// JSONLog is a handler that prints a JSON object for each record.
type JSONLog struct{ slog.Handler }

// NewJSONLog returns a log that prints to out.
func NewJSONLog(out io.Writer) JSONLog { return JSONLog{slog.NewJSONHandler(out, nil)} }

// Handle prints a record, unless it is a library's.
func (l JSONLog) Handle(ctx context.Context, r slog.Record) error {
	if !isOurs(r) {
		return nil
	}
	display.NameStream(ctx, &r)
	return l.Handler.Handle(ctx, r)
}

// WithAttrs keeps libraries out of a derived logger too.
func (l JSONLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	return JSONLog{l.Handler.WithAttrs(attrs)}
}

// WithGroup is like WithAttrs.
func (l JSONLog) WithGroup(name string) slog.Handler { return JSONLog{l.Handler.WithGroup(name)} }

// Status returns one whose lines become records of a level, and which shows no progress.
func (l JSONLog) Status(level slog.Level) *Status {
	return NewStatus(slog.NewLogLogger(l.Handler, level).Writer())
}
