package kafkaio

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/bmatcuk/doublestar/v4"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// globSource is the source of all topics whose names match a pattern. It looks for them anew at each plan.
type globSource struct {
	pattern Topic
	// others are the sources that take a topic first, so that none is read twice.
	others  []Topic
	options source.Options
	copies  archive.Copies
	topics  map[string]*topicSource
	// hasListed is set after the first listing. A topic that appears later is read from its start.
	hasListed bool
}

// matches reports whether a glob takes a topic. None takes Kafka's or Confluent's own, nor the contract's dead letters.
func (t Topic) matches(name string, c *contract.Contract) bool {
	if strings.HasPrefix(name, "__") || name == "_schemas" || strings.HasPrefix(name, "_confluent") {
		return false
	}
	return !strings.HasSuffix(c.DeadLetterTopic, "/"+name) && doublestar.MatchUnvalidated(t.Name, name)
}

// matchesIn lists the topics of a glob that a ledger has, sorted.
func (t Topic) matchesIn(landed *ledger.State, c *contract.Contract) (names []string) {
	for _, track := range landed.Tracks {
		if name, isTopic := contract.TopicOf(track.URI); isTopic && t.matches(name, c) {
			names = append(names, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// expand puts the topics that a ledger has in the place of each glob, and names each topic once.
func expand(topics []Topic, of *ledger.State, c *contract.Contract) (all []Topic) {
	for _, topic := range topics {
		if !contract.IsGlob(topic.Name) {
			all = append(all, topic)
		}
	}
	for _, pattern := range topics {
		for _, name := range pattern.matchesIn(of, c) {
			if !slices.ContainsFunc(all, func(t Topic) bool { return t.Name == name }) {
				all = append(all, Topic{pattern.Cluster, name})
			}
		}
	}
	return all
}

// others returns the topics that are named in full, and the globs before one, of the same brokers.
func others(topics []Topic, glob int) (first []Topic) {
	for i, t := range topics {
		if (i < glob || !contract.IsGlob(t.Name)) && slices.Equal(t.Brokers, topics[glob].Brokers) {
			first = append(first, t)
		}
	}
	return first
}

func (g *globSource) takes(name string) bool {
	matches := func(t Topic) bool { return t.matches(name, g.options.Contract) }
	return matches(g.pattern) && !slices.ContainsFunc(g.others, matches)
}

func (g *globSource) list(ctx context.Context) (names []string, err error) {
	client, err := g.pattern.client()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
	if err != nil {
		return nil, g.pattern.wrap(err)
	}
	for _, t := range response.Topics {
		if t.Topic != nil && !t.IsInternal && g.takes(*t.Topic) {
			names = append(names, *t.Topic)
		}
	}
	return slices.Sorted(slices.Values(names)), nil
}

// each calls visit with the source of each topic that matches now. An error of one holds no other up. The ledger may be nil.
func (g *globSource) each(ctx context.Context, landed *ledger.State, visit func(*topicSource) error) error {
	names, err := g.list(ctx)
	if err != nil {
		return err
	}
	hasBegun := landed != nil && !g.hasListed && g.pattern.matchesIn(landed, g.options.Contract) != nil
	if len(names) == 0 && !g.hasListed && !hasBegun && g.others == nil {
		if !g.options.Follow {
			return fault.Permanentf("no topic matches %s", g.pattern)
		}
		slog.WarnContext(ctx, "no topic matches yet", "source", g.pattern.String())
	}
	if g.hasListed || hasBegun {
		g.options.Start = source.Start{}
	}
	if g.hasListed {
		g.options.AcceptGaps = false // the user has accepted only what was lost by then
	}
	g.hasListed = true
	for name, t := range g.topics {
		if _, isThere := slices.BinarySearch(names, name); !isThere {
			slog.WarnContext(ctx, "a topic is gone, with any records that had not landed", "topic", name)
			err = errors.Join(err, t.Close())
			delete(g.topics, name)
		}
	}
	for _, name := range names {
		if g.topics[name] == nil {
			g.topics[name] = newTopicSource(Topic{g.pattern.Cluster, name}, g.copies, g.options)
		}
		err = errors.Join(err, visit(g.topics[name]))
	}
	return err
}

func (g *globSource) Plan(ctx context.Context, landed *ledger.State) (all source.Plan, err error) {
	var plans []source.Plan
	all.HasLanded = func(state *ledger.State) bool {
		return !slices.ContainsFunc(plans, func(plan source.Plan) bool { return plan.HasLanded == nil || !plan.HasLanded(state) })
	}
	err = g.each(ctx, landed, func(t *topicSource) error {
		plan, err := t.Plan(ctx, landed)
		plans = append(plans, plan)
		all.Units, all.Errors = append(all.Units, plan.Units...), append(all.Errors, plan.Errors...)
		all.HasMore = all.HasMore || plan.HasMore
		if all.AsOf.IsZero() || plan.AsOf.Before(all.AsOf) {
			all.AsOf = plan.AsOf
		}
		return err
	})
	// Starts and accepted gaps go first and alone, as they do for one topic: a streaming job is submitted only after them.
	if notes := slices.DeleteFunc(slices.Clone(all.Units), func(u batch.Unit) bool { return u.Bytes > 0 }); len(notes) > 0 {
		all.Units = notes
	}
	if err == nil || len(all.Units) == 0 || g.options.Spec.IsDryRun() || g.options.AtOnce {
		return all, err
	}
	slog.WarnContext(ctx, "going on without some topics", "error", err)
	all.HasMore = all.HasMore || !g.options.Follow // so that the next plan meets the error again
	return all, nil
}

func (g *globSource) Read(s beam.Scope, units beam.PCollection) beam.PCollection {
	return read(s, readingOf(g.pattern, g.copies, g.options), units)
}

func (g *globSource) Done(ctx context.Context, landed *ledger.State, report batch.Report) {
	for _, t := range g.topics {
		t.Done(ctx, landed, report)
	}
}

func (g *globSource) Close() (err error) {
	for _, t := range g.topics {
		err = errors.Join(err, t.Close())
	}
	return err
}

func (g *globSource) Lag(ctx context.Context, landed *ledger.State) (sum batch.Lag, unreadable []batch.SourceError, err error) {
	sum = batch.Lag{Source: "kafka://" + g.pattern.Name, Unit: "offsets"}
	err = g.each(ctx, landed, func(t *topicSource) error {
		lag, own, err := t.Lag(ctx, landed)
		sum.Amount, unreadable = sum.Amount+lag.Amount, append(unreadable, own...)
		return err
	})
	return sum, unreadable, err
}

func (g *globSource) Archive(ctx context.Context, landed *ledger.State) (records int64, lost []batch.SourceError, err error) {
	err = g.each(ctx, landed, func(t *topicSource) error {
		n, own, err := t.Archive(ctx, landed)
		records, lost = records+n, append(lost, own...)
		return err
	})
	return records, lost, err
}
