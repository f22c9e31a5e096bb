package contract

import (
	"path"
	"slices"
	"strings"
)

// The values of listen.protocol.
const (
	Snowplow    = "snowplow"
	Segment     = "segment"
	CloudEvents = "cloudevents"
)

// HasWriteKeys reports whether the secrets are keys that Segment's clients send.
func (l Listen) HasWriteKeys() bool {
	return l.Protocol == Segment && l.SecretEnv != nil && (l.Verify == "" || l.Verify == "none")
}

func (l *loader) origins(e entry) (origins []string) {
	for _, item := range l.list(e.value) {
		origin := strings.ToLower(strings.TrimSuffix(l.text(item, e.key), "/"))
		if _, err := path.Match(origin, ""); err != nil ||
			origin != "*" && (strings.Count(origin, "/") != 2 || !strings.Contains(origin, "://")) {
			l.failf(item.Line, "an origin is a scheme and a host, such as https://shop.example.com or https://*.example.com")
		}
		origins = append(origins, origin)
	}
	if origins == nil {
		l.failf(e.line, "origins is empty; name one, or remove it")
	}
	return origins
}

// protocol gives the contract what its senders' protocol implies, once its fields are known.
func (l *loader) protocol(entries []entry) {
	c := l.contract
	if c.Listen.Protocol == "" {
		return
	}
	implied := map[string]Format{Snowplow: SnowplowFormat, Segment: JSONFormat, CloudEvents: CloudEventsFormat}[c.Listen.Protocol]
	if c.Format != JSONFormat && c.Format != implied {
		l.failf(c.FormatLine, "the protocol %s has a format of its own; remove format", c.Listen.Protocol)
	}
	if c.Format = implied; c.Listen.Protocol == Segment && find(entries, "dedupe") == nil {
		// Its libraries send a batch again whenever they miss the answer.
		id := l.fieldReading("messageId", Field{Name: "_message_id", Type: String})
		c.Dedupe = &Dedupe{Key: []string{id}, Time: l.fieldReading("receivedAt", Field{Name: "_received_at", Type: Timestamp}), Within: day}
	}
}

// fieldReading returns the name of a field that reads a key as another would. It adds that one if there is none.
func (l *loader) fieldReading(key string, other Field) string {
	c := l.contract
	other.From, other.Optional, other.Line = []Path{{{Key: key}}}, true, c.Listen.Line
	readsIt := func(f Field) bool { return f.Type == other.Type && f.Default == "" && f.hasPathsOf(&other) }
	if i := slices.IndexFunc(c.EventFields(), readsIt); i >= 0 {
		return c.Fields[i].Name
	}
	c.Fields = slices.Insert(c.Fields, len(c.EventFields()), other)
	return other.Name
}
