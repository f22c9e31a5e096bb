// Package segment takes the calls of Segment's HTTP API, from its libraries for servers and browsers.
package segment

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/source/httpio/protocol"
)

// Protocol is a protocol.Protocol.
type Protocol struct{}

// calls has the type of a message by the end of its path. A batch has none.
var calls = map[string]string{
	"identify": "identify", "track": "track", "page": "page", "screen": "screen", "group": "group", "alias": "alias",
	"i": "identify", "t": "track", "p": "page", "s": "screen", "g": "group", "a": "alias",
}

// Get gives the browser's library its settings, which send it here.
func (Protocol) Get(w http.ResponseWriter, r *protocol.Request) (hasEvents, isAnswered bool) {
	if isSettings, _ := path.Match("/v1/projects/*/settings", r.URL.Path); !isSettings {
		return false, false
	}
	key, scheme := path.Base(path.Dir(r.URL.Path)), "http"
	if !r.IsKey(key) {
		http.Error(w, protocol.ErrKey.Error(), http.StatusUnauthorized)
		return false, true
	} else if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https"
	}
	type object = map[string]any
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(object{ // the browser may have gone
		"integrations": object{"Segment.io": object{"apiKey": key, "apiHost": r.Host + "/v1", "protocol": scheme}},
		"metrics":      object{"sampleRate": 0}, // or it reports to Segment
	})
	return false, true
}

// request is one whose body is an object.
type request struct {
	*protocol.Request
	key []byte
	// These are the batch's, or absent.
	context, sentAt jsonscan.Value
	message         []byte
}

// Read implements protocol.Protocol. A body that does not parse is refused, since its key could be neither checked nor taken out.
func (Protocol) Read(_ http.Header, r *protocol.Request) error {
	body, isObject := jsonscan.ObjectOf(r.Body)
	if !isObject {
		return protocol.ErrMalformed
	}
	q := &request{Request: r}
	var batch jsonscan.Value
	key, _, _ := r.BasicAuth()
	for quoted, value := range jsonscan.Members(r.Body, body) {
		switch quoted.Content(r.Body) {
		case "writeKey":
			key = cmp.Or(value.Content(r.Body), key)
		case "batch":
			batch = value
		case "context":
			q.context = value
		case "sentAt":
			q.sentAt = value
		}
	}
	if q.key = []byte(key); !r.IsKey(key) {
		return protocol.ErrKey
	}
	if call := calls[path.Base(r.URL.Path)]; call != "" || batch.Kind != jsonscan.Array {
		q.context = jsonscan.Value{}
		return q.add(body, call)
	}
	for _, message := range jsonscan.Elements(r.Body, batch) {
		if err := q.add(message, ""); err != nil {
			return err
		}
	}
	return nil
}

func (q *request) add(message jsonscan.Value, call string) error {
	if message.Kind != jsonscan.Object {
		return q.store(message.In(q.Body))
	}
	data, out, context, sentAt := q.Body, append(q.message[:0], '{'), jsonscan.Value{}, q.sentAt
	var timestamp jsonscan.Value
	var scratch []byte
	for quoted, value := range jsonscan.Members(data, message) {
		key, _ := quoted.Text(data, &scratch)
		switch string(key) {
		case "writeKey", "receivedAt", "derived_time", "ip":
			continue
		case "context":
			context = value
			continue
		case "sentAt":
			sentAt = cmp.Or(q.sentAt, value)
			continue
		case "timestamp":
			timestamp = value
		case "type":
			call = ""
		}
		out = jsonscan.AppendMember(out, data, quoted, value)
	}
	if call != "" {
		out = jsonscan.AppendQuoted(jsonscan.AppendKey(out, "type"), []byte(call))
	}
	if out = q.appendContext(out, context); sentAt.Kind != jsonscan.Absent {
		out = append(jsonscan.AppendKey(out, "sentAt"), sentAt.In(data)...)
	}
	out = protocol.AppendTime(jsonscan.AppendKey(out, "receivedAt"), q.Arrival)
	out = protocol.AppendTime(jsonscan.AppendKey(out, "derived_time"), q.derivedTime(timestamp, sentAt))
	if q.IP != "" { // a server sends its user's
		out = jsonscan.AppendQuoted(jsonscan.AppendKey(out, "ip"), []byte(cmp.Or(jsonscan.Member(data, context, "ip").Content(data), q.IP)))
	}
	q.message = append(out, '}')
	return q.store(q.message)
}

// appendContext appends the batch's keys, and the message's own in their place.
func (q *request) appendContext(out []byte, own jsonscan.Value) []byte {
	if own.Kind != jsonscan.Object || q.context.Kind != jsonscan.Object {
		if own.Kind <= jsonscan.Null {
			own = cmp.Or(q.context, own)
		}
		if own.Kind == jsonscan.Absent {
			return out
		}
		return append(jsonscan.AppendKey(out, "context"), own.In(q.Body)...)
	}
	out = append(jsonscan.AppendKey(out, "context"), '{')
	isOwn := map[string]bool{}
	for quoted, value := range jsonscan.Members(q.Body, own) {
		out, isOwn[quoted.Content(q.Body)] = jsonscan.AppendMember(out, q.Body, quoted, value), true
	}
	for quoted, value := range jsonscan.Members(q.Body, q.context) {
		if !isOwn[quoted.Content(q.Body)] {
			out = jsonscan.AppendMember(out, q.Body, quoted, value)
		}
	}
	return append(out, '}')
}

// derivedTime corrects a message's time by how far its sender's clock was off.
func (q *request) derivedTime(timestamp, sentAt jsonscan.Value) time.Time {
	happened, err := time.Parse(time.RFC3339Nano, timestamp.Content(q.Body))
	if err != nil {
		return q.Arrival
	}
	if sent, err := time.Parse(time.RFC3339Nano, sentAt.Content(q.Body)); err == nil {
		return happened.Add(q.Arrival.Sub(sent))
	}
	return happened
}

// store takes the key out wherever else a message repeats it, unless it is so short that it would match by chance.
func (q *request) store(message []byte) error {
	if len(q.key) >= 8 && bytes.Contains(message, q.key) && !strings.ContainsAny(string(q.key), `"\`) {
		message = bytes.ReplaceAll(message, q.key, []byte("WRITE_KEY"))
	}
	return q.Add(message)
}

// Acknowledge implements protocol.Protocol.
func (Protocol) Acknowledge(w http.ResponseWriter, _ *protocol.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write([]byte(`{"success":true}`)) // the client may have gone
}

// Status implements protocol.Protocol. Segment's libraries retry 429 and 5xx, and no other.
func (Protocol) Status(usual int) int {
	if usual == http.StatusRequestTimeout {
		return http.StatusServiceUnavailable
	}
	return usual
}
