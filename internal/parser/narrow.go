package parser

import (
	"context"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
)

// This file spares a binary record the spelling and scanning of keys that nothing reads. On the orders that gains 11%.

// newNarrower returns nil if the format has none, or the contract may look at any key.
func newNarrower(c *contract.Contract, decoder decode.Decoder) decode.Narrower {
	narrower, can := decoder.(decode.Narrower)
	if !can || c.Unknown != contract.Ignore || c.Routing != nil || c.Mirror != nil ||
		c.Envelope != nil || c.JSONSchema != nil || c.Skips != nil {
		return nil
	}
	var keys []string
	for _, f := range c.EventFields() {
		if f.Compute != "" {
			return nil
		}
		for _, path := range f.Paths() {
			if len(path) == 0 {
				return nil
			}
			keys = append(keys, path[0].Key)
		}
	}
	narrower.Narrow(keys)
	return narrower
}

// landNarrowed reports whether the record in hand has passed, or has met an outage. If neither, it is as if it had not been tried.
func (p *Parser) landNarrowed(ctx context.Context) (isSettled bool) {
	needsAllKeys := p.drift != nil && p.drift.wait == 0
	if p.narrower == nil || needsAllKeys || p.detail.Damage != "" || p.detail.Only != nil || p.detail.Past != nil {
		return false
	}
	defer func() {
		if recover() != nil || !isSettled { // the second try makes a dead letter of a panic
			column.Truncate(p.columns, p.rows)
		}
	}()
	text, ok, outage := p.narrower.AppendNarrowed(ctx, p.narrowed[:0], p.event.payload, p.source(), &p.detail.Meta)
	if outage != nil {
		p.aborted.Abort = fault.From(outage)
		return true
	}
	p.narrowed, p.event.text, p.event.isEncoded = text, text, true
	return ok && p.try(ctx, text) == nil
}
