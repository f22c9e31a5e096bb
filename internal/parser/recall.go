package parser

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
)

// pastOf returns what was once done to the record or event in hand, or nil.
func (p *Parser) pastOf() *batch.Past {
	i := slices.IndexFunc(p.detail.Past, func(past batch.Past) bool {
		return past.Unwrapped == p.event.unwrapped && past.EventIndex == p.event.index
	})
	if i < 0 {
		return nil
	}
	return &p.detail.Past[i]
}

// recallRecord does to the record in hand what was done before, and reports whether that settled it.
// A repair that no longer helps is left out, since the contract may now take the record as it is.
func (p *Parser) recallRecord(ctx context.Context) (isSettled bool) {
	past := p.pastOf()
	if past == nil || past.Skip != "" {
		return p.recallEvent(ctx)
	} else if p.detail.IsJSON && p.opens(p.event.payload) { // an erasure has stored what the repair gave
		return false
	}
	text, isDecoded := p.event.payload, false
	if p.decoder.IsEncoded(text) && !p.mendsBytes(ctx, past) {
		text, isDecoded = p.tryDecoding(ctx, text)
	}
	repaired, ok := p.repairAgain(ctx, past, text)
	if ok && !isDecoded && p.decoder.IsEncoded(repaired) && (!p.contract.Format.TakesPlainJSON() || !jsonscan.Valid(repaired)) {
		repaired, ok = p.tryDecoding(ctx, repaired) // as the replay did, once the repair had mended the bytes
	}
	if !ok || p.envelope == nil {
		return ok && p.tryRepaired(ctx, repaired)
	}
	if !p.opens(repaired) {
		return false
	}
	p.event.text = slices.Clone(repaired) // dead letters may point into it
	p.unwrap(ctx)
	return true
}

// tryDecoding returns the JSON that a record stands for, or else the record.
func (p *Parser) tryDecoding(ctx context.Context, record []byte) (_ []byte, isDecoded bool) {
	decoded, diagnosis, outage := p.decoder.AppendJSON(ctx, nil, record, p.source(), &p.detail.Meta)
	if outage != nil || diagnosis != nil {
		return record, false
	}
	return decoded, true
}

// mendsBytes reports whether a past replacement makes JSON of the undecoded record in hand, and so was written for its bytes.
func (p *Parser) mendsBytes(ctx context.Context, past *batch.Past) bool {
	if past.Replace == "" || p.contract.Format != contract.JSONFormat {
		return false
	}
	repaired, ok := p.repairAgain(ctx, past, p.event.payload)
	return ok && jsonscan.Valid(repaired)
}

func (p *Parser) opens(wrapper []byte) bool {
	return p.envelope != nil && p.envelope.find(wrapper).Kind > jsonscan.Null
}

func (p *Parser) recallEvent(ctx context.Context) (isSettled bool) {
	past := p.pastOf()
	if past == nil {
		return false
	} else if past.Skip != "" {
		p.skip(past.Skip)
		return true
	}
	repaired, ok := p.repairAgain(ctx, past, p.event.text)
	return ok && p.tryRepaired(ctx, repaired)
}

// tryRepaired reports whether that settled the event. A lookup's outage says nothing against the repair, and is the event's failure.
func (p *Parser) tryRepaired(ctx context.Context, repaired []byte) (isSettled bool) {
	diagnosis := p.tryMending(ctx, repaired)
	if diagnosis != nil && isOutage(diagnosis) {
		p.fail(diagnosis)
		return true
	}
	return diagnosis == nil
}

func (p *Parser) repairAgain(ctx context.Context, past *batch.Past, text []byte) ([]byte, bool) {
	repaired, err := p.recalled.Apply(ctx, *past, text)
	return repaired, err == nil && len(repaired) <= p.contract.MaxRecordBytes
}
