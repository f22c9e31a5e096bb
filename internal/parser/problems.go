package parser

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/value"
)

const (
	// maxProblems and maxKeyInPath keep a dead letter near the size of its payload.
	maxProblems  = 1000
	maxKeyInPath = 200
	// remembered is how many diagnoses are kept for the next event that fails alike.
	remembered = 16
)

var (
	missing     = &value.Mismatch{Code: failure.CodeMissing, Message: "required, but missing"}
	null        = &value.Mismatch{Code: failure.CodeNull, Message: "required, but null"}
	repeatedKey = &value.Mismatch{Code: failure.CodeDuplicateKey, Message: "the key stands more than once"}
	unknownKey  = &value.Mismatch{Code: failure.CodeUnknownField, Message: "no field reads this key"}
	notAnObject = value.Expecting("an object")
	notAnArray  = value.Expecting("an array")
)

// problems gathers all that is wrong with one event.
type problems struct {
	list []failure.Problem
	// trail leads to the nested value in hand. It becomes text only for a problem.
	trail []crumb

	recent []*failure.Diagnosis
	faults map[faultAt]*failure.Diagnosis
}

// crumb is a stretch of path, then perhaps an array's position or an object's key.
type crumb struct {
	path  string
	index int
	key   []byte
}

const (
	noStep = -1
	// namedKey is the index of a crumb whose key is a field's name. Any other key is data, and stays out of the fingerprint.
	namedKey = -2
)

func (p *problems) reset()    { p.list, p.trail = p.list[:0], p.trail[:0] }
func (p *problems) any() bool { return len(p.list) > 0 }

func (p *problems) enter(c crumb) { p.trail = append(p.trail, c) }
func (p *problems) leave()        { p.trail = p.trail[:len(p.trail)-1] }

// add notes a mismatch at a path, whose $ stands for the end of the trail.
func (p *problems) add(path string, m *value.Mismatch) {
	if len(p.list) >= maxProblems {
		return
	}
	problem := failure.Problem{Code: m.Code, Path: path, Message: m.Message}
	if len(p.trail) > 0 {
		problem.Path = p.trailText(false) + path[1:]
	}
	if slices.ContainsFunc(p.trail, crumb.isSendersKey) {
		problem.Shape = p.trailText(true) + path[1:]
	}
	// Two fields may stumble over the same key.
	if !slices.ContainsFunc(p.list, func(other failure.Problem) bool { return other.Path == problem.Path && other == problem }) {
		p.list = append(p.list, problem)
	}
}

func (c crumb) isSendersKey() bool { return c.key != nil && c.index != namedKey }

// addAt notes a mismatch one crumb further on.
func (p *problems) addAt(c crumb, m *value.Mismatch) {
	p.enter(c)
	p.add("$", m)
	p.leave()
}

// trailText spells the trail as a path, or as a problem's Shape.
func (p *problems) trailText(asShape bool) string {
	var text strings.Builder
	text.WriteString(p.trail[0].path)
	for i, c := range p.trail {
		if i > 0 {
			text.WriteString(c.path[1:])
		}
		switch {
		case asShape && c.isSendersKey():
			text.WriteString(failure.AnyKey)
		case c.key != nil:
			text.WriteString(contract.Step{Key: string(c.key[:min(len(c.key), maxKeyInPath)])}.String())
		case c.index != noStep:
			text.WriteString(contract.Step{Index: c.index, IsIndex: true}.String())
		}
	}
	return text.String()
}

func (p *problems) diagnose(t failure.Type) *failure.Diagnosis {
	for _, d := range p.recent {
		if d.Type == t && slices.Equal(d.Problems, p.list) {
			return d
		}
	}
	d := failure.Diagnose(t, p.list...)
	p.recent = slices.Insert(p.recent[:min(len(p.recent), remembered-1)], 0, d)
	return d
}

type faultAt struct {
	errorType failure.Type
	fault     jsonscan.Fault
	position  int
	cause     string
}

// causes has the advice for each cause of text that is not JSON.
var causes = map[string]string{
	"several": needsEnvelope,
	"NaN":     "JSON has no NaN or Infinity",
}

// causeOf returns a key of causes, or "".
func causeOf(t failure.Type, data []byte, fault jsonscan.Fault, position int) string {
	rest := data[min(position, len(data)):]
	switch {
	case fault == jsonscan.TrailingText && t == failure.ParseError && decode.HasSeveralObjects(data):
		return "several"
	case fault == jsonscan.BadSyntax && (bytes.HasPrefix(rest, []byte("NaN")) || bytes.HasPrefix(rest, []byte("Infinity"))):
		return "NaN"
	}
	return ""
}

// ofFault diagnoses text that is not JSON.
func (p *problems) ofFault(t failure.Type, data []byte, fault jsonscan.Fault, position int) *failure.Diagnosis {
	key := faultAt{t, fault, position, causeOf(t, data, fault, position)}
	if d := p.faults[key]; d != nil {
		return d
	}
	if p.faults == nil || len(p.faults) > maxProblems {
		p.faults = map[faultAt]*failure.Diagnosis{}
	}
	m := mismatchOf(fault, position)
	problem := failure.Problem{Code: m.Code, Path: "$", Message: m.Message}
	if key.cause != "" { // it has a cure of its own, and so a group
		problem.Message, problem.Shape = m.Message+"; "+causes[key.cause], "$ "+key.cause
	}
	p.faults[key] = failure.Diagnose(t, problem)
	return p.faults[key]
}

func mismatchOf(fault jsonscan.Fault, position int) *value.Mismatch {
	code, message := failure.CodeSyntax, fmt.Sprintf("not valid JSON at byte %d", position)
	switch fault {
	case jsonscan.Empty:
		code, message = failure.CodeEmpty, "expected JSON, found nothing"
	case jsonscan.BadEncoding:
		code, message = failure.CodeEncoding, fmt.Sprintf("not UTF-8 at byte %d", position)
	case jsonscan.TooDeep:
		code, message = failure.CodeDepth, fmt.Sprintf("nested more than %d levels deep", jsonscan.MaxDepth)
	case jsonscan.CutShort:
		message = fmt.Sprintf("the JSON is cut short after %d bytes", position)
	case jsonscan.TrailingText:
		message = fmt.Sprintf("expected one JSON value, found more text at byte %d", position)
	default:
	}
	return &value.Mismatch{Code: code, Message: message}
}
