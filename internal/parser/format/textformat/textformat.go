// Package textformat is the format `text`. A line is an object of a pattern's named groups.
package textformat

import (
	"context"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/source/framing"
)

// Framing returns that of text files: lines, unless the user says that each file is one record.
func Framing(chosen framing.Framing) (framing.Framing, error) {
	switch chosen {
	case framing.Array, framing.Stream:
		return chosen, fault.Usagef("text is cut into lines, or with --framing whole not at all; --framing %s does not apply", chosen)
	case framing.Whole:
		return chosen, nil
	default:
		return framing.Lines, nil
	}
}

// New returns a contract's decoder.
func New(c *contract.Contract, _ decode.Options) (decode.Decoder, error) {
	pattern, err := regexp.Compile(c.Pattern)
	if err != nil || !slices.ContainsFunc(pattern.SubexpNames(), func(name string) bool { return name != "" }) {
		return nil, c.Errorf(c.FormatLine, "text needs a pattern with named groups, as in `pattern: '^(?P<level>\\w+) (?P<message>.*)$'`")
	}
	return decoder{pattern}, nil
}

type decoder struct{ pattern *regexp.Regexp }

func (decoder) NeedsDecoding([]byte) bool { return true }
func (decoder) IsEncoded([]byte) bool     { return true }

var noMatch = decode.Diagnose(failure.ParseError, failure.CodeSyntax, "the line does not match the pattern")

func (d decoder) AppendJSON(_ context.Context, out, record []byte, _ string, _ *failure.Meta) ([]byte, *failure.Diagnosis, error) {
	if !utf8.Valid(record) {
		return out, decode.NotUTF8, nil
	}
	match := d.pattern.FindSubmatchIndex(record)
	if match == nil {
		return out, noMatch, nil
	}
	out = append(out, '{')
	for i, name := range d.pattern.SubexpNames() {
		if name != "" && match[2*i] >= 0 {
			out = jsonscan.AppendQuoted(jsonscan.AppendKey(out, name), record[match[2*i]:match[2*i+1]])
		}
	}
	return append(out, '}'), nil, nil
}
