package erase

import (
	"context"
	"reflect"
	"slices"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/ops/reparse"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// visitor finds the subject's events in landed records, by each version of the contract. It is for one goroutine.
type visitor struct {
	*search
	// versions has the contract as it is now first.
	versions []version
}

type version struct {
	*reparse.Parser
	finder *finder
	// rows has a matcher for each table.
	rows map[string]*rowMatcher
}

func (v version) matches(e reparse.Event) bool {
	if v.rows[e.Rows.Table] == nil {
		v.rows[e.Rows.Table] = v.finder.subject.inEventsOf(v.ContractOf(e))
	}
	return v.rows[e.Rows.Table].matches(e.Rows.Columns, e.Row)
}

// finds is what a batch says of facts: those of the subject's events, and others that may be theirs.
type finds struct {
	events     map[reparse.Place]*theirEvent
	candidates map[reparse.Place]candidate
}

type theirEvent struct {
	// hashes has the hash of its row under each version which lands it.
	hashes []uint64
	// matched is the one whose row matches, if isMatched.
	matched              uint64
	isMatched, wasErased bool
}

func (s *search) newVisitor(ctx context.Context) func(*batch.Records) error {
	v := &visitor{search: s}
	parsers, err := reparse.New(s.identity, s.stream.Spec().ParserOptions())
	for i := 0; i < len(parsers) && err == nil; i++ {
		own := version{Parser: parsers[i], rows: map[string]*rowMatcher{}}
		own.finder, err = s.newFinder(parsers[i].Contract)
		v.versions = append(v.versions, own)
	}
	if err != nil {
		return func(*batch.Records) error { return err }
	}
	return func(records *batch.Records) error { return v.visit(ctx, records) }
}

func (v *visitor) visit(ctx context.Context, records *batch.Records) error {
	hits, err := v.versions[0].finder.findLanded(ctx, records, v.identity.IsSameContract)
	if err != nil {
		return err
	}
	unerased := withoutErasures(records)
	for _, each := range v.versions {
		if err := each.Parse(ctx, unerased, nil); err != nil {
			return err
		}
	}
	if err := v.findByEarlierEnvelopes(ctx, records, hits); err != nil {
		return err
	}
	v.findByRows(hits)
	v.note(records, hits, v.hashesOf(records, hits))
	return nil
}

// findByEarlierEnvelopes judges anew each record that fails now, and that a version with another envelope takes.
func (v *visitor) findByEarlierEnvelopes(ctx context.Context, records *batch.Records, hits []hit) error {
	now, isJudged := v.versions[0], map[int]bool{}
	for _, earlier := range v.versions[1:] {
		var own []hit
		for i := range hits {
			if now.Outcome(i) != batch.Failed || earlier.Outcome(i) == batch.Failed || isJudged[i] {
				continue
			}
			isJudged[i] = true
			if reflect.DeepEqual(now.Contract.Envelope, earlier.Contract.Envelope) {
				continue
			}
			if own == nil {
				var err error
				if own, err = earlier.finder.findLanded(ctx, records, true); err != nil {
					return err
				}
			}
			own[i].isSpared, own[i].by = hits[i].isSpared || hits[i].isAny(), v.earlier[earlier.Version]
			hits[i] = own[i]
		}
	}
	return nil
}

// findByRows adds the events that match once they are repaired. An earlier version counts only if the table has the row that it gives.
func (v *visitor) findByRows(hits []hit) {
	for i, each := range v.versions {
		for _, e := range each.Events {
			switch h := &hits[e.Item]; {
			case !e.IsFact() || h.has(e.Index) || !each.matches(e):
			case i == 0:
				h.add(e.Index)
			case v.matching[each.Hash(e)] > 0:
				h.addTraced(e.Index)
			}
		}
	}
}

func (v *visitor) hashesOf(records *batch.Records, hits []hit) finds {
	found := finds{events: map[reparse.Place]*theirEvent{}, candidates: map[reparse.Place]candidate{}}
	for _, each := range v.versions {
		for _, e := range each.Events {
			h := &hits[e.Item]
			if h.has(e.Index) {
				v.addHash(found, records, each, e, h)
			} else if e.IsFact() && len(v.matching) > 0 && v.matching[each.Hash(e)] > 0 && !wasErased(records, e.Item, e.Index) {
				uri := records.Origins[records.Items[e.Item].Origin].URI
				found.candidates[e.Place] = candidate{each.Hash(e), placeOf(records, e.Item), uri, e.Index, h.opening}
			}
		}
	}
	return found
}

func (v *visitor) addHash(found finds, records *batch.Records, by version, e reparse.Event, h *hit) {
	if h.by != nil && !e.IsFact() { // the record fails the other envelopes as a whole
		return
	}
	own := found.events[e.Place]
	if own == nil {
		own = &theirEvent{wasErased: wasErased(records, e.Item, e.Index)}
		found.events[e.Place] = own
	}
	if !e.IsFact() {
		return
	}
	hash := by.Hash(e)
	if !slices.Contains(own.hashes, hash) {
		own.hashes = append(own.hashes, hash)
	}
	if v.matching[hash] > 0 || v.identity.IsSameContract && by.matches(e) {
		own.matched, own.isMatched = hash, true
	}
}

// withoutErasures returns a batch for which Parse takes the events that were erased before.
func withoutErasures(records *batch.Records) *batch.Records {
	own := *records
	own.Details = slices.Clone(own.Details)
	for i := range own.Details {
		if detail := &own.Details[i]; detail.Past != nil {
			detail.Past = slices.DeleteFunc(slices.Clone(detail.Past), func(p batch.Past) bool { return p.Skip == outcomes.Erased })
		}
	}
	return &own
}

func wasErased(records *batch.Records, item, index int) bool {
	detail := records.DetailOf(records.Items[item])
	return detail != nil && slices.ContainsFunc(detail.Past, func(p batch.Past) bool {
		return p.Skip == outcomes.Erased && (!p.Unwrapped || p.EventIndex == index)
	})
}
