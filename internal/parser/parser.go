// Package parser judges events. Ingest and replay both go through it, so an event gets the same verdict wherever it is parsed.
package parser

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/conform"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/expr"
	"github.com/sluice/sluice/internal/parser/format"
	"github.com/sluice/sluice/internal/parser/repair"
)

// Parser is the work of the DoFn. It judges one batch at a time, and reuses its memory for the next.
type Parser struct {
	contract *contract.Contract
	version  string
	options  decode.Options
	decoder  decode.Decoder
	narrower decode.Narrower // nil unless it can be used
	inflater decode.Inflater
	envelope *envelope
	skips    *expr.Skips
	router   *router       // nil without routes
	mirror   *mirror       // nil without `debezium`
	enricher *enricher     // nil without lookups
	drift    *driftCounter // nil unless unread keys are counted
	recalled repair.Recalled
	earlier  []earlierVersion
	oversize *failure.Diagnosis
	// takesTombstones is set if they are facts on any route.
	takesTombstones bool

	factIndex FactIndex // nil unless duplicates are skipped
	isDryRun  bool
	catalog   Catalog
	added     map[string]*contract.Additions

	// Tables and routes are compiled as events need them.
	tables     map[string]*table
	validators map[*contract.JSONSchema]*conform.Validator
	programs   map[string]*repair.Program

	// The batch in hand. It takes a further pass whenever one has lacked an answer of a lookup or of the catalog.
	in    *batch.Records
	now   time.Time
	pass  int
	facts batch.Facts
	dead  batch.DeadLetters
	tally batch.Tally
	// touched has the tables of this pass and earlierTouched those of the last. Filled has those with a row, as facts has them.
	touched, earlierTouched, filled []*table
	requests                        []*Request
	requested                       map[string]*Request
	changes                         []batch.TableChange
	// kept holds the JSON that was made of the batch's records, as far as dead letters point to it.
	kept []byte
	// aborted is the attempt that met an outage, if any did.
	aborted batch.Stamp

	// The record and the event in hand, and its route.
	*route
	record    batch.Record
	detail    *batch.Detail
	isDecoded bool
	counts    *batch.Counts
	verdict   batch.Verdict
	event     event
	// firstDestination is where it would go without a repair.
	destination, firstDestination *destination
	// sawOthers is set if it may have a key that no field reads, on a route that adds columns.
	sawOthers bool
	// misfitsAdded is set if a value does not fit a column that was added, or would be.
	misfitsAdded      bool
	wrapper           wrapperKeys
	problems          problems
	scratch, narrowed []byte
}

// event is a payload that gets a verdict of its own.
type event struct {
	payload []byte
	// text is the JSON that the payload is, or stands for if it is encoded.
	text      []byte
	isEncoded bool
	index     int
	// unwrapped is set if the payload came out of an envelope, now or before a replay.
	unwrapped bool
	// isTombstone is set for a record with a key and no value, where that is a fact.
	isTombstone bool
	// sent is set if the envelope held the payload in base64. The event's id is of those bytes.
	sent []byte
}

// New compiles a contract, but for its routes. A mistake in it is a *contract.Error.
func New(c *contract.Contract, options decode.Options) (p *Parser, err error) {
	p = &Parser{
		contract: c, version: c.Version(), options: options, enricher: newEnricher(c, options), wrapper: newWrapperKeys(c),
		recalled: repair.Recalled{}, tables: map[string]*table{}, requested: map[string]*Request{}, pass: 1,
		validators: map[*contract.JSONSchema]*conform.Validator{}, programs: map[string]*repair.Program{},
	}
	p.inflater.MaxBytes, p.takesTombstones = c.MaxRecordBytes, c.TakesTombstones()
	if p.decoder, err = format.NewDecoder(c, options); err != nil {
		return nil, err
	}
	p.narrower = newNarrower(c, p.decoder)
	if c.Mirror != nil {
		if p.mirror, err = p.newMirror(); err != nil {
			return nil, err
		}
	}
	if c.Routing == nil {
		p.route, err = p.routeInto(p.tableFor(c.Tables.Facts, TableState{}), nil)
	} else {
		p.router, err = p.newRouter()
	}
	if err != nil {
		return nil, err
	}
	if p.skips, err = expr.NewSkips(c); err != nil {
		return nil, err
	}
	if c.Envelope != nil {
		p.envelope = newEnvelope(*c.Envelope)
	}
	p.oversize = failure.Diagnose(failure.SizeViolation, failure.Problem{
		Code: failure.CodeSize, Path: "$", Message: fmt.Sprintf("the record is larger than max_record_bytes (%d)", c.MaxRecordBytes),
	})
	return p, nil
}

