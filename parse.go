package sluice

import (
	"bytes"
	"context"
	"crypto/rand"
	"reflect"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/growth"
)

func init() {
	beam.RegisterType(reflect.TypeFor[DeadLetter]())
	register.DoFn4x1[context.Context, Message, func(string), func(DeadLetter), error](&parseMessageFn{})
	register.Emitter1[string]()
	register.Emitter1[DeadLetter]()
}

// DeadLetter is an event that failed, as far as the dead-letter table's columns of the same names tell.
type DeadLetter struct {
	ErrorType, ErrorMessage, Fingerprint string
	// Payload is the exact bytes of the record, or of the event within its envelope.
	Payload      []byte
	Source       string
	SourceOffset int64
}

// Parse judges a PCollection of Message, []byte or string as the command does, and writes nothing.
// Facts are strings, each a JSON object of the contract's columns, and deadLetters are of DeadLetter.
// There is no table, so `dedupe` does not apply, the facts of all routes come together, and each worker adds columns by itself.
func Parse(s beam.Scope, c *Contract, payloads beam.PCollection) (facts, deadLetters beam.PCollection) {
	s = s.Scope("sluice.Parse")
	return beam.ParDo2(s, &parseMessageFn{Contract: c.checked.Bundle(), Run: stream.NewRun()}, asMessages(s, payloads))
}

type parseMessageFn struct {
	Contract, Run string

	parser *parser.Parser
	one    batch.Records
}

func (fn *parseMessageFn) Setup() error {
	c, err := contract.FromBundle(fn.Contract)
	if err != nil {
		return err
	}
	if fn.parser, err = parser.New(c, decode.Options{Run: fn.Run, RetryFor: retryFor}); err == nil {
		fn.parser.Use(&growth.Catalog{Lake: lake.None(), IsDryRun: true})
	}
	return err
}

func (fn *parseMessageFn) ProcessElement(ctx context.Context, m Message, emitFact func(string), emitDead func(DeadLetter)) error {
	fn.one.Next()
	fn.one.Add(m.Payload, batch.Origin{URI: m.Source, Key: m.Source}, m.Offset, m.detail())
	var facts batch.Facts
	var dead batch.DeadLetters
	var tally batch.Tally
	err := fault.Retry(ctx, retryFor, func() error { // the parser itself waits only for seconds
		if facts, dead, tally = fn.parser.Parse(ctx, &fn.one); tally.Abort == nil {
			return nil
		}
		fn.one.Attempt = rand.Text() // the outage aborts only this one
		return tally.Abort
	})
	if err != nil {
		return err
	}
	for n := range facts.Len() {
		emitFact(string(fn.parser.RowJSON(n)))
	}
	for _, l := range dead.Letters {
		emitDead(DeadLetter{string(l.Type), l.Message, l.Fingerprint, bytes.Clone(l.Payload), l.Source, l.SourceOffset})
	}
	return nil
}
