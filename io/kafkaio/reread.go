package kafkaio

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Rereader plans what another ledger has of a topic, from the archive's copies and else from the brokers.
type Rereader struct {
	// Topic has no Name for the topics in none of Named, of which only copies can be read.
	Topic  Topic
	Named  []string
	Copies archive.Copies
	// Of is that ledger. If it is nil, the plan is of all that the copies have.
	Of      *ledger.State
	Once    bool
	Reading Options
}

// Done does nothing, since each plan starts from the ledger.
func (r *Rereader) Done(context.Context, *ledger.State, batch.Report) {}

// Read fetches from the copies and the brokers.
func (r *Rereader) Read(s beam.Scope, units beam.PCollection) beam.PCollection {
	return read(s, r.Reading, units)
}

func (r *Rereader) takes(t *ledger.Track) bool {
	name, _ := contract.TopicOf(t.URI)
	return name == r.Topic.Name || r.Topic.Name == "" && !slices.Contains(r.Named, name)
}

// Plan returns units for what a state lacks, and an error for each stretch that is gone.
func (r *Rereader) Plan(ctx context.Context, state *ledger.State) (plan source.Plan, err error) {
	of := r.Of
	if of == nil {
		copies, err := r.Copies.List("")
		if err != nil {
			return plan, err
		}
		of = ledger.NewState()
		archive.AddCopies(of, copies)
	}
	l, atBrokers, err := r.survey(ctx)
	if err != nil {
		return plan, err
	}
	whole := spec{Identity: l.identity()}
	for _, t := range slices.DeleteFunc(of.Sorted("kafka://"), func(t *ledger.Track) bool { return !r.takes(t) }) {
		notes, wanted := wantedOf(t, state.Tracks[t.Key])
		parts, rest, err := fromCopies(r.Copies, t.Key, wanted)
		if err != nil {
			return plan, err
		}
		whole.Notes, whole.Parts = append(whole.Notes, notes...), append(whole.Parts, parts...)
		e, isThere := atBrokers[t.URI]
		// A ledger of format 1 has no topic ids in a track that began without one, and may have begun another since.
		isEarlier := t.Partition.TopicID == "" && l.topicID != "" &&
			!strings.Contains(t.Key, l.topicID) && of.Tracks[t.URI+"#"+l.topicID] != nil
		isThere = isThere && l.holds(t) && !isEarlier
		for _, loss := range t.Losses {
			if loss.Reused {
				e.end = min(e.end, loss.Start)
			}
		}
		for _, stretch := range rest {
			start, end := max(stretch[0], e.start), min(stretch[1], e.end)
			if !isThere || start >= end {
				start, end = stretch[1], stretch[1]
			} else {
				whole.Parts = append(whole.Parts, part{Partition: e.partition, Key: t.Key, Start: start, End: end})
			}
			plan.Errors = slices.Concat(plan.Errors, r.gone(t, stretch[0], start), r.gone(t, end, stretch[1]))
		}
	}
	if plan.HasMore = len(whole.Notes) > 0 && !r.Once; plan.HasMore { // they go first and alone, as a start must
		whole.Parts = nil
	}
	plan.Units, err = packAll(whole)
	return plan, err
}

func (r *Rereader) gone(t *ledger.Track, start, end int64) []batch.SourceError {
	why := "are gone from the topic, and the archive has no copy"
	if r.Topic.Name == "" {
		why = "have no copy in the archive, and their topic is not named as a source"
	}
	if start >= end {
		return nil
	}
	return []batch.SourceError{{Source: t.URI, IsLoss: true, Message: fmt.Sprintf("the offsets %d to %d %s", start, end-1, why)}}
}

// survey returns each partition's offsets at the brokers, by its URI.
func (r *Rereader) survey(ctx context.Context) (l layout, byURI map[string]extent, err error) {
	if r.Topic.Name == "" {
		return l, nil, nil
	}
	client, err := r.Topic.client()
	if err != nil {
		return l, nil, err
	}
	l, extents, err := (&Planner{Topic: r.Topic}).survey(ctx, client)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return l, nil, nil
	}
	byURI = map[string]extent{}
	for _, e := range extents {
		byURI[r.Topic.uri(e.partition)] = e
	}
	return l, byURI, r.Topic.wrap(err)
}

// wantedOf returns what a track has and another lacks: notes for what was never read, and the stretches that were.
func wantedOf(t, own *ledger.Track) (notes []ledger.Range, wanted [][2]int64) {
	if own == nil {
		notes = append(notes, ledger.Range{
			Key: t.Key, URI: t.URI,
			End: t.First, IsStart: true, Partition: ledger.Partition{TopicID: t.Partition.TopicID, Cluster: t.Partition.Cluster},
		})
	}
	unread := ledger.NewState()
	unread.Add(ledger.Range{Key: t.Key, End: t.First})
	for _, loss := range t.Losses {
		note := ledger.Range{Key: t.Key, URI: t.URI, Start: loss.Start, End: loss.End, Losses: []ledger.Loss{loss}}
		if loss.Reused {
			note.Start = note.End
		}
		unread.Add(note)
		if own == nil || !slices.ContainsFunc(own.Losses, func(known ledger.Loss) bool { return known.Start == loss.Start }) {
			notes = append(notes, note)
		}
	}
	for _, stretch := range t.Beyond(own) {
		wanted = append(wanted, unread.Tracks[t.Key].Gaps(stretch[0], stretch[1])...)
	}
	return notes, wanted
}

func packAll(whole spec) (units []batch.Unit, err error) {
	s, offsets := spec{Identity: whole.Identity, Notes: whole.Notes}, int64(0)
	flush := func() {
		u := batch.Unit{ID: fmt.Sprint(len(units), s.Identity), Bytes: offsets}
		if len(s.Notes)+len(s.Parts) > 0 && err == nil {
			u.Spec, err = json.Marshal(s)
			units = append(units, u)
		}
		s, offsets = spec{Identity: whole.Identity}, 0
	}
	for _, p := range whole.Parts {
		for p.Start < p.End {
			piece := p
			if p.Copy == "" {
				piece.End = min(p.End, p.Start+unitOffsets-offsets)
			}
			s.Parts, offsets, p.Start = append(s.Parts, piece), offsets+piece.End-piece.Start, piece.End
			if offsets >= unitOffsets {
				flush()
			}
		}
	}
	flush()
	return units, err
}
