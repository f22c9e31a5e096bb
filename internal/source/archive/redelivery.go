package archive

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// A message that is in any landed segment has landed, once. A plan keeps that true: it marks a
// message as a duplicate if a landed segment has it, or an earlier one of the same unit, and it
// leaves a segment for the next plan if it shares one with another unit, which may be dropped.
// The commit drops a unit if a rival has landed a segment that the plan did not know.

const (
	// clockSkew is how far a store's clock may be behind Pub/Sub's.
	clockSkew = 10 * time.Minute
	// messagesPerPlan bounds the memory of a plan for a backlog.
	messagesPerPlan = 2_000_000
)

// delivery is the same for each delivery of a message.
type delivery struct {
	published int64
	hash      uint64
}

func (d delivery) compare(other delivery) int {
	return cmp.Or(cmp.Compare(d.published, other.published), cmp.Compare(d.hash, other.hash))
}

// index is what a plan must know of a segment's messages.
type index struct {
	uri string
	// None was published before first or after last, or after the segment was written.
	first, last int64
	written     time.Time
	// sorted is dropped while no plan needs it.
	sorted []delivery
}

func (s Segment) mayRepeat() bool { return strings.HasSuffix(s.Key, ledger.RedeliveredSuffix) }

// redeliveries is one plan's search for them.
type redeliveries struct {
	*Planner
	state *ledger.State
	// units has the unit of each planned message, and known the landed and planned segments.
	units map[delivery]int
	known *ledger.State
	// used has the indexes that the next plan may need too, and searched those whose messages it may.
	used     map[string]*index
	searched map[*index]bool
}

func (p *Planner) newRedeliveries(state *ledger.State) *redeliveries {
	return &redeliveries{
		Planner: p, state: state, units: map[delivery]int{},
		known: ledger.NewState(), used: map[string]*index{}, searched: map[*index]bool{},
	}
}

// read returns a segment's messages in order, and fills its index. After an error the index is as it was.
func (r *redeliveries) read(x *index) (all []delivery, err error) {
	err = each(r.Storage, x.uri, func(source string, one *batch.Records) error {
		d := delivery{hash: xxh3.HashStringSeed(source, 1) ^ uint64(one.Items[0].Offset)}
		if len(one.Details) > 0 {
			d.published = one.Details[0].SourceTime.UnixMicro()
		}
		all = append(all, d)
		return nil
	})
	if isDamage(err) { // the reader reports it, and counts places among the sound messages too
		err = nil
	}
	if err == nil && len(all) > 0 {
		x.sorted = slices.SortedFunc(slices.Values(all), delivery.compare)
		x.first, x.last = x.sorted[0].published, x.sorted[len(all)-1].published
	}
	return all, err
}

// isGone is for a landed segment. Retention has taken it, and an audit tells of any other cause.
func isGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.As(err, new(*framing.Unreadable))
}

// landed returns the index of a segment that has landed. It does not read the segment.
func (r *redeliveries) landed(uri string) (*index, error) {
	x := cmp.Or(r.used[uri], r.indexes[uri])
	if x == nil {
		info, err := lake.Stat(r.Storage, uri)
		if err != nil {
			return nil, err
		}
		x = &index{uri: uri, first: math.MinInt64, last: math.MaxInt64, written: info.ModTime()}
	}
	r.used[uri] = x
	return x, nil
}

func (x *index) overlaps(other *index) bool { return x.first <= other.last && other.first <= x.last }

func (x *index) has(d delivery) bool {
	if d.published < x.first || d.published > x.last {
		return false
	}
	_, found := slices.BinarySearchFunc(x.sorted, d, delivery.compare)
	return found
}

// overlapping returns the landed segments with messages of the same times as a new one's.
func (r *redeliveries) overlapping(fresh *index) (found []*index, err error) {
	earliest := time.UnixMicro(fresh.first).Add(-clockSkew)
	for key, t := range r.state.Tracks {
		for number := t.End() - 1; strings.HasSuffix(key, ledger.RedeliveredSuffix) && number >= t.Expired; number-- {
			if t.Gaps(number, number+1) != nil {
				continue
			}
			x, err := r.landed(r.URI(key, number))
			if err == nil && x.written.Before(earliest) {
				break
			} else if err == nil && x.sorted == nil && x.overlaps(fresh) {
				_, err = r.read(x)
			}
			switch {
			case isGone(err): // which is no fault of the new segment's
			case err != nil:
				return nil, err
			case x.overlaps(fresh):
				found, r.searched[x] = append(found, x), true
			case !r.searched[x]:
				x.sorted = nil
			}
		}
	}
	return found, nil
}

// admit marks the duplicates of a segment that is to be in a unit, or says that it must wait for the next plan.
func (r *redeliveries) admit(s *Segment, unit int) (mayGo bool, err error) {
	if !s.mayRepeat() {
		return true, nil
	} else if len(r.units) >= messagesPerPlan && !r.Once {
		return false, nil
	}
	fresh := &index{uri: s.URI, written: s.Modified}
	messages, err := r.read(fresh)
	if err != nil {
		return false, err
	}
	var landed []*index
	if len(messages) > 0 {
		if landed, err = r.overlapping(fresh); err != nil {
			return false, err
		}
	}
	if !r.Once && slices.ContainsFunc(messages, func(d delivery) bool { return r.units[d] != 0 && r.units[d] != unit }) {
		return false, nil
	}
	for place, d := range messages {
		if r.units[d] != 0 || slices.ContainsFunc(landed, func(x *index) bool { return x.has(d) }) {
			s.Duplicates = append(s.Duplicates, place)
		} else {
			r.units[d] = unit
		}
	}
	r.used[s.URI] = fresh
	r.known.Add(s.asRange())
	return true, nil
}

// finish keeps what the next plan may need, and returns the ranges that this one knew.
func (r *redeliveries) finish() (known []ledger.Range) {
	if len(r.used) > 0 {
		r.indexes = r.used
	}
	for _, x := range r.used {
		if !r.searched[x] {
			x.sorted = nil
		}
	}
	for _, state := range []*ledger.State{r.state, r.known} {
		for key, t := range state.Tracks {
			for i := 0; i < len(t.Spans) && strings.HasSuffix(key, ledger.RedeliveredSuffix); i++ {
				known = append(known, ledger.Range{Key: key, URI: key, Start: t.Spans[i].Start, End: t.Spans[i].End})
			}
		}
	}
	return known
}
