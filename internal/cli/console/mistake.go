package console

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"

	"github.com/itchyny/gojq"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/ops/triage"
	"github.com/sluice/sluice/internal/parser/repair"
)

// mistake is an error in a repair, with the repair's text marked at its place.
type mistake struct {
	error
	place view
}

func (m mistake) Unwrap() error { return m.error }

// undefinedName matches gojq's errors for a function or a variable, which have no type of their own and no position.
var undefinedName = regexp.MustCompile(`not defined: ([$\w:]+)`)

// checkRepair returns a mistake if it can tell where a repair is wrong.
func checkRepair(r repair.Repair) error {
	if strings.ContainsRune(r.JQ+r.Replace+r.With, 0) {
		return fault.Usagef(`no command line can hold a NUL character; write \u0000 in jq, and \x00 in a regular expression`)
	}
	_, err := r.Compile()
	if err == nil {
		return nil
	}
	if parsing, ok := errors.AsType[*gojq.ParseError](err); ok {
		end := min(parsing.Offset, len(r.JQ))
		return mistakeAt(err, r.JQ, max(0, end-len(parsing.Token)), end)
	}
	if parsing, ok := errors.AsType[*syntax.Error](err); ok {
		if start := strings.Index(r.Replace, parsing.Expr); start >= 0 {
			return mistakeAt(err, r.Replace, start, start+len(parsing.Expr))
		}
	}
	if name := undefinedName.FindStringSubmatch(err.Error()); name != nil {
		// Strings and comments are matched too, so that a name within one is passed over.
		use := regexp.MustCompile(`"(?:[^"\\]|\\.)*"|#.*|(?:^|[^\w.$"])(` + regexp.QuoteMeta(name[1]) + `)\b`)
		for _, at := range use.FindAllStringSubmatchIndex(r.JQ, -1) {
			if at[2] >= 0 {
				return mistakeAt(err, r.JQ, at[2], at[3])
			}
		}
	}
	return fault.Usagef("%w", err)
}

func mistakeAt(err error, text string, start, end int) error {
	before := text[:start]
	row, column := strings.Count(before, "\n")+1, utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])+1
	where := fmt.Sprintf("line %d, column %d", row, column)
	return mistake{fault.Usagef("%w, at %s", err, where), layOut([]byte(text), []mark{{triage.Mark{Start: start, End: end}, where}})}
}
