package parser

import (
	"context"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/parser/expr"
)

// This file gives one event its verdict.

// tryMending is try, and then the same after each of the contract's repairs. An event that fails leaves nothing in the columns.
func (p *Parser) tryMending(ctx context.Context, text []byte) *failure.Diagnosis {
	diagnosis := p.try(ctx, text)
	if diagnosis == nil {
		return nil
	}
	spec := p.spec // a repair may lead to another route
	for i, program := range p.repairs {
		if isOutage(diagnosis) { // or an outage would choose the repair, and so the values
			break
		}
		repaired, err := program.Apply(ctx, text)
		if err != nil || len(repaired) > p.contract.MaxRecordBytes {
			continue
		}
		column.Truncate(p.columns, p.rows)
		landed := p.verdict.Facts
		if after := p.try(ctx, repaired); after == nil {
			if p.verdict.Facts > landed {
				p.verdict.Repair = spec.Repairs[i].Name
				batch.Count(&p.tally.Repairs, p.verdict.Repair, 1)
			}
			return nil
		} else if isOutage(after) {
			diagnosis = after
		}
	}
	column.Truncate(p.columns, p.rows)
	if p.earlier != nil && !isOutage(diagnosis) && p.mendAsBefore(ctx, text) {
		return nil
	}
	return diagnosis
}

// try lands or skips the event in hand if its text is data, or says what is wrong with that.
func (p *Parser) try(ctx context.Context, data []byte) *failure.Diagnosis {
	p.problems.reset()
	if p.router != nil {
		p.route, p.destination = p.router.none, nil
	}
	if p.mirror != nil {
		var diagnosis *failure.Diagnosis
		if data, diagnosis = p.readChange(ctx, data); data == nil {
			return diagnosis
		}
	}
	if flaw, position := p.top.finder.Scan(data); flaw != jsonscan.None {
		return p.problems.ofFault(failure.ParseError, data, flaw, position)
	}
	root := p.top.finder.Root.Value
	if len(p.contract.Skips) > 0 && !p.isPartial() {
		if name, matched := p.skips.Match(data, root); matched {
			p.skip(name)
			return nil
		}
	}
	if p.router != nil && root.Kind == jsonscan.Object {
		if isPicked, diagnosis := p.pickRoute(ctx, data); !isPicked {
			return diagnosis
		}
		if p.mirror != nil {
			if isReady, diagnosis := p.followSchema(data, root); !isReady {
				return diagnosis
			}
		}
	}
	if p.event.isTombstone && !p.spec.TakesTombstones() {
		p.skip("")
		return nil
	}
	return p.judge(ctx, data, root)
}

// judge is try for an event on the route in hand.
func (p *Parser) judge(ctx context.Context, data []byte, root jsonscan.Value) *failure.Diagnosis {
	p.alignHashes()
	if p.sawOthers = !p.top.finder.Root.HasKeys(); root.Kind == jsonscan.Object {
		p.convertLevel(p.top, data, p.read)
		p.handleUnread(data, root)
	} else {
		p.problems.add("$", p.whyNoEvent(data, root))
	}
	if p.schemas != nil && !p.isPartial() {
		if diagnosis, isSettled := p.conform(ctx, data, root); isSettled {
			return diagnosis
		}
	}
	if p.problems.any() {
		return p.problems.diagnose(failure.SchemaViolation)
	}
	if p.enricher != nil && p.isPartial() {
		for _, v := range p.visible[len(p.spec.EventFields()):len(p.spec.Fields)] {
			v.AppendNull()
		}
	} else if p.enricher != nil {
		if isDone, diagnosis := p.enrich(ctx); !isDone {
			return diagnosis
		}
	}
	p.appendHashes()
	p.checkFloors()
	if p.problems.any() {
		return p.problems.diagnose(failure.SchemaViolation)
	}
	for i := range p.ruleProblems {
		if result := p.rules.Check(i, p.rows); result != expr.True && !p.isExcused(result) {
			p.problems.list = append(p.problems.list, p.ruleProblems[i][result])
		}
	}
	if p.problems.any() {
		return p.problems.diagnose(failure.RuleViolation)
	}
	if p.adds || p.destination != nil {
		if awaits := p.awaitsCatalog(data, root); p.problems.any() {
			return p.problems.diagnose(failure.SchemaViolation)
		} else if awaits {
			return nil
		}
	}
	if p.spec.Dedupe != nil && p.factIndex != nil && p.skipsDuplicate(ctx) {
		return nil
	}
	p.land()
	if p.drift != nil {
		p.seeDrift(data, root)
	}
	return nil
}
