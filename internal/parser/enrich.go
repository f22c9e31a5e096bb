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
	clients []*enrich.Client
	// passesLeft counts down from mostPasses for each batch. In the last, each key is fetched when it is met.
	mostPasses, passesLeft int
	// isIncomplete is set if the pass has left an event without a verdict.
	isIncomplete bool
	key          []byte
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

func newEnricher(c *contract.Contract, options decode.Options) *enricher {
	if len(c.Enrich) == 0 {
		return nil
	}
	e := &enricher{}
	for i := range c.Enrich {
		e.clients = append(e.clients, enrich.NewClient(c, &c.Enrich[i], options.Run, options.RetryFor))
	}
	// Each lookup may wait for the one before it, for the event and for each repair. One that uses the clock never settles.
	e.mostPasses = len(c.Enrich) * (1 + len(c.AllRepairs()))
	return e
}

func (p *Parser) compileLookups(r *route) (err error) {
	c := r.spec
	columns := r.visible[len(c.EventFields()):]
	for i := range c.Enrich {
		spec := &c.Enrich[i]
		l := &lookup{Lookup: spec, client: p.enricher.clients[i], path: "enrich." + spec.Name}
		if l.level, err = p.newLevel(spec.Fields); err != nil {
			return err
		}
		var names []string
		for _, key := range spec.Key {
			l.keys = append(l.keys, r.visible[contract.IndexOf(c.Fields, key.Name)])
			l.keyTypes, names = append(l.keyTypes, schemas.TypeOf(key.Clear())), append(names, key.Name)
		}
		l.noMatch = &value.Mismatch{Code: failure.CodeNoMatch, Message: "no match for " + strings.Join(names, " and ")}
		l.out, columns = columns[:len(spec.Fields)], columns[len(spec.Fields):]
		r.lookups = append(r.lookups, l)
	}
	return nil
}

func (p *Parser) eachClient(do func(*enrich.Client) error) {
	for _, client := range p.enricher.clients {
		if p.aborted.Abort == nil {
			p.aborted.Abort = fault.From(do(client))
		}
	}
}

func (p *Parser) beginLookups(in *batch.Records) {
	if p.enricher.passesLeft, p.enricher.isIncomplete = p.enricher.mostPasses, false; len(in.Items) > 0 {
		p.eachClient((*enrich.Client).Begin)
	}
}

// fetchLacking reports whether the last pass has lacked answers.
func (p *Parser) fetchLacking(ctx context.Context) bool {
	e := p.enricher
	if e == nil || !e.isIncomplete {
		return false
	}
	e.isIncomplete, e.passesLeft = false, e.passesLeft-1
	p.eachClient(func(client *enrich.Client) error { return client.Fetch(ctx) })
	return true
}

// enrich completes the row in hand. If it does not, the event fails with the diagnosis, or waits for the next pass.
func (p *Parser) enrich(ctx context.Context) (isDone bool, diagnosis *failure.Diagnosis) {
	e, isWaiting := p.enricher, false
	for _, l := range p.lookups {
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
	if isKnown || p.enricher.passesLeft > 0 || p.aborted.Abort != nil {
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