var noDetail batch.Detail

// Parse returns batches that are good until the next call.
func (p *Parser) Parse(ctx context.Context, in *batch.Records) (batch.Facts, batch.DeadLetters, batch.Tally) {
	if p.aborted.Attempt != in.Attempt || in.Abort != nil {
		p.aborted = in.Stamp
	}
	if p.changes = nil; p.enricher != nil {
		p.beginLookups(in)
	}
	for p.parseBatch(ctx, in); p.fetchAnswers(ctx); {
		p.parseBatch(ctx, in)
	}
	p.endBatch()
	return p.facts, p.dead, p.tally
}

// fetchAnswers reports whether the last pass has left events without a verdict, so that there must be another.
func (p *Parser) fetchAnswers(ctx context.Context) bool {
	if hasFetched := p.fetchLacking(ctx); !hasFetched && len(p.requests) == 0 {
		return false
	}
	if len(p.requests) > 0 && p.prepare(ctx, p.requests...) {
		for _, r := range p.requests {
			p.noteAsked(r)
		}
	}
	for _, t := range p.touched {
		if t.deduper != nil {
			t.deduper.takeBack()
		}
	}
	return true
}

func (p *Parser) endBatch() {
	for _, t := range p.filled {
		p.facts.Tables = append(p.facts.Tables, batch.Rows{Table: t.name, Added: t.state.Added, Len: t.rows, Columns: t.columns})
		if t.grown.Overflows {
			unknown := t.columns[len(t.grown.Fields)+len(t.grown.Added)]
			batch.Count(&p.tally.Overflows, t.name, int64(t.rows-unknown.CountNulls()))
		}
	}
	for _, t := range p.touched {
		if t.deduper != nil {
			p.endDedupe(t)
		}
		if len(t.asked) > maxDriftNodes {
			clear(t.asked)
		}
	}
	if p.in.Last() {
		p.forgetAttempt()
	}
	p.tally.Abort, p.tally.Changes = p.aborted.Abort, p.changes
	p.facts.Stamp, p.dead.Stamp = p.tally.Stamp, p.tally.Stamp
	if p.router != nil {
		p.router.countRoutes(&p.tally)
	}
	if p.drift != nil {
		p.drift.endBatch(p.in, &p.tally)
	}
}

// beginPass forgets the last pass's facts, and looks at the tables anew.
func (p *Parser) beginPass(ctx context.Context) {
	p.emptyTables()
	p.requests = nil
	clear(p.requested)
	if p.router != nil {
		clear(p.router.destinations)
		p.route = p.router.none
	} else {
		p.route = cmp.Or(p.routeToListed(ctx, p.contract.Tables.Facts, nil), p.route)
	}
}

func (p *Parser) parseBatch(ctx context.Context, in *batch.Records) {
	p.in, p.now = in, time.Now().UTC().Truncate(time.Microsecond)
	p.beginPass(ctx)
	p.dead.Letters = p.dead.Letters[:0]
	p.tally = batch.Tally{Stamp: in.Stamp, Replay: in.Replay, Ranges: p.tally.Ranges[:0], Verdicts: p.tally.Verdicts[:0]}
	for _, origin := range in.Origins {
		p.tally.Ranges = append(p.tally.Ranges, batch.RangeCounts{Range: origin.Range})
	}
	p.kept = p.kept[:0]
	if p.drift != nil {
		p.drift.beginBatch(ctx)
	}
	for _, record := range in.Items {
		if p.aborted.Abort != nil {
			break
		}
		p.record, p.detail, p.counts = record, &noDetail, &p.tally.Ranges[record.Origin].Counts
		if record.Detail != 0 {
			p.detail = &in.Details[record.Detail-1]
		}
		p.parseRecord(ctx)
		if in.Replay != nil {
			p.tally.Verdicts, p.verdict = append(p.tally.Verdicts, p.verdict), batch.Verdict{}
		}
	}
}

