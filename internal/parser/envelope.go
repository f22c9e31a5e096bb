package parser

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/value"
)

// envelope finds the events that a record wraps.
type envelope struct {
	finder  *jsonscan.Finder
	locator locator
}

// maxWrappedEvents bounds the memory that one record's dead letters can take.
const maxWrappedEvents = 100_000

var (
	notEvents     = value.Expecting("an event as a string or an object, or an array of events")
	tooManyEvents = &value.Mismatch{Code: failure.CodeSize, Message: fmt.Sprintf("more than %d events in one record", maxWrappedEvents)}
	tooManyCopies = &value.Mismatch{
		Code: failure.CodeSize, Message: "too many events for the size of the key and headers, which each would carry",
	}

	tooManyWrapperCopies = &value.Mismatch{
		Code: failure.CodeSize, Message: "too many events for the size of what fields read of the wrapper, which each would carry",
	}
	severalWrappers = &value.Mismatch{Code: failure.CodeType, Message: "expected one wrapper in a record, found an array or a row of them"}
	arrayOfEvents   = &value.Mismatch{Code: failure.CodeType, Message: "expected an object, found an array of them; " + needsEnvelope}
)

const needsEnvelope = "several events in one record need `envelope: {payload: $}`"

func beginsWithObject(data []byte, v jsonscan.Value) bool {
	return v.Kind == jsonscan.Array && data[jsonscan.SkipSpace(data, int(v.Start)+1)] == '{'
}

// whyNoEvent takes a value that is no object.
func (p *Parser) whyNoEvent(data []byte, v jsonscan.Value) *value.Mismatch {
	if p.envelope == nil && beginsWithObject(data, v) {
		return arrayOfEvents
	}
	return notAnObject[v.Kind]
}

// checkCount refuses a wrapper whose events would cost far more than its bytes.
func (p *Parser) checkCount(data []byte, wrapped jsonscan.Value) *value.Mismatch {
	most, tooMany := maxWrappedEvents, tooManyEvents
	if copies := p.detail.MaxCopies(len(data)); copies < most {
		most, tooMany = copies, tooManyCopies
	}
	if read := len(p.wrapper.read); read > 0 && failure.MaxCopyBytes/read < most {
		most, tooMany = failure.MaxCopyBytes/read, tooManyWrapperCopies
	}
	if wrapped.Kind == jsonscan.Array && int(wrapped.End-wrapped.Start) > 2*most {
		for index := range jsonscan.Elements(data, wrapped) {
			if index == most {
				return tooMany
			}
		}
	}
	return nil
}

func newEnvelope(path contract.Path) *envelope {
	finder := jsonscan.NewFinder()
	return &envelope{finder: finder, locator: newLocator(finder, path)}
}

// unwrap gives each event of the record in hand its own verdict, or makes one
// dead letter of a record that does not open.
func (p *Parser) unwrap(ctx context.Context) {
	wrapped, ok := p.open()
	if !ok {
		return
	}
	data := p.event.text
	if slices.ContainsFunc(p.detail.Past, func(past batch.Past) bool { return past.Skip == batch.Erased }) {
		p.wrapper.omit() // it may name that person
	}
	switch {
	case wrapped.Kind != jsonscan.Array:
		p.parseWrapped(ctx, data, wrapped, failure.NoIndex)
	case jsonscan.NextItem(data, int(wrapped.Start)+1) < 0:
		p.skip("")
	default:
		for index, element := range jsonscan.Elements(data, wrapped) {
			p.parseWrapped(ctx, data, element, index)
		}
	}
	p.verdict.Outcome = batch.Opened
}

// open finds the events in the text of the record in hand, or fails the record.
func (p *Parser) open() (wrapped jsonscan.Value, ok bool) {
	defer p.survivePanic()
	p.problems.reset()
	data := p.event.text
	fault, position := p.envelope.finder.Scan(data)
	if fault != jsonscan.None && decode.HasSeveralObjects(data) {
		data = decode.AppendAsArray(nil, data)
		p.event.text, p.event.isEncoded = data, true
		fault, position = p.envelope.finder.Scan(data)
	}
	if fault != jsonscan.None {
		p.fail(p.problems.ofFault(failure.EnvelopeError, data, fault, position))
		return wrapped, false
	}
	wrapped, path, mismatch := p.envelope.locator.follow()
	if mismatch != nil && path == "$" && beginsWithObject(data, wrapped) {
		mismatch = severalWrappers
	}
	if mismatch == nil {
		path = p.envelope.locator.path()
		switch wrapped.Kind {
		case jsonscan.String, jsonscan.Object, jsonscan.Array:
			p.wrapper.open(data)
			if mismatch = p.checkCount(data, wrapped); mismatch == nil {
				return wrapped, true
			}
		case jsonscan.Absent:
			mismatch = missing
		case jsonscan.Null:
			mismatch = null
		default:
			mismatch = notEvents[wrapped.Kind]
		}
	}
	p.problems.add(path, mismatch)
	p.fail(p.problems.diagnose(failure.EnvelopeError))
	return wrapped, false
}

func (p *Parser) parseWrapped(ctx context.Context, data []byte, v jsonscan.Value, index int) {
	payload, kept, letters := v.In(data), len(p.kept), len(p.dead.Letters)
	var sent []byte
	if v.Kind == jsonscan.String {
		// A lone surrogate comes out as bytes that are not UTF-8, and so fails the event.
		p.kept, _ = jsonscan.AppendUnescaped(p.kept, data[v.Start+1:v.End-1])
		payload = p.kept[kept:]
		if both, ok := p.inflater.AppendEvent(p.kept, payload); ok {
			sent, payload = payload, both[len(p.kept):]
			p.kept = both
		}
	}
	p.event = event{payload: payload, text: payload, index: index, unwrapped: true, sent: sent}
	p.parseEvent(ctx)
	p.wrapper.charge()
	p.release(kept, letters)
}

// find returns what a wrapper holds, which is absent if it does not open.
func (e *envelope) find(wrapper []byte) jsonscan.Value {
	if flaw, _ := e.finder.Scan(wrapper); flaw == jsonscan.None {
		if wrapped, _, mismatch := e.locator.follow(); mismatch == nil {
			return wrapped
		}
	}
	return jsonscan.Value{}
}

// ArrayAt finds the array of events in a wrapper.
func ArrayAt(envelope contract.Path, wrapper []byte) (array jsonscan.Value, ok bool) {
	array = newEnvelope(envelope).find(wrapper)
	return array, array.Kind == jsonscan.Array
}
