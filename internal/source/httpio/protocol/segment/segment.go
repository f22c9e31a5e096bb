// Package segment takes the calls of Segment's HTTP API, from its libraries for servers and browsers.
package segment

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"path"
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
	// shared has the members of the batch's context.
	shared  []member
	message []byte
}

type member struct {
	name       string
	key, value jsonscan.Value
}

// membersOf lists those of a context. Its address is left out unless the contract reads one.
func (q *request) membersOf(context jsonscan.Value) (all []member) {
	if context.Kind != jsonscan.Object {
		return nil
	}
	isKnown := map[string]bool{"ip": q.IP == ""}
	for key, value := range jsonscan.Members(q.Body, context) {
		if name := key.Content(q.Body); !isKnown[name] {
			all, isKnown[name] = append(all, member{name, key, value}), true
		}
	}
	return all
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
	q.shared = q.membersOf(q.context)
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
	data, out, context, sentAt := q.Body, q.message, jsonscan.Value{}, q.sentAt
	out = append(out[:0], '{')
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
		case "messageId":
			if value.Content(data) == "" { // all such messages would be one
				continue
			}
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
	out, ip := q.appendContext(out, context)
	if sentAt.Kind != jsonscan.Absent {
		out = append(jsonscan.AppendKey(out, "sentAt"), sentAt.In(data)...)
	}
	out = protocol.AppendTime(jsonscan.AppendKey(out, "receivedAt"), q.Arrival)
	if derived, isKnown := q.derivedTime(timestamp, sentAt); isKnown {
		out = protocol.AppendTime(jsonscan.AppendKey(out, "derived_time"), derived)
	}
	if q.IP != "" { // a server sends its user's
		out = jsonscan.AppendQuoted(jsonscan.AppendKey(out, "ip"), []byte(cmp.Or(ip, q.IP)))
	}
	out = append(out, '}')
	q.message = out
	return q.store(out)
}

// appendContext appends the batch's keys, and the message's own in their place. It also returns the address among them.
func (q *request) appendContext(out []byte, own jsonscan.Value) (_ []byte, ip string) {
	if own.Kind != jsonscan.Object && (own.Kind > jsonscan.Null || q.context.Kind != jsonscan.Object) {
		if own.Kind != jsonscan.Absent {
			out = append(jsonscan.AppendKey(out, "context"), own.In(q.Body)...)
		}
		return out, ""
	}
	out = append(jsonscan.AppendKey(out, "context"), '{')
	isTaken := map[string]bool{}
	for _, m := range append(q.membersOf(own), q.shared...) {
		if isTaken[m.name] {
			continue
		}
		if out, isTaken[m.name] = jsonscan.AppendMember(out, q.Body, m.key, m.value), true; m.name == "ip" {
			ip = m.value.Content(q.Body)
		}
	}
	return append(out, '}'), ip
}

// derivedTime corrects a message's time by how far its sender's clock was off. It is not known if that time cannot be read.
func (q *request) derivedTime(timestamp, sentAt jsonscan.Value) (_ time.Time, isKnown bool) {
	happened, isKnown := timeOf(timestamp.Content(q.Body))
	if sent, hasSent := timeOf(sentAt.Content(q.Body)); hasSent && sent.Unix() >= 0 && sent.Year() < 2200 { // else it was never set
		happened = happened.Add(q.Arrival.Sub(sent))
	}
	if timestamp.Kind <= jsonscan.Null {
		return q.Arrival, true
	}
	return happened, isKnown
}

// timeOf takes a time without an offset for UTC, as Segment does.
func timeOf(text string) (t time.Time, ok bool) {
	t, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		t, err = time.Parse(time.RFC3339Nano, text+"Z")
	}
	return t, err == nil
}

// shortestRandomKey is below the length of Segment's own. A shorter key may be a word that an event has by chance.
const shortestRandomKey = 20

// store takes the key out wherever else a message repeats it.
func (q *request) store(message []byte) error {
	if len(q.key) >= shortestRandomKey && bytes.Contains(message, q.key) && !bytes.ContainsAny(q.key, `"\`) {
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
