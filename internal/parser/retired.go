package parser

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
)

// earlierVersion is a kept version of the contract with a repair that has since been removed.
type earlierVersion struct {
	*Parser
	isPartial bool
}

// UseRetiredRepairs is for a parser of records that have landed before. An event that
// fails, and that one of the versions mended with a repair which has since been removed, gets that repair.
func (p *Parser) UseRetiredRepairs(versions []contract.Kept, options decode.Options) error {
	for _, kept := range p.contract.WithRetiredRepairs(versions) {
		c := *kept.Contract
		c.Lineage = false
		parser, err := New(&c, options)
		if err != nil {
			return err
		}
		parser.counts, parser.added = &batch.Counts{}, p.added
		p.earlier = append(p.earlier, earlierVersion{parser, kept.IsPartial})
	}
	return nil
}

// mendAsBefore reports whether a retired repair has settled the event in hand. One that was a dead letter was never mended.
func (p *Parser) mendAsBefore(ctx context.Context, text []byte) bool {
	if slices.Contains(p.detail.Failed, p.event.index) {
		return false
	}
	for _, version := range p.earlier {
		version.in, version.record, version.detail, version.event = p.in, p.record, p.detail, p.event
		if p.event.unwrapped && version.wrapper.needed != nil {
			version.wrapper.restore(p.wrapper.rest())
		}
		used, repaired := version.repairOf(ctx, text)
		if repaired == nil || !p.contract.Retires(used) || len(repaired) > p.contract.MaxRecordBytes {
			continue
		}
		landed := p.verdict.Facts
		if p.try(ctx, repaired) != nil {
			column.Truncate(p.columns, p.rows)
			continue
		}
		if p.verdict.Facts > landed {
			p.verdict.Repair = used.Name
			batch.Count(&p.tally.Repairs, used.Name, 1)
		}
		return true
	}
	return false
}

// repairOf returns the repair by which the version landed an event, and what that gave. It gives nil if the event needed none.
func (v earlierVersion) repairOf(ctx context.Context, text []byte) (used contract.Expression, repaired []byte) {
	passes := func(text []byte) bool {
		v.beginPass(ctx)
		return v.try(ctx, text) == nil
	}
	if passes(text) && !v.isPartial {
		return used, nil
	}
	spec := v.spec
	for i, program := range v.repairs {
		if repaired, err := program.Apply(ctx, text); err == nil && passes(repaired) {
			return spec.Repairs[i], repaired
		}
	}
	return used, nil
}
