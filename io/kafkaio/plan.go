package kafkaio

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Planner finds what the ledger lacks of a topic. It is not safe for concurrent use.
type Planner struct {
	Topic Topic
	// Stream names the consumer group, unless the setting group.id does.
	Stream string
	Start  source.Start
	// AcceptGaps records that the user knows of the offsets that were lost.
	AcceptGaps     bool
	Follow, DryRun bool
	// AtOnce puts all that there is into one plan.
	AtOnce  bool
	Workers int
	// Overlaps is set if a unit need not wait for the commit of those before it, nor for a look at the failure rate.
	Overlaps bool
	// Copies stand in for offsets that the topic has deleted.
	Copies  archive.Copies
	Reading Options

	// ends is where a run that does not follow ends, by the ledger's key.
	ends    map[string]int64
	hasMore bool
	// commitTimes are those of the last two rounds, since one may have met an outage.
	commitTimes [2]time.Duration
	// outage says why the last plan went on without some partitions, or is nil.
	outage error
	// keys has each partition's key, as of the last plan.
	keys map[int32]string
	// checkedEpochs has, by key, the latest leader epoch in which the partition was found to have all that was read.
	checkedEpochs map[string]int32
	group         group
	// stable has the last survey's ends. unstable counts the offsets beyond those, which an open transaction holds back.
	stable   map[int32]int64
	unstable int64
	// awaited is what the topic had at an earlier time, while that has yet to land.
	awaited highs
}

// spec is what a unit of a topic reads.
type spec struct {
	Identity string `json:"identity"`
	// Topic goes into each range that is read from the brokers.
	Topic ledger.Partition `json:"topic,omitzero"`
	// Notes are ranges to record without reading: what lies before the start, and what was lost.
	Notes []ledger.Range `json:"notes,omitempty"`
	Parts []part         `json:"parts,omitempty"`
}

type part struct {
	Partition int32  `json:"partition"`
	Key       string `json:"key"`
	Start     int64  `json:"start"`
	End       int64  `json:"end"`
	// Epoch, if set, is the leader's when the part was planned.
	Epoch *int32 `json:"epoch,omitempty"`
	// Copy, if set, is the URI of the one in the archive that is read in the topic's place.
	Copy string `json:"copy,omitempty"`
}

func (t Topic) uri(partition int32) string { return fmt.Sprintf("kafka://%s/%d", t.Name, partition) }

// extent is a partition's offsets at the brokers.
type extent struct {
	partition  int32
	start, end int64
	// high is beyond end while a transaction is open.
	high int64
	// epoch is its leader's epoch.
	epoch int32
}

// survey asks the brokers. It returns the partitions that answered, and why others did not.
func (p *Planner) survey(ctx context.Context, client *kgo.Client) (l layout, extents []extent, err error) {
	if l, err = p.Topic.describe(ctx, client); err != nil {
		return l, nil, err
	}
	starts, err1 := p.Topic.offsets(ctx, client, l, earliest)
	tops, err2 := p.Topic.offsets(ctx, client, l, highWatermark)
	ends := tops
	if len(tops) > 0 && !maps.Equal(tops, p.stable) { // which spares an idle topic a request
		var err3 error
		ends, err3 = p.Topic.offsets(ctx, client, l, latest)
		err2 = cmp.Or(err2, err3)
	}
	p.stable = ends
	// Offsets are asked for by name, so they could be those of a topic that was made anew meanwhile.
	if again, err := p.Topic.describe(ctx, client); err != nil || !again.mayBe(l.identity()) {
		return l, nil, cmp.Or(err, errors.New("the topic is being made anew"))
	}
	for _, partition := range slices.Sorted(maps.Keys(ends)) {
		if start, ok := starts[partition]; ok {
			extents = append(extents,
				extent{partition, start, ends[partition], max(tops[partition], ends[partition]), l.leaderEpoch(partition)})
		}
	}
	return l, extents, cmp.Or(err1, err2)
}

