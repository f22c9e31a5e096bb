// Package parser judges events. Ingest and replay both go through it, so an event gets the same verdict wherever it is parsed.
package parser

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake/tables"
	"github.com/sluice/sluice/internal/parser/conform"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/expr"
	"github.com/sluice/sluice/internal/parser/format"
	"github.com/sluice/sluice/internal/parser/repair"
	"github.com/sluice/sluice/schemas"
)

// Parser is the work of the DoFn. It judges one batch at a time, and reuses its memory for the next.
type Parser struct {
	contract *contract.Contract
	version  string
	decoder  decode.Decoder
	inflater decode.Inflater
	schemas  *conform.Validator // nil without json_schema
	top      *level
	envelope *envelope
	unread   *shape // nil if unknown keys are ignored
	rules    *expr.Rules
	skips    *expr.Skips
	repairs  []*repair.Program
	deduper  *deduper      // nil unless duplicates are skipped
	enricher *enricher     // nil without lookups
	drift    *driftCounter // nil unless unread keys are counted
	floors   []floor
	recalled repair.Recalled
	earlier  []earlierVersion
	// ruleProblems has, for each rule, the problem for each result but True.
	ruleProblems [][expr.Unevaluable + 1]failure.Problem
	oversize     *failure.Diagnosis

	in      *batch.Records
	now     time.Time
	columns []*column.Vector
	rows    int
	dead    batch.DeadLetters
	tally   batch.Tally
	// kept holds the JSON that was made of the batch's records, as far as dead letters point to it.
	kept []byte
	// aborted is the attempt that met an outage, if any did.
	aborted batch.Stamp

	// The record and the event in hand.
	record   batch.Record
	detail   *batch.Detail
	counts   *batch.Counts
	verdict  batch.Verdict
	event    event
	wrapper  wrapperKeys
	problems problems
	scratch  []byte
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
	// sent is set if the envelope held the payload in base64. The event's id is of those bytes.
	sent []byte
}