func (p *Parser) parseRecord(ctx context.Context) {
	payload := p.in.Payload(p.record)
	p.event.payload, p.event.text, p.event.isEncoded, p.event.index, p.event.unwrapped = payload, payload, false, failure.NoIndex, false
	p.event.sent, p.isDecoded, p.firstDestination, p.misfitsAdded = nil, false, nil, false
	if p.detail.Unwrapped {
		p.event.index, p.event.unwrapped = p.detail.EventIndex, true
		p.wrapper.restore(p.detail.Wrapper)
		if text, ok := p.inflater.AppendEvent(nil, payload); ok {
			p.event.text = text
		}
	}
	switch {
	case p.takesTombstones && !p.isAllInHeaders() && p.parseTombstone(ctx):
	case p.detail.Skip && !p.isAllInHeaders():
		p.skip("")
		if p.detail.IsDuplicate {
			p.tally.Duplicates++
		}
	case p.detail.Past != nil && p.recallRecord(ctx):
	case p.detail.Oversize != nil || len(p.event.payload) > p.contract.MaxRecordBytes:
		p.fail(p.oversize)
	case p.decoder.NeedsDecoding(payload) && !p.event.unwrapped && !p.detail.IsJSON:
		kept, letters := len(p.kept), len(p.dead.Letters)
		if !p.landNarrowed(ctx) && p.decode(ctx) {
			p.parseText(ctx)
		}
		p.release(kept, letters)
	default:
		p.parseText(ctx)
	}
}

func (p *Parser) isAllInHeaders() bool {
	d, may := p.decoder.(decode.Valueless)
	return may && len(p.event.payload) == 0 && !p.detail.IsDuplicate && d.IsWhole(&p.detail.Meta)
}

// parseTombstone reports whether the record in hand was one. Its dead letter has the payload null, which so is one too.
func (p *Parser) parseTombstone(ctx context.Context) bool {
	const null = "null"
	if !p.detail.HasKey || p.detail.Past != nil || !p.detail.Skip && string(p.event.payload) != null {
		return false
	}
	p.event.payload, p.event.text, p.event.isTombstone = []byte(null), []byte("{}"), true
	p.parseEvent(ctx)
	p.event.isTombstone = false
	return true
}

func (p *Parser) parseText(ctx context.Context) {
	if p.envelope != nil && !p.event.unwrapped {
		p.unwrap(ctx)
	} else {
		p.parseEvent(ctx)
	}
}

// decode sets the text of the record in hand. If it cannot, it fails the record or, in an outage, the attempt.
func (p *Parser) decode(ctx context.Context) (ok bool) {
	defer p.survivePanic()
	p.event.text, p.event.isEncoded = nil, true
	if p.detail.Damage != "" {
		p.fail(failure.Diagnose(failure.ParseError, failure.Problem{Code: failure.CodeSyntax, Path: "$", Message: p.detail.Damage}))
		return false
	}
	kept, diagnosis, outage := p.decoder.AppendJSON(ctx, p.kept, p.event.payload, p.source(), &p.detail.Meta)
	switch {
	case outage != nil:
		p.aborted.Abort = fault.From(outage)
	case diagnosis != nil:
		p.fail(diagnosis)
	default:
		p.kept, p.event.text, ok = kept, kept[len(p.kept):], true
		p.isDecoded = true
	}
	return ok
}

// release gives back what was added to kept, unless a dead letter has been made since.
func (p *Parser) release(kept, letters int) {
	if len(p.dead.Letters) == letters {
		p.kept = p.kept[:kept]
	}
}

// parseEvent makes the event in hand one fact, one dead letter or one skip.
func (p *Parser) parseEvent(ctx context.Context) {
	defer p.survivePanic()
	p.firstDestination, p.misfitsAdded = nil, false
	if p.detail.Only != nil && p.landing() == nil {
		return
	}
	if p.detail.Past != nil && p.event.unwrapped && p.recallEvent(ctx) {
		return
	}
	if diagnosis := p.tryMending(ctx, p.event.text); diagnosis != nil {
		p.fail(diagnosis)
	}
}

// survivePanic makes a dead letter of the event that the parser panicked on.
// It names the place and not the panic's text, which could quote a value.
func (p *Parser) survivePanic() {
	if recover() == nil {
		return
	}
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	frame, more := frames.Next()
	for more && strings.HasPrefix(frame.Function, "runtime.") {
		frame, more = frames.Next()
	}
	p.fail(failure.Diagnose(failure.InternalError, failure.Problem{
		Code: failure.CodePanic, Path: "$",
		Message: fmt.Sprintf("the parser panicked in %s, line %d; please report it", frame.Function, frame.Line),
	}))
}

// Check compiles a contract's expressions, layouts, defaults and schemas. A mistake in
// one is a *contract.Error.
func Check(c *contract.Contract, options decode.Options) error {
	p, err := New(c, options)
	if err != nil || c.Routing == nil {
		return err
	}
	for _, own := range c.ByRoute() {
		if _, err := p.compile(own, newTable(own, TableState{})); err != nil {
			return err
		}
	}
	return nil
}
