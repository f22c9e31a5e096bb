// Package failure describes why an event did not become a fact, and the dead
// letter that it became instead.
package failure

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/zeebo/xxh3"
)

// Type is a dead letter's error_type.
type Type string

// The error types.
const (
	ParseError      Type = "PARSE_ERROR"
	SchemaViolation Type = "SCHEMA_VIOLATION"
	RuleViolation   Type = "RULE_VIOLATION"
	EnvelopeError   Type = "ENVELOPE_ERROR"
	SizeViolation   Type = "SIZE_VIOLATION"
	SchemaNotFound  Type = "SCHEMA_NOT_FOUND"
	Enrichment      Type = "ENRICHMENT_FAILURE"
	NoRoute         Type = "NO_ROUTE"
	InternalError   Type = "INTERNAL_ERROR"
)

// Types lists the error types.
func Types() []Type {
	return []Type{
		ParseError, SchemaViolation, RuleViolation, EnvelopeError, SizeViolation, SchemaNotFound, Enrichment, NoRoute, InternalError,
	}
}

// The codes of a Problem. That of a broken rule is the rule's name.
const (
	CodeEmpty        = "empty"
	CodeEncoding     = "encoding"
	CodeSyntax       = "syntax"
	CodeDepth        = "depth"
	CodeType         = "type"
	CodeFormat       = "format"
	CodePrecision    = "precision"
	CodeRange        = "range"
	CodeMissing      = "missing"
	CodeNull         = "null"
	CodeDuplicateKey = "duplicate_key"
	CodeUnknownField = "unknown_field"
	CodeSize         = "size"
	CodePanic        = "panic"
	CodeNoMatch      = "no_match"
	CodeAmbiguous    = "ambiguous"
	CodeRefused      = "refused"
	CodeOutage       = "outage"
	CodeUnlisted     = "unlisted"
	CodeName         = "name"
	CodeCompute      = "compute"
	CodeTaken        = "taken"
	CodeLimit        = "limit"
)

// Problem is one thing that is wrong with an event. It never quotes a value.
type Problem struct {
	Code    string `json:"code"`
	Path    string `json:"path"`
	Message string `json:"message"`
	// Shape, if set, stands for Path in the fingerprint. It has AnyKey for each key that the
	// sender chose, or else tells a cause from others at the same path. It is not stored.
	Shape string `json:"-"`
}

// AnyKey is the step of a Shape that stands for any key.
const AnyKey = ".*"

// IsName reports whether a key that no contract knows looks like a field's name. One with a digit or a sign is more likely data.
func IsName(key string) bool {
	const longestName = 40
	return len(key) <= longestName && !strings.ContainsFunc(key, func(r rune) bool { return !unicode.IsLetter(r) && r != '_' && r != '-' })
}

// Place is the same for problems that differ only in a list's position, or in a key that the sender chose.
func (p Problem) Place() string { return WithoutPositions(cmp.Or(p.Shape, p.Path)) }

// Diagnosis is all that is wrong with an event.
type Diagnosis struct {
	Type        Type
	Message     string
	Problems    []Problem
	Fingerprint string
	// Route is the value by which the event was routed, if it had one.
	Route string
}

// InRoute returns a copy for an event with a route. With isApart, it is in a group of that route alone.
func (d *Diagnosis) InRoute(route string, isApart bool) *Diagnosis {
	own := *d
	own.Route = route
	if isApart {
		own.Fingerprint = fingerprintOf(d.Fingerprint + "\n" + route)
	}
	return &own
}

func fingerprintOf(text string) string {
	return hex.EncodeToString(binary.BigEndian.AppendUint64(nil, xxh3.HashString(text))[:6])
}

// ProblemsInMessage is how many problems a message names; Problems has the rest.
const ProblemsInMessage = 100

// Diagnose sums up problems, which it copies.
func Diagnose(t Type, problems ...Problem) *Diagnosis {
	var parts []string
	shapes := make([]string, len(problems))
	for i, p := range problems {
		shapes[i] = p.Code + " " + p.Place()
		if i < ProblemsInMessage {
			parts = append(parts, p.Path+": "+p.Message)
		}
	}
	if more := len(problems) - len(parts); more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	slices.Sort(shapes)
	return &Diagnosis{
		Type:        t,
		Message:     strings.Join(parts, "; "),
		Problems:    slices.Clone(problems),
		Fingerprint: fingerprintOf(string(t) + "\n" + strings.Join(slices.Compact(shapes), "\n")),
	}
}

// WithoutPositions turns $.items[3].qty into $.items[].qty.
func WithoutPositions(path string) string {
	var shape []byte
	inQuotes, inBrackets := false, false
	for i := 0; i < len(path); i++ {
		switch c := path[i]; {
		case inQuotes && c == '\\' && i+1 < len(path):
			shape = append(shape, c)
			i++
		case c == '"':
			inQuotes = !inQuotes
		case inQuotes:
		case c == '[' || c == ']':
			inBrackets = c == '['
		case inBrackets:
			continue
		}
		shape = append(shape, path[i])
	}
	return string(shape)
}