// Plan returns units for the offsets that the ledger lacks, and an error for each gap that the user has not accepted.
func (p *Planner) Plan(ctx context.Context, state *ledger.State) (source.Plan, error) {
	client, err := p.Topic.client()
	if err != nil {
		return source.Plan{}, err
	}
	had := highs{at: time.Now(), byKey: map[string]int64{}}
	l, extents, outage := p.survey(ctx, client)
	isFirstRun := state.At(p.Topic.uri(0)) == nil
	if outage != nil && (len(extents) == 0 || isFirstRun) {
		return source.Plan{}, p.Topic.wrap(outage)
	}
	var begin map[int32]int64
	if isFirstRun {
		if begin, err = p.firstOffsets(ctx, client, l, extents); err != nil {
			return source.Plan{}, p.Topic.wrap(err)
		}
	}
	if p.Start.IsChosen && !isFirstRun {
		slog.WarnContext(ctx, "--start is ignored: the stream has begun on this topic, and goes on from the ledger", "topic", p.Topic.Name)
	}
	p.keys, p.Start.IsChosen = map[int32]string{}, false
	if p.ends == nil {
		p.ends, p.checkedEpochs = map[string]int64{}, map[string]int32{}
	}
	whole, sourceErrors := spec{Identity: l.identity(), Topic: l.partition()}, p.unacceptedLosses(state)
	p.unstable = 0
	for _, e := range extents {
		key := l.keyIn(state, p.Topic.uri(e.partition))
		isReadable, err := p.checkPartition(ctx, client, &whole, l, e, state.Tracks[key])
		outage = cmp.Or(outage, err)
		if !isReadable {
			continue
		}
		p.unstable += e.high - e.end
		if e.high > e.start {
			had.byKey[key] = e.high
		}
		lost, err := p.planPartition(&whole, state, key, e, begin)
		if err != nil {
			return source.Plan{}, err
		}
		sourceErrors = append(sourceErrors, lost...)
	}
	whole.Notes = append(whole.Notes, p.acceptances(state)...)
	units, err := p.pack(whole)
	p.outage = p.Topic.wrap(outage)
	if outage != nil && len(units) == 0 && !p.Follow {
		return source.Plan{}, p.Topic.wrap(outage)
	} else if outage != nil {
		slog.WarnContext(ctx, "going on without some partitions", "error", p.Topic.wrap(outage))
		p.hasMore = p.hasMore || !p.Follow && !p.DryRun
	}
	// A busy producer always has a transaction open, so the time to prove complete is an earlier one.
	if p.unstable == 0 || p.awaited.at.IsZero() || p.awaited.isPartial || p.awaited.haveLanded(state) {
		had.isPartial = outage != nil
		p.awaited = had
	}
	return source.Plan{Units: units, Errors: sourceErrors, HasMore: p.hasMore, HasLanded: p.awaited.haveLanded, AsOf: p.awaited.at}, err
}

// highs has a topic's high watermarks at one time, by the ledger's key.
type highs struct {
	at    time.Time
	byKey map[string]int64
	// isPartial is set if a partition did not answer.
	isPartial bool
}

func (e highs) haveLanded(state *ledger.State) bool {
	for key, end := range e.byKey {
		if t := state.Tracks[key]; t == nil || t.End() < end || t.Gaps(max(t.First, t.Spans[0].Start), end) != nil {
			return false
		}
	}
	return !e.isPartial
}

func (p *Planner) firstOffsets(ctx context.Context, client *kgo.Client, l layout, extents []extent) (begin map[int32]int64, err error) {
	begin = map[int32]int64{}
	if !p.Start.Time.IsZero() {
		if begin, err = p.Topic.offsets(ctx, client, l, max(p.Start.Time.UnixMilli(), 0)); err != nil {
			return nil, err
		}
	}
	for _, e := range extents {
		switch at, byTime := begin[e.partition]; {
		case p.Start.Latest, byTime && (at < 0 || at > e.end):
			begin[e.partition] = e.end
		case !byTime:
			begin[e.partition] = e.start
		}
	}
	return begin, nil
}

// checkPartition reports whether a partition's offsets still mean the records that they did. If not, it adds notes of that to a spec.
func (p *Planner) checkPartition(ctx context.Context, client *kgo.Client, s *spec, l layout, e extent, track *ledger.Track) (bool, error) {
	if track == nil {
		return true, nil
	}
	if i := slices.IndexFunc(track.Losses, func(loss ledger.Loss) bool { return loss.Reused }); i >= 0 {
		if loss := track.Losses[i]; loss.Accepted { // its offsets mean other records from here on
			s.Notes = append(s.Notes,
				ledger.Range{Key: track.Key + "+", URI: track.URI, End: loss.Start, IsStart: true, Partition: s.Topic})
		}
		return false, nil
	}
	intact, err := p.intactUpTo(ctx, client, l, e, track)
	if end := track.End(); err == nil && intact < end {
		loss := ledger.Loss{Start: intact, End: end, Reused: true, Accepted: p.AcceptGaps}
		s.Notes = append(s.Notes, ledger.Range{Key: track.Key, URI: track.URI, Start: end, End: end, Losses: []ledger.Loss{loss}})
		return false, nil
	}
	return err == nil, err
}

