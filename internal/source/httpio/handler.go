// Package httpio receives HTTP requests into the archive.
package httpio

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/source/httpio/protocol"
)

// Receiver takes the requests that a contract's `listen` allows.
type Receiver struct {
	contract.Listen
	verifier *verifier
	headers  *headerFilter
	splitter splitter
	// protocol is nil for plain POSTs.
	protocol protocol.Protocol
	storesIP bool
	// memory bounds the bytes that all requests in flight hold.
	memory int64
}

// New reads the secrets. One that is not set is a mistake in the contract.
func New(c *contract.Contract) (*Receiver, error) {
	v, err := newVerifier(c)
	if err != nil {
		return nil, err
	}
	headers, err := newHeaderFilter(c, v)
	if err != nil {
		return nil, err
	}
	memory := max(256<<20, 4*int64(c.Listen.MaxBytes))
	return &Receiver{
		Listen: c.Listen, verifier: v, headers: headers, splitter: newSplitter(c), memory: memory,
		protocol: protocols[c.Listen.Protocol], storesIP: readsIP(c),
	}, nil
}

// Handler answers 2xx only once the keeper has a request's records.
func (r *Receiver) Handler(keeper archive.Keeper) http.Handler {
	return &handler{Receiver: r, keeper: keeper, budget: budget{limit: r.memory}, readiness: readiness{keeper: keeper}}
}

type handler struct {
	*Receiver
	keeper    archive.Keeper
	inFlight  atomic.Int64
	budget    budget
	readiness readiness
}

// refusal is an answer other than 2xx. Its text quotes nothing of the request.
type refusal struct {
	status int
	text   string
	// header is a name and a value that go with the status.
	header [2]string
}

var (
	retrySoon     = [2]string{"Retry-After", "1"}
	hangUp        = [2]string{"Connection", "close"}
	acceptCodings = [2]string{"Accept-Encoding", codings}

	cutShort       = &refusal{http.StatusBadRequest, "the body was cut short", hangUp}
	badCompression = &refusal{status: http.StatusBadRequest, text: "the body does not decompress as its Content-Encoding says"}
	unverified     = &refusal{status: http.StatusUnauthorized, text: "the signature is missing or wrong"}
	stale          = &refusal{status: http.StatusUnauthorized, text: "the signature's time is beyond listen.tolerance"}
	wrongToken     = &refusal{http.StatusUnauthorized, "the token is missing or wrong", [2]string{"WWW-Authenticate", "Bearer"}}
	wrongMethod    = &refusal{http.StatusMethodNotAllowed, "send events with POST", [2]string{"Allow", "POST"}}
	tooSlow        = &refusal{http.StatusRequestTimeout, "the body took longer than listen.timeout", hangUp}
	stalled        = &refusal{http.StatusRequestTimeout, "the body stalled while other requests needed its memory", hangUp}
	tooLarge       = &refusal{http.StatusRequestEntityTooLarge, "the body is larger than listen.max_bytes", hangUp}
	tooManyRecords = &refusal{status: http.StatusRequestEntityTooLarge, text: "the body has too many records; send it in parts"}
	wrongCoding    = &refusal{http.StatusUnsupportedMediaType, "the Content-Encoding must be one of " + codings, acceptCodings}
	tooMany        = &refusal{http.StatusTooManyRequests, "more requests are in flight than listen.max_in_flight", retrySoon}
	tooManyBytes   = &refusal{http.StatusTooManyRequests, "too many bytes are in flight", retrySoon}
	notKept        = &refusal{http.StatusServiceUnavailable, "the archive cannot be written", retrySoon}
)

const codings = "gzip, zstd, deflate, snappy"

// drainFor is how long a refusal waits for the rest of a small body, which lets the connection be used again.
const drainFor = time.Second

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	refused := h.serve(w, r)
	if refused == nil {
		return // with 200, since some senders take no other 2xx for success
	} else if refused != notKept && refused != wrongMethod {
		warn(refused, "refused a request", "status", refused.status, "why", refused.text)
	}
	readWithin(w, drainFor)
	if refused.header[0] != "" {
		w.Header().Set(refused.header[0], refused.header[1])
	}
	status := refused.status
	if h.protocol != nil {
		status = h.protocol.Status(status)
	}
	http.Error(w, refused.text, status)
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request) *refusal {
	if refused := h.allowOrigin(w.Header(), r); refused != nil {
		return refused
	}
	switch isGet := r.Method == http.MethodGet || r.Method == http.MethodHead; {
	case r.Method == http.MethodPost:
		return h.take(w, r)
	case r.Method == http.MethodOptions && h.takesBrowsers(), isGet && r.URL.Path == "/healthz":
		return nil
	case isGet && r.URL.Path == "/readyz":
		if !h.readiness.isReady() {
			return notKept
		}
		return nil
	case r.Method == http.MethodGet && h.protocol != nil:
		if hasEvents, isAnswered := h.protocol.Get(w, h.requestOf(r, time.Now())); hasEvents {
			return h.take(w, r)
		} else if isAnswered {
			return nil
		}
	}
	return wrongMethod
}

