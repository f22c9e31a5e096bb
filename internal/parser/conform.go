package parser

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
)

// conform adds what json_schema finds to the fields' problems. It settles
// the event only if a schema is unknown, or its registry is out.
func (p *Parser) conform(ctx context.Context, data []byte, root jsonscan.Value) (diagnosis *failure.Diagnosis, isSettled bool) {
	if p.aborted.Abort == nil { // else each event of an envelope would wait for the registry in turn
		found, lacksSchema, outage := p.schemas.Check(ctx, data, root)
		if outage == nil {
			p.problems.merge(found)
			if lacksSchema {
				return p.problems.diagnose(failure.SchemaNotFound), true
			}
			return nil, false
		}
		p.aborted.Abort = fault.From(outage)
	}
	column.Truncate(p.columns, p.rows)
	p.skip("") // an aborted batch counts for nothing
	return nil, true
}

// merge adds the problems that no field has already found.
func (p *problems) merge(found []failure.Problem) {
	own := p.list
	for _, problem := range found {
		if len(p.list) >= maxProblems {
			return
		}
		isSame := func(other failure.Problem) bool {
			return other.Path == problem.Path &&
				(other.Code == problem.Code || other.Code == failure.CodeMissing && problem.Code == "required")
		}
		if !slices.ContainsFunc(own, isSame) {
			p.list = append(p.list, problem)
		}
	}
}
