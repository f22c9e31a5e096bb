package erase

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

// checkSharedLetters comes before anything is removed. A dead letter goes whole, so one that has several events must first be replayed.
func (e *erasure) checkSharedLetters(ctx context.Context) error {
	return e.stream.DeadLetters().EachLetter(ctx, deadletter.Pick{}, func(l *failure.DeadLetter) error {
		if !e.subject.isInBytes(l.Payload) {
			return nil
		}
		events := l.Payload
		if decode.HasSeveralObjects(events) {
			events = decode.AppendAsArray(nil, events)
		}
		var decoded any
		if l.Unwrapped || json.Unmarshal(events, &decoded) != nil || !e.subject.sharesArray(decoded, l.Type == failure.EnvelopeError) {
			return nil //nolint:nilerr // no replay can part the events of a payload that is not JSON
		}
		return fault.Permanentf("nothing was erased: the dead letter %s of %s also has other people's events, which would go with it. "+
			"Replay it with the cure that `dlq summary` gives, or give it up with `dlq discard --id %[1]s`", l.ID, l.Stream)
	})
}

// sharesArray reports whether a value is an array of events, of which only some are the subject's.
// In a wrapper, that array may be at any key.
func (s *Subject) sharesArray(value any, isWrapper bool) bool {
	if object, isObject := value.(map[string]any); isObject && isWrapper {
		return slices.ContainsFunc(slices.Collect(maps.Values(object)), func(member any) bool { return s.sharesArray(member, true) })
	}
	var hasTheirs, hasOthers bool
	items, _ := value.([]any)
	for _, item := range items {
		if _, isEvent := item.(map[string]any); isEvent {
			text, _ := json.Marshal(item) // it was JSON
			isTheirs := s.isInBytes(text)
			hasTheirs, hasOthers = hasTheirs || isTheirs, hasOthers || !isTheirs
		}
	}
	return hasTheirs && hasOthers
}
