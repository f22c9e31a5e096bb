// Package snowplowformat is the format of `listen: {protocol: snowplow}`. It gives a tracker's event its name, data, contexts and time.
package snowplowformat

import (
	"bytes"
	"context"
	"encoding/base64"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
)

// New returns a decoder.
func New(*contract.Contract, decode.Options) (decode.Decoder, error) { return &decoder{}, nil }

type decoder struct{ scratch, decoded []byte }

func (*decoder) NeedsDecoding([]byte) bool { return true }
func (*decoder) IsEncoded([]byte) bool     { return true }

var names = map[string]string{"pv": "page_view", "pp": "page_ping", "se": "struct", "tr": "transaction", "ti": "transaction_item"}

// event has the values that are decoded.
type event struct {
	data                               []byte
	kind, dtm, stm, ttm, collectorTime jsonscan.Value
	own, contexts                      encoded
}

// encoded is JSON in a string, under a key that says whether it is in base64.
type encoded struct {
	jsonscan.Value
	key      string
	isBase64 bool
}

func refuse(path, code, message string) *failure.Diagnosis {
	return failure.Diagnose(failure.ParseError, failure.Problem{Code: code, Path: path, Message: message})
}

func (d *decoder) AppendJSON(_ context.Context, out, record []byte, _ string, _ *failure.Meta) ([]byte, *failure.Diagnosis, error) {
	object, isObject := jsonscan.ObjectOf(record)
	if !isObject {
		return append(out, record...), nil, nil // the parser says what is wrong with it
	}
	e, text := event{data: record}, out
	text = append(text, '{')
	for quoted, value := range jsonscan.Members(record, object) {
		if key, _ := quoted.Text(record, &d.scratch); e.take(key, value) {
			text = jsonscan.AppendMember(text, record, quoted, value)
		}
	}
	text, problem := d.appendName(text, &e)
	if problem == nil {
		text, problem = d.appendContexts(text, &e)
	}
	if problem != nil {
		return out, problem, nil
	}
	if at, isKnown := e.derivedTime(); isKnown {
		text = append(at.UTC().AppendFormat(append(text, `,"derived_time":"`...), time.RFC3339Nano), '"')
	}
	return append(text, '}'), nil, nil
}

// take notes a member, and reports whether the event keeps it as it is.
func (e *event) take(key []byte, value jsonscan.Value) bool {
	switch string(key) {
	case "ue_px":
		e.own = encoded{value, "ue_px", true}
	case "ue_pr":
		e.own = encoded{value, "ue_pr", false}
	case "cx":
		e.contexts = encoded{value, "cx", true}
	case "co":
		e.contexts = encoded{value, "co", false}
	case "name", "schema", "data", "contexts", "derived_time":
	default:
		e.note(key, value)
		return true
	}
	return false
}

func (e *event) note(key []byte, value jsonscan.Value) {
	switch string(key) {
	case "e":
		e.kind = value
	case "dtm":
		e.dtm = value
	case "stm":
		e.stm = value
	case "ttm":
		e.ttm = value
	case "collector_time":
		e.collectorTime = value
	}
}

// open returns the data of the self-describing object that a value encodes. It is good until the next call.
func (d *decoder) open(data []byte, v encoded) (text []byte, inner jsonscan.Value, problem *failure.Diagnosis) {
	text = v.In(data)
	if v.Kind == jsonscan.String {
		text, _ = v.Text(data, &d.scratch)
	}
	if v.isBase64 {
		// Trackers differ in padding and alphabet, and a plus that a query has not escaped arrives as a space.
		encoding := base64.RawURLEncoding
		if text = bytes.TrimRight(text, "="); bytes.ContainsAny(text, "+/ ") {
			text, encoding = bytes.ReplaceAll(text, []byte(" "), []byte("+")), base64.RawStdEncoding
		}
		var err error
		if d.decoded, err = encoding.AppendDecode(d.decoded[:0], text); err != nil {
			return nil, inner, refuse("$."+v.key, failure.CodeEncoding, "expected base64")
		}
		text = d.decoded
	}
	object, isObject := jsonscan.ObjectOf(text)
	if !isObject {
		return nil, inner, refuse("$."+v.key, failure.CodeSyntax, "expected the JSON of an object with schema and data")
	}
	return text, jsonscan.Member(text, object, "data"), nil
}

func (d *decoder) appendName(out []byte, e *event) ([]byte, *failure.Diagnosis) {
	kind := e.kind.Content(e.data)
	if name := names[kind]; name != "" {
		return strconv.AppendQuote(jsonscan.AppendKey(out, "name"), name), nil
	} else if kind != "ue" {
		return nil, refuse("$.e", failure.CodeSyntax, "expected an event of the tracker protocol, whose e is pv, pp, se, tr, ti or ue")
	} else if e.own.Kind == jsonscan.Absent {
		return nil, refuse("$.ue_px", failure.CodeEmpty, "a self-describing event needs ue_px or ue_pr")
	}
	text, inner, problem := d.open(e.data, e.own)
	if problem != nil {
		return nil, problem
	}
	schema, data := jsonscan.Member(text, inner, "schema"), jsonscan.Member(text, inner, "data")
	parts := strings.Split(schema.Content(text), "/") // iglu:VENDOR/NAME/FORMAT/VERSION
	if len(parts) != 4 || data.Kind == jsonscan.Absent {
		return nil, refuse("$."+e.own.key, failure.CodeSyntax, "expected an event with data and an Iglu schema, within the object's data")
	}
	out = jsonscan.AppendQuoted(jsonscan.AppendKey(out, "name"), []byte(parts[1]))
	return append(append(append(append(out, `,"schema":`...), schema.In(text)...), `,"data":`...), data.In(text)...), nil
}

func (d *decoder) appendContexts(out []byte, e *event) ([]byte, *failure.Diagnosis) {
	if e.contexts.Kind <= jsonscan.Null {
		return append(out, `,"contexts":[]`...), nil
	}
	text, list, problem := d.open(e.data, e.contexts)
	if problem != nil {
		return nil, problem
	} else if list.Kind != jsonscan.Array {
		return nil, refuse("$."+e.contexts.key, failure.CodeSyntax, "expected a list of contexts as the object's data")
	}
	return append(append(out, `,"contexts":`...), list.In(text)...), nil
}

// derivedTime is the true time if the tracker knows that. Else it is the collector's, less how long the event waited on its device.
func (e *event) derivedTime() (at time.Time, isKnown bool) {
	millis := func(v jsonscan.Value) (n int64, has bool) {
		if v.Kind == jsonscan.Absent {
			return 0, false
		}
		n, err := strconv.ParseInt(v.Content(e.data), 10, 64)
		return n, err == nil && n >= 0 && n < 1<<43
	}
	if known, has := millis(e.ttm); has {
		return time.UnixMilli(known), true
	}
	at, err := time.Parse(time.RFC3339Nano, e.collectorTime.Content(e.data))
	made, hasMade := millis(e.dtm)
	if sent, hasSent := millis(e.stm); hasMade && hasSent && sent > made {
		at = at.Add(-time.Duration(sent-made) * time.Millisecond)
	}
	return at, err == nil
}
