package alert

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Observation is what is known of a stream at one time.
type Observation struct {
	Now time.Time
	// Ledger is the latest that could be read, or nil.
	Ledger *ledger.State
	// IsSurveyed is set once the sources have been asked for their lag.
	IsSurveyed bool
	// HasLag is set if events wait to land, and IsOut if the catalog, the storage or a source does not answer.
	HasLag, IsOut, IsBuffering bool
	// Problems are what the latest audit found, if IsAudited.
	IsAudited bool
	Problems  []string
	// Unreadable describes each file that cannot land as it is.
	Unreadable []string
	// UnreadKeys is nil until they have been looked for.
	UnreadKeys []UnreadKey
}

// memory is what outlasts a restart.
type memory struct {
	// Firing has the start of each incident.
	Firing map[Kind]time.Time `json:"firing"`
	// Known is the fingerprints that are no news, sorted. It is nil until a ledger has been seen.
	Known []string `json:"known"`
	// KnownKeys has a hash of each unread key that is no news, since a key may name a person. It is nil until keys have been seen.
	KnownKeys []uint64 `json:"known_keys"`
	// Outbox is the messages that have yet to be delivered, oldest first.
	Outbox []Message `json:"outbox"`
}

// New fingerprints get at most so many messages in a period. The rest wait, and go as one.
const announcements, announcementPeriod = 3, 5 * time.Minute

// judge turns sights into messages. Its only clock is theirs.
type judge struct {
	memory
	stream string
	rules  contract.Alerts
	began  time.Time

	// events is the ledger's count at the last sight, or -1.
	events int64
	// A stall is timed from these. They are zero while there is none.
	quietSince, waitingSince time.Time
	announced, announcedKeys []time.Time
	news                     []Message
	// skipsOldKeys is set once it has begun without a memory of keys: those that came before it began are no news.
	skipsOldKeys bool
}

func newJudge(stream string, rules contract.Alerts, began time.Time) *judge {
	return &judge{memory: memory{Firing: map[Kind]time.Time{}}, stream: stream, rules: rules, began: began, events: -1}
}

// see returns what has begun or ended.
func (j *judge) see(s Observation) []Message {
	j.news = nil
	hasLanded := false
	if s.Ledger != nil {
		events := s.Ledger.Totals.Minus(s.Ledger.Amended).Events // replays and upkeep commit too
		hasLanded, j.events = j.events >= 0 && events != j.events, events
		j.seeRate(s)
		j.seeFingerprints(s)
	}
	j.seeCommits(s, hasLanded)
	j.seeSource(s, hasLanded)
	j.seeUnreadable(s)
	j.seeKeys(s)
	switch {
	case !j.rules.FailedAudit:
		j.clear(s, FailedAudit, turnedOff)
	case len(s.Problems) > 0:
		j.fire(s, Message{
			Alert:   FailedAudit,
			Summary: "sources, ledger and tables do not agree; run sluice audit", Problems: s.Problems[:min(len(s.Problems), listed)],
		})
	case s.IsAudited:
		j.clear(s, FailedAudit, "the audit passes again")
	}
	return j.news
}

const turnedOff = "the contract no longer has this alert"

func (j *judge) tell(s Observation, m Message, status string, since time.Time) {
	m.ID, m.Stream, m.Status, m.Since, m.Time = rand.Text(), j.stream, status, since.UTC(), s.Now.UTC()
	j.news = append(j.news, m)
}

func (j *judge) fire(s Observation, m Message) {
	if _, isFiring := j.Firing[m.Alert]; !isFiring {
		j.Firing[m.Alert] = s.Now
		j.tell(s, m, Firing, s.Now)
	}
}

func (j *judge) clear(s Observation, kind Kind, summary string) {
	if since, isFiring := j.Firing[kind]; isFiring {
		delete(j.Firing, kind)
		j.tell(s, Message{Alert: kind, Summary: summary}, Resolved, since)
	}
}

func (j *judge) seeRate(s Observation) {
	limit := j.rules.FailureRate
	if limit == nil {
		j.clear(s, FailureRate, turnedOff)
		return
	}
	window, isOver := s.Ledger.History.Breaches(limit)
	summary := fmt.Sprintf("%d of %d events within %s are dead letters; the limit is %.4g%%",
		window.DeadLetters, window.Events, limit.Window, 100*limit.Above)
	if isOver {
		j.fire(s, Message{Alert: FailureRate, Summary: summary})
	} else if float64(window.DeadLetters) <= limit.Above*float64(window.Events) { // fewer events that fail just as often are no recovery
		j.clear(s, FailureRate, summary)
	}
}

