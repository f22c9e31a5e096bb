// Package decode says what a format is to the parser, and has the parts that formats share: compression and registries' prefixes.
package decode

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

// Decoder turns the records of one contract into JSON, from which the parser reads events. It is not safe for concurrent use.
type Decoder interface {
	// NeedsDecoding reports whether a record needs AppendJSON before it can be parsed. It is asked of every record, so it must be quick.
	NeedsDecoding(record []byte) bool
	// IsEncoded reports whether a record stands for other JSON than its own text. A repair sees that JSON.
	// In a format that is never JSON, both this and NeedsDecoding are always true.
	IsEncoded(record []byte) bool
	// AppendJSON appends the JSON of an encoded record, or says why it has none. The source is the URI of where it was read.
	// An error is an outage, after which the record is read again.
	AppendJSON(ctx context.Context, out, record []byte, source string, meta *failure.Meta) ([]byte, *failure.Diagnosis, error)
}

// Options says how to reach a contract's registry.
type Options struct {
	// Properties is the path of a file of Kafka's settings, or empty.
	Properties string
	// Run names those who share a cache of schemas.
	Run string
	// RetryFor is how long to retry an outage, or fault.Forever.
	RetryFor time.Duration
}

// Diagnose returns the diagnosis of a whole record.
func Diagnose(t failure.Type, code, message string) *failure.Diagnosis {
	return failure.Diagnose(t, failure.Problem{Code: code, Path: "$", Message: message})
}

// DiagnoseCause is for a fault of syntax whose cause is known, and gives that a group of its own.
func DiagnoseCause(cause, message string) *failure.Diagnosis {
	return failure.Diagnose(failure.ParseError, failure.Problem{Code: failure.CodeSyntax, Path: "$", Message: message, Shape: "$ " + cause})
}

// NotUTF8 is the diagnosis of a row or a line in another encoding.
var NotUTF8 = Diagnose(failure.ParseError, failure.CodeEncoding,
	`the text is not UTF-8; in Excel save it as "CSV UTF-8", or convert it, as with iconv -f WINDOWS-1252 -t UTF-8`)

// Valueless is a Decoder whose events may be all in their records' headers.
type Valueless interface {
	// IsWhole reports whether a record without a value is an event, and no tombstone.
	IsWhole(*failure.Meta) bool
}

// Narrower is a Decoder that can leave out the outermost keys that are not needed.
type Narrower interface {
	// Narrow sets the keys that are needed. It is called before the first record.
	Narrow(keys []string)
	// AppendNarrowed is AppendJSON with at least those keys. It reports false wherever that would fail, and may do so elsewhere.
	AppendNarrowed(ctx context.Context, out, record []byte, source string, meta *failure.Meta) (_ []byte, ok bool, outage error)
}

// Typed is a Decoder whose records have a writer's schema.
type Typed interface {
	// Type returns that of the record which AppendJSON decoded last, or nil if it had no schema.
	Type() Type
}

// Type is a part of a writer's schema.
type Type interface {
	// Field returns the type, with its precision and scale, that takes the part's values.
	Field() contract.Field
	// Member returns the type of a struct's key, and Item that of the items of a list or map. Either may be nil.
	Member(key string) Type
	Item() Type
}
