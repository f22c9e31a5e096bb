package parser

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/enrich"
	"github.com/sluice/sluice/internal/parser/value"
	"github.com/sluice/sluice/schemas"
)

// enricher adds the columns of a contract's lookups. A pass over a batch notes the keys whose answers are not at hand.
// They are fetched together, and the batch is parsed again.
type enricher struct {
	lookups []*lookup
	// isIncomplete is set if the pass has left an event without a verdict.
	isIncomplete bool
	// isLastPass has each key fetched when it is met.
	isLastPass bool
	key        []byte
}

type lookup struct {
	*contract.Lookup
	client   *enrich.Client
	level    *level
	path     string
	noMatch  *value.Mismatch
	keys     []*column.Vector
	keyTypes []iceberg.Type
	out      []*column.Vector
}

func (p *Parser) compileLookups(options decode.Options) (err error) {
	c := p.contract
	if len(c.Enrich) == 0 {
		return nil
	}
	p.enricher = &enricher{}
	columns := p.columns[len(c.EventFields()):]
	for i := range c.Enrich {
		spec := &c.Enrich[i]
		l := &lookup{Lookup: spec, client: enrich.NewClient(c, spec, options.Run, options.RetryFor), path: "enrich." + spec.Name}
		if l.level, err = p.newLevel(spec.Fields); err != nil {
			return err
		}
		var names []string
		for _, key := range spec.Key {
			l.keys = append(l.keys, p.columns[slices.IndexFunc(c.Fields, func(f contract.Field) bool { return f.Name == key.Name })])
			l.keyTypes, names = append(l.keyTypes, schemas.TypeOf(&key)), append(names, key.Name)
		}
		l.noMatch = &value.Mismatch{Code: failure.CodeNoMatch, Message: "no match for " + strings.Join(names, " and ")}
		l.out, columns = columns[:len(spec.Fields)], columns[len(spec.Fields):]
		p.enricher.lookups = append(p.enricher.lookups, l)
	}
	return nil
}

// parseEnriched is parseBatch, as often as it takes.
func (p *Parser) parseEnriched(ctx context.Context, in *batch.Records) {
	e := p.enricher
	each := func(do func(*enrich.Client) error) {
		for _, l := range e.lookups {
			if p.aborted.Abort == nil {
				p.aborted.Abort = fault.From(do(l.client))
			}
		}
	}
	if len(in.Items) > 0 {
		each((*enrich.Client).Begin)
	}
	// Each lookup may wait for the one before it, for the event and for each repair. One that uses the clock never settles.
	for passesLeft := len(e.lookups) * (1 + len(p.repairs)); ; passesLeft-- {
		e.isIncomplete, e.isLastPass = false, passesLeft == 0
		p.parseBatch(ctx, in)
		if !e.isIncomplete {
			return
		}
		if p.deduper != nil {
			p.deduper.takeBack()
		}
		each(func(client *enrich.Client) error { return client.Fetch(ctx) })
	}
}

// enrich completes the row in hand. If it does not, the event fails with the diagnosis, or waits for the next pass.
func (p *Parser) enrich(ctx context.Context) (isDone bool, diagnosis *failure.Diagnosis) {
	e, isWaiting := p.enricher, false
	for _, l := range e.lookups {
		var answer enrich.Answer
		hasKey, isKnown, before := e.spellKey(l, p.rows), true, len(p.problems.list)
		if hasKey {
			answer, isKnown = p.answer(ctx, l)
		}
		switch {
		case !isKnown:
			isWaiting = true
		case !hasKey && (isWaiting || p.problems.any()): // the key may be an earlier lookup's
		case answer.Code != "":
			p.problems.add(l.path, &value.Mismatch{Code: answer.Code, Message: answer.Message})
		case answer.JSON == nil && l.FailsOnMiss:
			p.problems.add(l.path, l.noMatch)
		default:
			p.convertAnswer(l, answer.JSON)
			if len(p.problems.list) == before {
				continue
			}
		}
		for _, out := range l.out { // the next lookups go on, so that all is asked and all is told at once
			out.Truncate(p.rows)
			out.AppendNull()
		}
	}
	if isWaiting {
		e.isIncomplete = true
		column.Truncate(p.columns, p.rows)
		return false, nil
	}
	if p.problems.any() {
		return false, p.problems.diagnose(failure.Enrichment)
	}
	return true, nil
}

// spellKey reports whether a row has all of a lookup's key.
func (e *enricher) spellKey(l *lookup, row int) bool {
	e.key = e.key[:0]
	for i, v := range l.keys {
		if i > 0 {
			e.key = append(e.key, enrich.Separator...)
		}
		switch start := len(e.key); {
		case v.IsNull(row):
			return false
		case v.Kind == column.Bytes:
			e.key = append(e.key, v.Bytes(row)...)
		default:
			e.key = v.AppendJSON(e.key, l.keyTypes[i], row)
			e.key = append(e.key[:start], bytes.Trim(e.key[start:], `"`)...)
		}
	}
	return true
}

func (p *Parser) answer(ctx context.Context, l *lookup) (enrich.Answer, bool) {
	answer, isKnown := l.client.Get(p.enricher.key)
	if isKnown || !p.enricher.isLastPass || p.aborted.Abort != nil {
		return answer, isKnown
	}
	p.aborted.Abort = fault.From(l.client.Fetch(ctx))
	return l.client.Get(p.enricher.key)
}

// convertAnswer gives nulls and defaults for no match.
func (p *Parser) convertAnswer(l *lookup, data []byte) {
	if data == nil {
		for i, f := range l.level.fields {
			p.convertLack(f, l.out[i], l.path, missing)
		}
		return
	}
	if flaw, position := l.level.finder.Scan(data); flaw != jsonscan.None {
		p.problems.add(l.path, mismatchOf(flaw, position))
		return
	}
	p.problems.enter(crumb{path: l.path, index: noStep})
	p.convertLevel(l.level, data, l.out)
	p.problems.leave()
}

// isOutage reports whether an event failed for no fault of its own, so that no repair must change it.
func isOutage(d *failure.Diagnosis) bool {
	return d.Type == failure.Enrichment && slices.ContainsFunc(d.Problems,
		func(p failure.Problem) bool { return p.Code == failure.CodeOutage })
}