func readWithin(w http.ResponseWriter, d time.Duration) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(d)) // it fails only if the connection has
}

// take returns nil only once a request's records are durable. It reads no body that the headers rule out.
func (h *handler) take(w http.ResponseWriter, r *http.Request) *refusal {
	arrival := time.Now()
	claim, refused := h.verifier.claimOf(r.Header, arrival)
	if refused != nil {
		return refused
	}
	decompress, refused := declaredCompression(r.Header)
	if refused != nil {
		return refused
	}
	limit := h.MaxBytes
	if decompress != nil {
		limit += limit/100 + 1024 // compression makes some bodies larger
	} else if h.splitter.isJSON && h.Protocol != contract.CloudEvents { // whose data may be any bytes
		decompress = decompressUndeclared
	}
	if r.ContentLength > int64(limit) {
		return tooLarge
	}
	readWithin(w, h.Timeout)
	held := h.budget.open(func() { readWithin(w, -time.Second) })
	defer held.release()
	body, refused := held.receive(r, limit)
	if refused != nil {
		return refused
	}
	if !h.verifier.holds(claim, body) {
		return unverified
	}
	// Only a whole and verified request takes a place, so that no stranger can take them all.
	if !h.enter() {
		return tooMany
	}
	defer h.inFlight.Add(-1)
	if decompress != nil {
		body, refused = decompress(held, body, h.MaxBytes)
		if refused != nil {
			return refused
		}
	}
	return h.store(w, h.requestOf(r, arrival), held, body)
}

// store makes records of a verified body.
func (h *handler) store(w http.ResponseWriter, q *protocol.Request, held *share, body []byte) (refused *refusal) {
	if h.verifier.answersChallenge(w, body) {
		return nil
	}
	meta := failure.Meta{SourceTime: q.Arrival.UTC(), Headers: h.headers.stored(q.Request)}
	var messages []archive.Message
	if q.Body = body; h.protocol != nil {
		messages, refused = h.eventsOf(w, q, held, meta)
	} else {
		messages, refused = h.recordsOf(q, held, meta)
	}
	if len(messages) > 0 {
		refused = h.keep(q.Context(), messages)
	}
	if refused == nil && h.protocol != nil {
		h.protocol.Acknowledge(w, q)
	}
	return refused
}

func (h *handler) recordsOf(q *protocol.Request, held *share, meta failure.Meta) ([]archive.Message, *refusal) {
	records := h.splitter.records(q.Header.Get("Content-Type"), q.Body)
	if h.splitter.dialect != nil {
		records = h.splitter.rows(q.Body, &meta)
	}
	if records == nil {
		return []archive.Message{{Payload: q.Body, Meta: meta}}, nil
	}
	return held.messages(records, len(q.Body), meta)
}

// enter never lets the count pass its limit, even for a moment, which would refuse others that fit.
func (h *handler) enter() bool {
	for {
		count := h.inFlight.Load()
		if count >= int64(h.MaxInFlight) {
			return false
		}
		if h.inFlight.CompareAndSwap(count, count+1) {
			return true
		}
	}
}

func (h *handler) keep(ctx context.Context, messages []archive.Message) *refusal {
	// A sender that hangs up says nothing about the archive, and its records take memory until they are written.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), h.Timeout)
	defer cancel()
	err := h.keeper.Keep(ctx, messages...)
	h.readiness.note(err)
	if err != nil {
		return notKept
	}
	return nil
}

// warnEvery keeps a flood of refusals from becoming one of log lines.
const warnEvery = 10 * time.Second

// warned has the time of the last warning about each refusal.
var warned sync.Map

func warn(about *refusal, message string, args ...any) {
	if last, ok := warned.Load(about); !ok || time.Since(last.(time.Time)) >= warnEvery {
		warned.Store(about, time.Now())
		slog.Warn(message, args...)
	}
}