func (j *judge) seeFingerprints(s Observation) {
	if !j.rules.NewFingerprint {
		j.Known = nil
		return
	}
	seen := s.Ledger.History.Fingerprints
	all := append([]string{}, slices.Sorted(maps.Keys(seen))...)
	if j.Known == nil { // the ingest may have committed before the first look
		j.Known = slices.DeleteFunc(slices.Clone(all), func(f string) bool {
			return s.Ledger.Last.Time.After(j.began) && seen[f].First >= j.began.Unix()
		})
	}
	var fresh []Fingerprint
	for _, f := range all {
		if _, isKnown := slices.BinarySearch(j.Known, f); !isKnown {
			fresh = append(fresh, Fingerprint{f, seen[f].Type})
		}
	}
	j.announced = slices.DeleteFunc(j.announced, func(t time.Time) bool { return s.Now.Sub(t) >= announcementPeriod })
	if fresh == nil || len(j.announced) >= announcements {
		return
	}
	j.Known, j.announced = all, append(j.announced, s.Now)
	summary := "events fail in a new way"
	if len(fresh) > 1 {
		summary = fmt.Sprintf("events fail in %d new ways", len(fresh))
	}
	j.tell(s, Message{Alert: NewFingerprint, Summary: summary + "; run sluice dlq summary", Fingerprints: fresh[:min(len(fresh), listed)]},
		Firing, s.Now)
}

func (j *judge) seeUnreadable(s Observation) {
	if n := len(s.Unreadable); n > 0 {
		summary := fmt.Sprintf("%d of the sources' files cannot be read, and their events do not land", n)
		j.fire(s, Message{Alert: UnreadableSource, Summary: summary, Problems: s.Unreadable[:min(n, listed)]})
	} else if s.IsSurveyed && !s.IsOut {
		j.clear(s, UnreadableSource, "all can be read again")
	}
}

// hasLasted times a condition, and reports whether it has held for a while.
func hasLasted(since *time.Time, holds bool, now time.Time, while time.Duration) bool {
	if !holds {
		*since = time.Time{}
	} else if since.IsZero() {
		*since = now
	}
	return holds && now.Sub(*since) >= while
}

func (j *judge) seeCommits(s Observation, hasLanded bool) {
	limit, isWaiting := j.rules.StalledCommit, s.IsOut || s.HasLag && !s.IsBuffering
	switch isStalled := hasLasted(&j.waitingSince, isWaiting && !hasLanded, s.Now, limit); {
	case limit == 0:
		j.clear(s, StalledCommit, turnedOff)
	case isStalled && s.IsOut:
		j.fire(s, Message{
			Alert:   StalledCommit,
			Summary: fmt.Sprintf("nothing has landed for %s, and the catalog, the storage or a source does not answer", limit),
		})
	case isStalled:
		j.fire(s, Message{Alert: StalledCommit, Summary: fmt.Sprintf("events are waiting, and nothing has landed for %s", limit)})
	case hasLanded:
		j.clear(s, StalledCommit, "events land again")
	case s.IsSurveyed && !isWaiting:
		j.clear(s, StalledCommit, "all answers, and nothing is overdue")
	}
}

func (j *judge) seeSource(s Observation, hasLanded bool) {
	if since, isFiring := j.Firing[StalledSource]; isFiring && s.Ledger != nil { // events may have landed while nobody looked
		traffic := s.Ledger.History.Traffic
		hasLanded = hasLanded || len(traffic) > 0 && traffic[len(traffic)-1].To-1 > since.Unix()
	}
	limit, isQuiet := j.rules.StalledSource, s.IsSurveyed && !s.IsOut && !s.HasLag && !hasLanded
	switch isStalled := hasLasted(&j.quietSince, isQuiet, s.Now, limit); {
	case limit == 0:
		j.clear(s, StalledSource, turnedOff)
	case isStalled:
		j.fire(s, Message{Alert: StalledSource, Summary: fmt.Sprintf("no event has come for %s", limit)})
	case hasLanded || s.HasLag:
		j.clear(s, StalledSource, "events come again")
	}
}
