// Package reparse parses records that have landed again, by a version of the contract, to tell which row each event became.
package reparse

import (
	"context"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// Place says where an event is in a batch: its record, and its index in the record's envelope or failure.NoIndex.
type Place struct{ Item, Index int }

// Event is an event that was not skipped.
type Event struct {
	Place
	// Rows has its fact, at Row. It is nil if the event failed.
	Rows *batch.Rows
	Row  int
}

// IsFact reports whether the event passed.
func (e Event) IsFact() bool { return e.Rows != nil }

// Parser is for one goroutine. What Parse leaves in it is good until the next call.
type Parser struct {
	*outcomes.Reading
	// Events has the events of the last call, and Counts adds up all calls.
	Events []Event
	Counts batch.Counts

	parser   *parser.Parser
	hashers  map[string]*outcomes.Hasher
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
		parser.UseAdded(reading.Added)
		if err := parser.UseRetiredRepairs(id.Kept, options); err != nil {
			return nil, err
		}
		parsers = append(parsers, &Parser{Reading: reading, parser: parser, hashers: map[string]*outcomes.Hasher{}})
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
	p.Events, p.Counts = p.Events[:0], batch.Counts{}
	p.outcomes = append(p.outcomes[:0], make([]batch.Outcome, len(records.Items))...)
	for _, tally := range tally.Ranges {
		p.Counts.Add(tally.Counts)
	}
	fact, letters := 0, dead.Letters
	for item, verdict := range tally.Verdicts {
		if items != nil {
			item = items[item]
		}
		p.outcomes[item] = verdict.Outcome
		for end := fact + int(verdict.Facts); fact < end; fact++ {
			rows, row := facts.At(fact)
			p.Events = append(p.Events, Event{Place{item, outcomes.IndexOf(rows.Columns, row)}, rows, row})
		}
		for i := range verdict.Letters {
			p.Events = append(p.Events, Event{Place: Place{item, letters[i].EventIndex}})
		}
		letters = letters[verdict.Letters:]
	}
	return nil
}

// Outcome says what became of a record of the last call.
func (p *Parser) Outcome(item int) batch.Outcome { return p.outcomes[item] }

// Hash returns the identity of an event's fact.
func (p *Parser) Hash(e Event) uint64 {
	h := p.hashers[e.Rows.Table]
	if h == nil {
		h = p.Hasher(e.Rows.Table)
		p.hashers[e.Rows.Table] = h
	}
	return h.Of(e.Rows.Columns, e.Row)
}

// ContractOf returns the contract whose columns an event's fact has.
func (p *Parser) ContractOf(e Event) *contract.Contract { return p.parser.ContractOf(e.Rows.Table) }
