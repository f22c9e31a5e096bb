package parser

import (
	"slices"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake/tables"
)

// This file makes a fact, a skip or a dead letter of the event in hand.

func (p *Parser) land() {
	if p.contract.Lineage {
		lineage := p.columns[len(p.columns)-6:]
		lineage[0].AppendString(p.eventID())
		tables.AppendText(lineage[1], p.source())
		lineage[2].AppendInt(p.record.Offset)
		tables.AppendIndex(lineage[3], p.event.index)
		lineage[4].AppendString(p.version)
		if was := p.landing(); was != nil && was.At != 0 { // which may choose its partition, or its state
			lineage[5].AppendInt(was.At)
		} else {
			tables.AppendTime(lineage[5], p.now)
		}
	}
	if p.rows == 0 {
		p.place, p.filled = int32(len(p.filled)), append(p.filled, p.table)
	}
	if p.router != nil {
		p.verdict.Route = p.destination.value
		p.facts.Order = append(p.facts.Order, batch.Place{Table: p.place, Row: int32(p.rows)})
	}
	p.rows++
	p.verdict.Facts++
	p.counts.Events++
	p.counts.Facts++
}

// landing returns the row that the event in hand replaces, or nil.
func (p *Parser) landing() *batch.Landing {
	at, has := slices.BinarySearchFunc(p.detail.Only, p.event.index, func(l batch.Landing, index int) int { return l.Index - index })
	if !has {
		return nil
	}
	return &p.detail.Only[at]
}

// errEnvelopeFails is for a record that fails whole, since its dead letter would also stand for events that keep their rows.
var errEnvelopeFails = fault.From(
	fault.Permanentf("the contract no longer opens an envelope whose events have landed; mend it, or rebuild"))

func (p *Parser) skip(name string) {
	p.counts.Events++
	p.counts.Skipped++
	p.verdict.Outcome, p.verdict.Skip = batch.Skipped, name
	if name != "" {
		batch.Count(&p.tally.Skips, name, 1)
	}
}

// fail takes back what the event put into the columns, and makes its dead letter.
func (p *Parser) fail(diagnosis *failure.Diagnosis) {
	if p.detail.Only != nil && p.landing() == nil {
		p.aborted.Abort = errEnvelopeFails
	}
	column.Truncate(p.columns, p.rows)
	if p.router != nil {
		diagnosis = p.withRoute(diagnosis)
	}
	origin := &p.in.Origins[p.record.Origin]
	p.dead.Letters = append(p.dead.Letters, failure.DeadLetter{})
	letter := &p.dead.Letters[len(p.dead.Letters)-1] // it is too large to build and then copy
	letter.Diagnosis, letter.ID, letter.Stream, letter.FailureTime = diagnosis, p.eventID(), p.contract.Name, p.now
	letter.Payload, letter.Unwrapped, letter.ContractVersion, letter.Status = p.event.payload, p.event.unwrapped, p.version, failure.Open
	letter.Source, letter.SourceKey, letter.SourceOffset, letter.EventIndex = origin.URI, origin.Key, p.record.Offset, p.event.index
	if p.detail != &noDetail {
		letter.Meta = p.detail.Meta
	}
	if p.event.unwrapped {
		letter.Wrapper = p.wrapper.rest()
	}
	if p.event.isEncoded {
		letter.IsBinary, letter.Text = true, p.event.text
	}
	if p.detail.Oversize != nil {
		letter.Payload, letter.PayloadRef = p.detail.Oversize.Preview, p.detail.Oversize.Ref
	}
	p.counts.Events++
	p.counts.DeadLetters++
	p.verdict.Outcome, p.verdict.Failure = batch.Failed, diagnosis
	p.verdict.Letters++
}

// source is the URI of where the record in hand was read.
func (p *Parser) source() string { return p.in.Origins[p.record.Origin].URI }

func (p *Parser) eventID() string {
	if p.detail.ID != "" && p.event.unwrapped == p.detail.Unwrapped {
		return p.detail.ID
	}
	digest := failure.DigestOf(p.event.payload)
	if p.detail.Oversize != nil {
		digest = p.detail.Oversize.Digest
	} else if p.event.sent != nil {
		digest = failure.DigestOf(p.event.sent)
	}
	return failure.ID(p.contract.Name, p.in.Origins[p.record.Origin].Key, p.record.Offset, p.event.index, digest)
}
