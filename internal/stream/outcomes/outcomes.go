// Package outcomes remembers what was done to single events, for when their sources are read again.
//
// Dead letters hold that while they last. Before one is removed, and for an erasure
// or a rebuild, it goes into a file in the folder _past. Such a file has no payload.
// It is the line "sluice-past 1" and then zstd of JSON Lines, each a run.
package outcomes

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake/tables"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

// The reasons why an event is left out. Open stands for a dead letter that is still there, and Deleted
// for a row that another program deleted. Failed leaves nothing out: it says that an event once was a dead letter.
const (
	Expired   = "expired"
	Discarded = "discarded"
	Erased    = batch.Erased
	Open      = "open"
	Deleted   = "deleted"
	Failed    = "failed"
)

var weights = map[string]int{Failed: -2, Expired: -1, "": 1, Discarded: 2, Open: 3, Deleted: 4, Erased: 5}

// weight settles what counts if an event has several outcomes. A retention may lose to a replay after it has noted its own.
func (p *Set) weight(e event) int {
	if outcome := &p.outcomes[e.outcome]; *outcome != (batch.Past{}) {
		return weights[outcome.Skip]
	}
	return 0
}

const wholeRecord = -2

type event struct {
	offset         int64
	index, outcome int32
}

func (e event) compare(other event) int {
	return cmp.Or(cmp.Compare(e.offset, other.offset), cmp.Compare(e.index, other.index))
}

// Set is a set of outcomes. Once sorted, it is safe for concurrent use.
type Set struct {
	events   map[string][]event
	outcomes []batch.Past
	numbers  map[batch.Past]int32
}

// New returns an empty record of outcomes.
func New() *Set { return &Set{events: map[string][]event{}, numbers: map[batch.Past]int32{}} }

// Len is the number of outcomes.
func (p *Set) Len() (n int) {
	for _, events := range p.events {
		n += len(events)
	}
	return n
}

// AddAll notes all that another has.
func (p *Set) AddAll(other *Set) {
	for key, events := range other.events {
		for _, e := range events {
			outcome := other.outcomes[e.outcome]
			outcome.Unwrapped, outcome.EventIndex = e.index != wholeRecord, int(e.index)
			p.Add(key, e.offset, outcome)
		}
	}
}

// Add notes the outcome of an event or a record.
func (p *Set) Add(sourceKey string, offset int64, outcome batch.Past) {
	index := int32(wholeRecord)
	if outcome.Unwrapped {
		index = int32(outcome.EventIndex)
	}
	outcome.Unwrapped, outcome.EventIndex = false, 0
	if _, isKnown := p.numbers[outcome]; !isKnown {
		p.numbers[outcome], p.outcomes = int32(len(p.outcomes)), append(p.outcomes, outcome)
	}
	p.events[sourceKey] = append(p.events[sourceKey], event{offset, index, p.numbers[outcome]})
}

// AddLetter notes what became of a dead letter. One that is open gets ifOpen, or nothing if that is empty.
func (p *Set) AddLetter(l *failure.DeadLetter, ifOpen string) {
	outcome := batch.Past{Unwrapped: l.Unwrapped, EventIndex: l.EventIndex}
	switch {
	case l.Status == failure.Open:
		outcome.Skip = ifOpen
	case l.Status == failure.Recovered:
		used := RepairOf(l)
		outcome.Replace, outcome.With, outcome.JQ = used.Replace, used.With, used.JQ
	case l.Resolution != deadletter.Superseded: // there the whole record has the same place
		outcome.Skip = Discarded
	}
	// One that was recovered as it was is noted too, to outweigh a retention that noted it and then did not remove it.
	if (outcome.Skip != "" || l.Status == failure.Recovered) && l.Source != "" {
		p.Add(l.SourceKey, l.SourceOffset, outcome)
	}
}

// RepairOf reads the repair back out of a dead letter's resolution.
func RepairOf(l *failure.DeadLetter) (used batch.Past) {
	rest, isRepaired := strings.CutPrefix(l.Resolution, "repaired with ")
	if !isRepaired {
		return used
	}
	quoted := func(lead string) (text string) {
		if after, found := strings.CutPrefix(rest, lead); found {
			literal, _ := strconv.QuotedPrefix(after)
			text, _ = strconv.Unquote(literal)
			rest = after[len(literal):]
		}
		return text
	}
	used.Replace, used.With = quoted("replace "), quoted(" with ")
	if jq, hasJQ := strings.CutPrefix(strings.TrimPrefix(rest, ", then "), "jq "); hasJQ {
		used.JQ = remark.ReplaceAllString(jq, "")
	}
	return used
}

var remark = regexp.MustCompile(`; (the envelope opened|(skipped:|mended by the contract's repair) [^;"]*)$`)

// Columns lists those that AddLetter needs.
func Columns() []int {
	return []int{
		tables.Status, tables.Resolution, tables.Source, tables.SourceKey, tables.SourceOffset, tables.EventIndex, tables.Unwrapped,
	}
}

// Sort leaves each event its weightiest outcome, and must come before Of and Recall.
func (p *Set) Sort() {
	for key, events := range p.events {
		slices.SortFunc(events, func(a, b event) int {
			if order := a.compare(b); order != 0 {
				return order
			}
			return p.weight(b) - p.weight(a)
		})
		p.events[key] = slices.CompactFunc(events, func(a, b event) bool { return a.offset == b.offset && a.index == b.index })
	}
}

// Of returns what was done to the event of a dead letter, if anything was.
func (p *Set) Of(l *failure.DeadLetter) (outcome batch.Past, ok bool) {
	wanted := event{offset: l.SourceOffset, index: wholeRecord}
	if l.Unwrapped {
		wanted.index = int32(l.EventIndex)
	}
	events := p.events[l.SourceKey]
	at, ok := slices.BinarySearchFunc(events, wanted, event.compare)
	if ok {
		outcome = p.outcomes[events[at].outcome]
	}
	return outcome, ok && outcome.Skip != Failed
}

// Recall gives each record of a batch its past. It changes no memory that the batch shares.
func (p *Set) Recall(b *batch.Records) {
	isShared, origin, last := true, int32(-1), int64(0)
	var events []event
	at := 0
	for i, r := range b.Items {
		if r.Origin != origin || r.Offset <= last { // else the search goes on from the last record's place
			events = p.events[b.Origins[r.Origin].Key]
			at, _ = slices.BinarySearchFunc(events, r.Offset, func(e event, offset int64) int { return cmp.Compare(e.offset, offset) })
		}
		for at < len(events) && events[at].offset < r.Offset {
			at++
		}
		if origin, last = r.Origin, r.Offset; at == len(events) || events[at].offset != r.Offset {
			continue
		}
		if isShared {
			b.Items, b.Details, isShared = slices.Clone(b.Items), slices.Clone(b.Details), false
		}
		detail := cmp.Or(b.DetailOf(r), &batch.Detail{})
		for ; at < len(events) && events[at].offset == r.Offset; at++ {
			outcome := p.outcomes[events[at].outcome]
			if outcome == (batch.Past{}) { // there is nothing to do again
				continue
			}
			outcome.Unwrapped, outcome.EventIndex = events[at].index != wholeRecord, max(int(events[at].index), failure.NoIndex)
			if outcome.Skip == Failed {
				detail.Failed = append(detail.Failed, outcome.EventIndex)
			} else {
				detail.Past = append(detail.Past, outcome)
			}
		}
		b.Details = append(b.Details, *detail)
		b.Items[i].Detail = int32(len(b.Details))
	}
}