// New compiles a contract. A mistake in it is a *contract.Error.
func New(c *contract.Contract, options decode.Options) (*Parser, error) {
	p := &Parser{contract: c, version: c.Version(), columns: column.ForFields(schemas.Facts(c).Fields), recalled: repair.Recalled{}}
	p.inflater.MaxBytes = c.MaxRecordBytes
	var err error
	if p.decoder, err = format.NewDecoder(c, options); err != nil {
		return nil, err
	}
	if p.top, err = p.newLevel(c.EventFields()); err != nil {
		return nil, err
	}
	if err = p.compileLookups(options); err != nil {
		return nil, err
	}
	if p.schemas, err = conform.New(c, conform.Options{Run: options.Run, RetryFor: options.RetryFor}); err != nil {
		return nil, err
	}
	if p.rules, err = expr.NewRules(c, p.columns); err != nil {
		return nil, err
	}
	if p.skips, err = expr.NewSkips(c); err != nil {
		return nil, err
	}
	for _, r := range c.Repairs {
		program, err := repair.Repair{JQ: r.Text}.Compile()
		if err != nil {
			return nil, c.Errorf(r.Line, "in the repair %s: %v", r.Name, err)
		}
		p.repairs = append(p.repairs, program)
	}
	for _, rule := range c.Rules {
		text := strings.Join(strings.Fields(rule.Text), " ")
		p.ruleProblems = append(p.ruleProblems, [...]failure.Problem{
			expr.False: {Code: rule.Name, Path: "$", Message: fmt.Sprintf("the rule %s expects %s", rule.Name, text)},
			expr.Unevaluable: {
				Code: rule.Name,
				Path: "$", Message: fmt.Sprintf("the rule %s met a null, an absent key or a value that it cannot use: %s", rule.Name, text),
			},
		})
	}
	p.AddFloors(c.Partition)
	if c.Envelope != nil {
		p.envelope = newEnvelope(*c.Envelope)
	}
	if c.Unknown != contract.Ignore {
		p.unread = shapeOf(c.EventFields())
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
	if p.deduper != nil && p.aborted.Abort == nil {
		p.aborted.Abort = fault.From(p.deduper.beginBatch(ctx, in.Attempt))
	}
	if p.enricher != nil {
		p.parseEnriched(ctx, in)
	} else {
		p.parseBatch(ctx, in)
	}
	p.tally.Abort = p.aborted.Abort
	if p.deduper != nil {
		p.deduper.endBatch(&p.tally)
	}
	if p.drift != nil {
		p.drift.endBatch(in, &p.tally)
	}
	p.dead.Stamp = p.tally.Stamp
	return batch.Facts{Stamp: p.tally.Stamp, Rows: p.rows, Columns: p.columns}, p.dead, p.tally
}

func (p *Parser) parseBatch(ctx context.Context, in *batch.Records) {
	p.in, p.now, p.rows = in, time.Now().UTC().Truncate(time.Microsecond), 0
	column.Truncate(p.columns, 0)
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
	p.event.sent = nil
	if p.detail.Unwrapped {
		p.event.index, p.event.unwrapped = p.detail.EventIndex, true
		p.wrapper.text = p.detail.Wrapper
		if text, ok := p.inflater.AppendEvent(nil, payload); ok {
			p.event.text = text
		}
	}
	switch {
	case p.detail.Skip:
		p.skip("")
		if p.detail.IsDuplicate {
			p.tally.Duplicates++
		}
	case p.detail.Past != nil && p.recallRecord(ctx):
	case p.detail.Oversize != nil || len(p.event.payload) > p.contract.MaxRecordBytes:
		p.fail(p.oversize)
	case p.decoder.NeedsDecoding(payload) && !p.event.unwrapped && !p.detail.IsJSON:
		kept, letters := len(p.kept), len(p.dead.Letters)
		if p.decode(ctx) {
			p.parseText(ctx)
		}
		p.release(kept, letters)
	default:
		p.parseText(ctx)
	}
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
	if p.detail.Past != nil && p.event.unwrapped && p.recallEvent(ctx) {
		return
	}
	if diagnosis := p.tryMending(ctx, p.event.text); diagnosis != nil {
		p.fail(diagnosis)
	}
}

// tryMending is try, and then the same after each of the contract's repairs. An event that fails leaves nothing in the columns.
func (p *Parser) tryMending(ctx context.Context, text []byte) *failure.Diagnosis {
	diagnosis := p.try(ctx, text)
	if diagnosis == nil {
		return nil
	}
	for i, program := range p.repairs {
		if isOutage(diagnosis) { // or an outage would choose the repair, and so the values
			break
		}
		repaired, err := program.Apply(ctx, text)
		if err != nil || len(repaired) > p.contract.MaxRecordBytes {
			continue
		}
		column.Truncate(p.columns, p.rows)
		rows := p.rows
		if after := p.try(ctx, repaired); after == nil {
			if p.rows > rows {
				p.verdict.Repair = p.contract.Repairs[i].Name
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
	if flaw, position := p.top.finder.Scan(data); flaw != jsonscan.None {
		return p.problems.ofFault(failure.ParseError, data, flaw, position)
	}
	root := p.top.finder.Root.Value
	if len(p.contract.Skips) > 0 {
		if name, matched := p.skips.Match(data, root); matched {
			p.skip(name)
			return nil
		}
	}
	if root.Kind == jsonscan.Object {
		p.convertLevel(p.top, data, p.columns)
		p.handleUnread(data, root)
	} else {
		p.problems.add("$", p.whyNoEvent(data, root))
	}
	if p.schemas != nil {
		if diagnosis, isSettled := p.conform(ctx, data, root); isSettled {
			return diagnosis
		}
	}
	if p.problems.any() {
		return p.problems.diagnose(failure.SchemaViolation)
	}
	if p.enricher != nil {
		if isDone, diagnosis := p.enrich(ctx); !isDone {
			return diagnosis
		}
	}
	p.checkFloors()
	if p.problems.any() {
		return p.problems.diagnose(failure.SchemaViolation)
	}
	for i := range p.ruleProblems {
		if result := p.rules.Check(i, p.rows); result != expr.True {
			p.problems.list = append(p.problems.list, p.ruleProblems[i][result])
		}
	}
	if p.problems.any() {
		return p.problems.diagnose(failure.RuleViolation)
	}
	if p.deduper == nil || !p.skipsDuplicate(ctx) {
		p.land()
		if p.drift != nil {
			p.drift.see(data, root)
		}
	}
	return nil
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

func (p *Parser) land() {
	if p.contract.Lineage {
		lineage := p.columns[len(p.columns)-6:]
		lineage[0].AppendString(p.eventID())
		tables.AppendText(lineage[1], p.source())
		lineage[2].AppendInt(p.record.Offset)
		tables.AppendIndex(lineage[3], p.event.index)
		lineage[4].AppendString(p.version)
		tables.AppendTime(lineage[5], p.now)
	}
	p.rows++
	p.verdict.Facts++
	p.counts.Events++
	p.counts.Facts++
}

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
	column.Truncate(p.columns, p.rows)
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
		letter.Wrapper = p.wrapper.text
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

// Check compiles a contract's expressions, layouts, defaults and schemas. A mistake in
// one is a *contract.Error.
func Check(c *contract.Contract, options decode.Options) error {
	_, err := New(c, options)
	return err
}
