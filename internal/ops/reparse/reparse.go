// Package reparse parses records that have landed again, by a version of the contract, to tell which row each event became.
package reparse

import (
	"context"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// Place says where an event is in a batch: its record, and its index in the record's envelope or failure.NoIndex.
type Place struct{ Item, Index int }

// Event is an event that was not skipped.
type Event struct {
	Place
	// Row is the index of its fact in the parser's Columns, or -1 if it failed.
	Row int
}

// IsFact reports whether the event passed.
func (e Event) IsFact() bool { return e.Row >= 0 }

// Parser is for one goroutine. What Parse leaves in it is good until the next call.
type Parser struct {
	*outcomes.Reading
	// Events has the events of the last call, and Counts adds up all calls.
	Events  []Event
	Counts  batch.Counts
	Columns []*column.Vector

	parser   *parser.Parser
	hasher   *outcomes.Hasher
	outcomes []batch.Outcome
	items    []batch.Record
}

// New returns a parser for each reading of an identity.
func New(id *outcomes.Identity, options decode.Options) (parsers []*Parser, err error) {
	for _, reading := range id.Readings {
		parser, err := parser.New(reading.Contract, options)
		if err != nil {
			return nil, err
		}
		if err := parser.UseRetiredRepairs(id.Kept, options); err != nil {
			return nil, err
		}
		parsers = append(parsers, &Parser{Reading: reading, parser: parser, hasher: reading.Hasher()})
	}
	return parsers, nil
}

// Parse takes some of a batch's records or, if items is nil, all.
func (p *Parser) Parse(ctx context.Context, records *batch.Records, items []int) error {
	in := *records
	in.Replay = &batch.Replay{} // so that the parser says what each record became
	if items != nil {
		p.items = p.items[:0]
		for _, item := range items {
			p.items = append(p.items, records.Items[item])
		}
		in.Items = p.items
	}
	facts, dead, tally := p.parser.Parse(ctx, &in)
	if tally.Abort != nil {
		return tally.Abort
	}
	p.Events, p.Columns, p.Counts = p.Events[:0], facts.Columns, batch.Counts{}
	p.outcomes = append(p.outcomes[:0], make([]batch.Outcome, len(records.Items))...)
	for _, tally := range tally.Ranges {
		p.Counts.Add(tally.Counts)
	}
	row, letters := 0, dead.Letters
	for item, verdict := range tally.Verdicts {
		if items != nil {
			item = items[item]
		}
		p.outcomes[item] = verdict.Outcome
		for end := row + int(verdict.Facts); row < end; row++ {
			p.Events = append(p.Events, Event{Place{item, outcomes.IndexOf(facts.Columns, row)}, row})
		}
		for i := range verdict.Letters {
			p.Events = append(p.Events, Event{Place{item, letters[i].EventIndex}, -1})
		}
		letters = letters[verdict.Letters:]
	}
	return nil
}

// Outcome says what became of a record of the last call.
func (p *Parser) Outcome(item int) batch.Outcome { return p.outcomes[item] }

// Hash returns the identity of an event's fact.
func (p *Parser) Hash(e Event) uint64 { return p.hasher.Of(p.Columns, e.Row) }
