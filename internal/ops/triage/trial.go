package triage

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/repair"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/schemas"
)

// Trial passes a sample through the repair and the parser of a replay, and writes nothing.
type Trial struct {
	contract *contract.Contract
	options  decode.Options
	sample   *batch.Records
	stream   *stream.Stream
	// Rows asks for each result's Row.
	Rows bool

	// parser is the parser of parsed, the last contract that was tried.
	parser  *parser.Parser
	parsed  *contract.Contract
	catalog parser.Catalog
}

// NewTrial takes the records of a sample.
func NewTrial(stream *stream.Stream, sample *batch.Records) *Trial {
	return &Trial{contract: stream.Contract.WaitingOutOutages(), options: stream.Spec().ParserOptions(), sample: sample, stream: stream}
}

// Result is what a replay would make of one dead letter.
type Result struct {
	Recovered bool
	// Text is the payload after the repair, as JSON if it fails and stands for that.
	Text []byte
	// Row is its first fact as JSON, and Skip what matched it, if either did.
	Row, Skip string
	// contract is that of its route, with its table's additions, or the stream's if it has no route.
	contract *contract.Contract
	// MendedBy names the repair of the contract that Text needed to pass, if any.
	MendedBy string
	// Diagnosis is what is still wrong with it, and Why says so if the repair gave no payload.
	*failure.Diagnosis
	Why string
}

// Run returns a result for each letter of the sample.
func (t *Trial) Run(ctx context.Context, fix repair.Repair) ([]Result, error) {
	return t.runWith(ctx, t.contract, fix)
}

func (t *Trial) runWith(ctx context.Context, c *contract.Contract, fix repair.Repair) (_ []Result, err error) {
	if t.parsed != c {
		if t.parser, err = parser.New(c, t.options); err != nil {
			return nil, err
		}
		t.parsed, t.catalog = c, t.stream.Rehearsal()
		t.parser.Use(t.catalog)
	}
	in := new(*t.sample)
	in.Attempt = rand.Text()
	if fix.IsSet() {
		repairer, err := repair.NewRepairer(c, t.options, fix)
		if err != nil {
			return nil, err
		}
		in = repairer.Repair(ctx, in)
	}
	facts, dead, tally := t.parser.Parse(ctx, in)
	if tally.Abort != nil {
		return nil, tally.Abort
	}
	results := make([]Result, len(in.Replay.Picked)+len(in.Replay.Passed))
	for _, passed := range in.Replay.Passed {
		results[passed.Row].Why = passed.Why
	}
	fact, letters, byRoute := 0, dead.Letters, map[string]*contract.Contract{}
	for i, verdict := range tally.Verdicts {
		r := &results[in.Replay.Picked[i].Row]
		r.Recovered, r.Skip, r.Text = verdict.Outcome != batch.Failed, verdict.Skip, in.Payload(in.Items[i])
		r.MendedBy = verdict.Repair
		if !r.Recovered {
			r.Diagnosis = letters[0].Diagnosis
			if len(letters[0].Text) > 0 {
				r.Text = slices.Clone(letters[0].Text)
			}
			verdict.Route = r.Route
		} else if t.Rows && verdict.Facts > 0 {
			rows, row := facts.At(fact)
			own := t.parser.ContractOf(rows.Table)
			r.Row = string(column.AppendRowJSON(nil, schemas.Facts(own).Fields[:len(own.Fields)+len(own.Added)], rows.Columns, row))
		}
		if byRoute[verdict.Route] == nil {
			byRoute[verdict.Route] = t.contractOf(verdict.Route)
		}
		r.contract, fact, letters = byRoute[verdict.Route], fact+int(verdict.Facts), letters[verdict.Letters:]
	}
	return results, ctx.Err()
}

func (t *Trial) contractOf(route string) *contract.Contract {
	c := t.parsed
	if r := c.RouteOf(route); route != "" && r != nil && !r.Skips() {
		c = c.ForRoute(r, c.TableOf(r, route))
	}
	state, _ := t.catalog.Known(c.Tables.Facts)
	return c.With(state.Added)
}

// Recovered counts the results that are.
func Recovered(results []Result) (n int) {
	for _, r := range results {
		if r.Recovered {
			n++
		}
	}
	return n
}