// planPartition adds a partition's gaps to a spec. On a topic's first run, begin says where to start.
func (p *Planner) planPartition(
	s *spec, state *ledger.State, key string, e extent, begin map[int32]int64,
) (sourceErrors []batch.SourceError, err error) {
	uri, track, from := p.Topic.uri(e.partition), state.Tracks[key], int64(0)
	note := func(start, end int64, losses ...ledger.Loss) {
		s.Notes = append(s.Notes, ledger.Range{Key: key, URI: uri, Start: start, End: end, Losses: losses, Partition: s.Topic})
	}
	switch earlier := state.At(uri); {
	case begin != nil:
		from = begin[e.partition]
		s.Notes = append(s.Notes, ledger.Range{Key: key, URI: uri, End: from, IsStart: true, Partition: s.Topic})
	case track == nil && earlier != nil:
		slog.Warn("the topic was made anew; whatever the old one got after the ledger's offset is gone",
			"source", uri, "offset", earlier.End())
	case track != nil && track.Partition.TopicID == "" && s.Topic.TopicID != "" && !p.DryRun:
		note(track.End(), track.End()) // it ties the track to the id, so that a later topic of this name is told from it
	}
	if _, isFixed := p.ends[key]; p.Follow || !isFixed {
		p.ends[key] = e.end
	}
	p.keys[e.partition] = key
	copied, deleted, err := fromCopies(p.Copies, key, track.Gaps(from, e.start))
	s.Parts = append(s.Parts, copied...)
	if err != nil {
		return nil, err
	}
	for _, gap := range deleted {
		loss := ledger.Loss{Start: gap[0], End: gap[1], Accepted: p.AcceptGaps}
		note(gap[0], gap[1], loss)
		if p.AcceptGaps {
			slog.Warn("accepting a gap", "source", uri, "first", loss.Start, "last", loss.End-1)
		} else {
			sourceErrors = append(sourceErrors, lossError(uri, loss))
		}
	}
	for _, gap := range track.Gaps(max(from, e.start), p.ends[key]) {
		s.Parts = append(s.Parts, part{Partition: e.partition, Key: key, Start: gap[0], End: gap[1], Epoch: &e.epoch})
	}
	return sourceErrors, nil
}

func lossError(uri string, loss ledger.Loss) batch.SourceError {
	if loss.Reused {
		return batch.SourceError{Source: uri, IsLoss: true, Message: fmt.Sprintf(
			"the broker has lost the offsets %d to %d, which had landed, and gives them to other records. Give --accept-gap once to read on from %[1]d",
			loss.Start, loss.End-1)}
	}
	return batch.SourceError{Source: uri, IsLoss: true, Message: fmt.Sprintf(
		"the offsets %d to %d were deleted before they were read; all else goes on landing. Give --accept-gap once to accept the loss",
		loss.Start, loss.End-1)}
}

// eachOpenLoss visits the topic's losses that are not accepted, also those of an earlier topic of its name.
func (p *Planner) eachOpenLoss(state *ledger.State, visit func(*ledger.Track, ledger.Loss)) {
	for _, t := range state.Tracks {
		for _, loss := range t.Losses {
			if !loss.Accepted && strings.HasPrefix(t.URI, "kafka://"+p.Topic.Name+"/") {
				visit(t, loss)
			}
		}
	}
}

func (p *Planner) unacceptedLosses(state *ledger.State) (sourceErrors []batch.SourceError) {
	if !p.AcceptGaps {
		p.eachOpenLoss(state, func(t *ledger.Track, loss ledger.Loss) { sourceErrors = append(sourceErrors, lossError(t.URI, loss)) })
	}
	return sourceErrors
}

func (p *Planner) acceptances(state *ledger.State) (notes []ledger.Range) {
	if p.AcceptGaps {
		p.eachOpenLoss(state, func(t *ledger.Track, loss ledger.Loss) {
			loss.Accepted = true
			notes = append(notes, ledger.Range{Key: t.Key, URI: t.URI, Start: loss.End, End: loss.End, Losses: []ledger.Loss{loss}})
		})
	}
	return notes
}
