// Package cloudevents takes CloudEvents over HTTP: binary, structured and batched. Each is stored in its structured form.
package cloudevents

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/sluice/sluice/internal/base/cloudevent"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/source/httpio/protocol"
)

// Protocol is a protocol.Protocol.
type Protocol struct{}

// Get implements protocol.Protocol.
func (Protocol) Get(http.ResponseWriter, *protocol.Request) (hasEvents, isAnswered bool) {
	return false, false
}

// Read implements protocol.Protocol.
func (Protocol) Read(_ http.Header, r *protocol.Request) error {
	contentType, attributes := r.Header.Get("Content-Type"), map[string]string{}
	for name, values := range r.Header {
		if name, isAttribute := strings.CutPrefix(strings.ToLower(name), "ce-"); isAttribute {
			attributes[name] = values[0]
			if decoded, err := url.PathUnescape(values[0]); err == nil { // some senders encode nothing
				attributes[name] = decoded
			}
		}
	}
	if len(attributes) > 0 && !cloudevent.IsStructured(contentType) {
		return r.Add(cloudevent.AppendStructured(nil, attributes, contentType, r.Body))
	}
	if !jsonscan.Valid(r.Body) || jsonscan.ValueAt(r.Body, 0).Kind != jsonscan.Array {
		return r.Add(r.Body)
	}
	for _, event := range jsonscan.Elements(r.Body, jsonscan.ValueAt(r.Body, 0)) {
		if err := r.Add(event.In(r.Body)); err != nil {
			return err
		}
	}
	return nil
}

// Acknowledge implements protocol.Protocol.
func (Protocol) Acknowledge(w http.ResponseWriter, _ *protocol.Request) { w.WriteHeader(http.StatusOK) }

// Status implements protocol.Protocol.
func (Protocol) Status(usual int) int { return usual }
