package transforms

import (
	"context"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/parser"
)

// mostLanes is where reading and writing, which stay on one core, become the limit.
const mostLanes = 4

// lane parses a batch on a spare core. So an input that cannot be split, such as a compressed file, still uses several.
// On two cores that gains 48% for an Avro container, and 18% for zstd.
type lane struct {
	parser  *parser.Parser
	records batch.Records
	// done gets the result, or what Parse has panicked with.
	done chan any
}

// parsed is good until its parser gets the next batch.
type parsed struct {
	facts batch.Facts
	dead  batch.DeadLetters
	tally batch.Tally
}

// lanes keeps a unit's batches in their order.
type lanes struct{ busy, idle []*lane }

// start copies the batch, whose memory its reader reuses.
func (ls *lanes) start(
	ctx context.Context, records *batch.Records, catalog parser.Catalog, newParser func() (*parser.Parser, error),
) error {
	if len(ls.idle) == 0 {
		p, err := newParser()
		if err != nil {
			return err
		}
		ls.idle = append(ls.idle, &lane{parser: p, done: make(chan any, 1)})
	}
	l := ls.idle[len(ls.idle)-1]
	ls.idle, ls.busy = ls.idle[:len(ls.idle)-1], append(ls.busy, l)
	l.parser.Use(catalog)
	l.records.CopyFrom(records)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				l.done <- cause
			}
		}()
		facts, dead, tally := l.parser.Parse(ctx, &l.records)
		l.done <- parsed{facts, dead, tally}
	}()
	return nil
}

// drain emits the oldest batches until at most some are left.
func (ls *lanes) drain(left int, emit func(parsed)) {
	for len(ls.busy) > left {
		l := ls.busy[0]
		result := <-l.done
		out, ok := result.(parsed)
		if !ok {
			panic(result) // here it fails one pipeline, and not the process
		}
		emit(out)
		ls.busy, ls.idle = ls.busy[1:], append(ls.idle, l)
	}
}
