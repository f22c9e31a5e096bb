package httpio

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/source/httpio/protocol"
	"github.com/sluice/sluice/internal/source/httpio/protocol/cloudevents"
	"github.com/sluice/sluice/internal/source/httpio/protocol/segment"
	"github.com/sluice/sluice/internal/source/httpio/protocol/snowplow"
)

// protocols has each value of listen.protocol.
var protocols = map[string]protocol.Protocol{
	contract.Snowplow: snowplow.Protocol{}, contract.Segment: segment.Protocol{}, contract.CloudEvents: cloudevents.Protocol{},
}

var (
	wrongKey    = &refusal{status: http.StatusUnauthorized, text: protocol.ErrKey.Error()}
	malformed   = &refusal{status: http.StatusBadRequest, text: protocol.ErrMalformed.Error()}
	wrongOrigin = &refusal{status: http.StatusForbidden, text: "the page's origin is not among listen.origins"}
)

func (r *refusal) Error() string { return r.text }

// readsIP reports whether a field reads the client's address, which is else not stored.
func readsIP(c *contract.Contract) bool {
	return slices.ContainsFunc(c.AllFields(), func(f contract.Field) bool {
		return slices.ContainsFunc(f.From, func(p contract.Path) bool { return p.String() == "$.ip" || p.String() == "$.context.ip" })
	})
}

func (h *handler) requestOf(r *http.Request, arrival time.Time) *protocol.Request {
	q := &protocol.Request{Request: r, Arrival: arrival, IsKey: func(key string) bool {
		return !h.HasWriteKeys() || h.verifier.isSecret(key)
	}}
	if !h.storesIP {
		return q
	}
	forwarded, _, _ := strings.Cut(r.Header.Get("X-Forwarded-For"), ",")
	if address, err := netip.ParseAddr(strings.TrimSpace(forwarded)); err == nil {
		q.IP = address.WithZone("").String()
	} else if peer, err := netip.ParseAddrPort(r.RemoteAddr); err == nil {
		q.IP = peer.Addr().Unmap().String()
	}
	return q
}

// eventsOf has the protocol make messages of a body, within the request's share of memory.
func (h *handler) eventsOf(w http.ResponseWriter, q *protocol.Request, held *share, meta failure.Meta) (all []archive.Message, _ *refusal) {
	const step = 64 << 10
	var used, granted int64
	q.Add = func(record []byte) error {
		// Each event has a copy of what its batch shares, so a small body could make a great many bytes.
		if used += int64(len(record) + messageBytes + meta.Size()); used > 4*int64(h.MaxBytes) || used > held.budget.limit/2 {
			return tooManyRecords
		} else if used > granted {
			if refused := held.grow(used + step - granted); refused != nil {
				return refused
			}
			granted = used + step
		}
		all = append(all, archive.Message{Payload: bytes.Clone(record), Meta: meta})
		return nil
	}
	err := h.protocol.Read(w.Header(), q)
	switch refused, isOwn := errors.AsType[*refusal](err); {
	case isOwn:
		return nil, refused
	case errors.Is(err, protocol.ErrKey):
		return nil, wrongKey
	case err != nil:
		return nil, malformed
	}
	return all, nil
}

func (h *handler) takesBrowsers() bool { return h.protocol != nil || h.Origins != nil }

// allowOrigin sets the headers by which a browser lets a page send, and read the answer.
// Trackers send their cookie, so the origin is echoed, since browsers then refuse a star.
func (h *handler) allowOrigin(header http.Header, r *http.Request) *refusal {
	origin := r.Header.Get("Origin")
	if origin == "" || !h.takesBrowsers() {
		return nil
	}
	matches := func(pattern string) bool {
		isMatch, _ := path.Match(pattern, strings.ToLower(origin)) // the contract has checked the pattern
		return isMatch || pattern == "*"
	}
	if header.Add("Vary", "Origin"); h.Origins != nil && !slices.ContainsFunc(h.Origins, matches) {
		return wrongOrigin
	}
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Allow-Credentials", "true")
	if r.Method == http.MethodOptions {
		header.Set("Access-Control-Allow-Methods", "GET, POST")
		header.Set("Access-Control-Allow-Headers", cmp.Or(r.Header.Get("Access-Control-Request-Headers"), "Content-Type, SP-Anonymous"))
		header.Set("Access-Control-Max-Age", "3600")
	}
	return nil
}
