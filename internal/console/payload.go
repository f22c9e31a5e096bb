package console

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/schemas/failure"
	"github.com/sluice/sluice/internal/terminal"
	"github.com/sluice/sluice/internal/triage"
)

// view is a payload as the page shows it. It is laid out here, since a browser's JSON would round its numbers.
type view struct {
	Lines []line `json:"lines"`
	// Problems are those that have no place in it.
	Problems []string `json:"problems"`
	// IsCut is set if the lines are only its start.
	IsCut bool `json:"is_cut"`
}

// line has stretches of text, of which every second is at fault, and says why.
type line struct {
	Parts []string `json:"parts"`
	Notes []string `json:"notes,omitempty"`
}

const (
	viewBytes = 256 << 10
	// indentedBytes is where indenting ends, which can make a deep payload a thousand times as long.
	indentedBytes = 64 << 10
	markedFaults  = 100
)

func viewOf(text []byte, problems []failure.Problem) (v view) {
	var indented bytes.Buffer
	isSyntax := slices.ContainsFunc(problems, func(p failure.Problem) bool { return strings.Contains(p.Message, " byte") })
	if len(text) <= indentedBytes && !isSyntax && json.Indent(&indented, text, "", "  ") == nil {
		text = bytes.TrimSpace(indented.Bytes())
	}
	type marked struct {
		triage.Mark
		note string
	}
	var marks []marked
	v.Problems = []string{}
	for i, p := range problems {
		note := terminal.Escape(p.Path + ": " + p.Message)
		if i < markedFaults {
			if mark, ok := triage.MarkOf(text, p); ok && mark.Start <= viewBytes {
				marks = append(marks, marked{mark, note})
				continue
			}
		}
		v.Problems = append(v.Problems, note)
	}
	slices.SortStableFunc(marks, func(a, b marked) int { return a.Start - b.Start })
	v.IsCut, text = len(text) > viewBytes, text[:min(len(text), viewBytes)]
	at := 0
	for part := range bytes.SplitSeq(text, []byte("\n")) {
		var l line
		end := at + len(part)
		for ; len(marks) > 0 && marks[0].Start <= end; marks = marks[1:] {
			if l.Notes = append(l.Notes, marks[0].note); marks[0].Start >= at {
				stop := min(marks[0].End, end)
				l.Parts, at = append(l.Parts, terminal.Escape(string(text[at:marks[0].Start])), terminal.Escape(string(text[marks[0].Start:stop]))), stop
			}
		}
		l.Parts, at = append(l.Parts, terminal.Escape(string(text[at:end]))), end+1
		v.Lines = append(v.Lines, l)
	}
	return v
}
