// Package snowplow takes Snowplow's tracker protocol. It stores each event as it was sent, with what only a collector knows.
// Package snowplowformat decodes the rest.
package snowplow

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/source/httpio/protocol"
)

// Protocol is a protocol.Protocol.
type Protocol struct{}

const (
	cookieName, cookieSeconds = "sp", 365 * 24 * 60 * 60
	// pixel is a transparent GIF of one dot.
	pixel = "GIF89a\x01\x00\x01\x00\x80\x00\x00\x00\x00\x00\xff\xff\xff!\xf9\x04\x01\x00\x00\x00\x00,\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x02D\x01\x00;"
)

// Get implements protocol.Protocol.
func (Protocol) Get(w http.ResponseWriter, r *protocol.Request) (hasEvents, isAnswered bool) {
	if r.URL.Path == "/health" { // where load balancers look for Snowplow's own collector
		w.WriteHeader(http.StatusOK)
		return false, true
	}
	return r.URL.Query().Has("e"), false
}

// collector has what a request says of all its events.
type collector struct {
	*protocol.Request
	isAnonymous bool
	// These are strings of JSON. ip is nil if no address is stored.
	time, user, agent, ip []byte
	event                 []byte
}

// Read implements protocol.Protocol.
func (Protocol) Read(header http.Header, r *protocol.Request) error {
	c := newCollector(header, r)
	if r.Method == http.MethodGet {
		query, event := r.URL.Query(), []byte("{")
		for _, key := range slices.Sorted(maps.Keys(query)) {
			event = jsonscan.AppendQuoted(jsonscan.AppendKey(event, key), []byte(query.Get(key)))
		}
		event = append(event, '}')
		return c.add(event, jsonscan.Value{End: int32(len(event)), Kind: jsonscan.Object})
	}
	body, _ := jsonscan.ObjectOf(r.Body)
	events := jsonscan.Member(r.Body, body, "data")
	if events.Kind != jsonscan.Array {
		return r.Add(r.Body) // it becomes a dead letter
	}
	for _, event := range jsonscan.Elements(r.Body, events) {
		if err := c.add(r.Body, event); err != nil {
			return err
		}
	}
	return nil
}

func newCollector(header http.Header, r *protocol.Request) *collector {
	c := &collector{Request: r, isAnonymous: r.Header.Get("SP-Anonymous") != "", time: protocol.AppendTime(nil, r.Arrival)}
	user := uuid.Nil
	if !c.isAnonymous {
		user = networkUser(r.Request)
		cookie := http.Cookie{
			Name: cookieName, Value: user.String(), Path: "/", MaxAge: cookieSeconds,
			Secure: true, HttpOnly: true, SameSite: http.SameSiteNoneMode,
		}
		header.Set("Set-Cookie", cookie.String())
	}
	if r.IP != "" && !c.isAnonymous {
		c.ip = jsonscan.AppendQuoted(nil, []byte(r.IP))
	}
	c.user, c.agent = jsonscan.AppendQuoted(nil, []byte(user.String())), jsonscan.AppendQuoted(nil,
		[]byte(strings.ToValidUTF8(r.UserAgent(), "?")))
	return c
}

func networkUser(r *http.Request) uuid.UUID {
	if id, err := uuid.Parse(r.URL.Query().Get("nuid")); err == nil {
		return id
	}
	if cookie, err := r.Cookie(cookieName); err == nil {
		if id, err := uuid.Parse(cookie.Value); err == nil {
			return id
		}
	}
	return uuid.New()
}

// add stores an event. Its own nuid, ua and ip come before the request's, as a server sends them for its users.
func (c *collector) add(data []byte, event jsonscan.Value) error {
	if event.Kind != jsonscan.Object {
		return c.Add(event.In(data))
	}
	user, agent, ip, out := c.user, c.agent, c.ip, c.event
	out = append(out[:0], '{')
	var scratch []byte
	for quoted, value := range jsonscan.Members(data, event) {
		key, _ := quoted.Text(data, &scratch)
		switch string(key) {
		case "collector_time", "network_user_id", "user_agent":
			continue
		case "ip":
			if ip != nil {
				ip = value.In(data)
			}
			continue
		case "nuid", "tnuid":
			if c.isAnonymous {
				continue
			}
			user = value.In(data)
		case "ua":
			agent = value.In(data)
		}
		out = jsonscan.AppendMember(out, data, quoted, value)
	}
	out = append(jsonscan.AppendKey(out, "collector_time"), c.time...)
	out = append(append(append(append(out, `,"network_user_id":`...), user...), `,"user_agent":`...), agent...)
	if ip != nil {
		out = append(append(out, `,"ip":`...), ip...)
	}
	out = append(out, '}')
	c.event = out
	return c.Add(out)
}

// Acknowledge implements protocol.Protocol.
func (Protocol) Acknowledge(w http.ResponseWriter, r *protocol.Request) {
	answer := "ok"
	if r.Method == http.MethodGet {
		answer = pixel
		w.Header().Set("Content-Type", "image/gif")
		w.Header().Set("Cache-Control", "no-store")
	}
	_, _ = w.Write([]byte(answer)) // the tracker may have gone
}

// Status implements protocol.Protocol. Trackers retry all but 400, 401, 403, 410 and 422.
func (Protocol) Status(usual int) int {
	if slices.Contains([]int{http.StatusMethodNotAllowed, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType}, usual) {
		return http.StatusUnprocessableEntity
	}
	return usual
}
