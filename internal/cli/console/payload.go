package console

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/ops/triage"
)

// view is a text as the page shows it. It is laid out here, since a browser's JSON would round its numbers.
type view struct {
	Lines []line `json:"lines"`
	// Problems are those that have no place in it.
	Problems []string `json:"problems"`
	// IsCut is set if the lines leave something out.
	IsCut bool `json:"is_cut"`
}

// line has stretches of text, of which every second is at fault, and says why.
type line struct {
	Parts []string `json:"parts"`
	Notes []string `json:"notes,omitempty"`
	// Gap is how many bytes are left out after it.
	Gap int `json:"gap,omitempty"`
}

// mark is the place of a fault, and what is wrong there.
type mark struct {
	triage.Mark
	note string
}

const (
	// viewBytes of a text's start are shown, and contextBytes on each side of a fault beyond these.
	viewBytes, contextBytes = 256 << 10, 1 << 10
	// indentedBytes is where indenting ends, which can make a deep payload a thousand times as long.
	indentedBytes = 64 << 10
	// tailBytes is how far a line goes on after a fault, so that the note below it stays near.
	tailBytes    = 120
	markedFaults = 100
)

func viewOf(text []byte, problems []failure.Problem) view {
	var indented bytes.Buffer
	isSyntax := slices.ContainsFunc(problems, func(p failure.Problem) bool { return strings.Contains(p.Message, " byte") })
	if len(text) <= indentedBytes && !isSyntax && json.Indent(&indented, text, "", "  ") == nil {
		text = bytes.TrimSpace(indented.Bytes())
	}
	var marks []mark
	unplaced := []string{}
	for i, p := range problems {
		note := display.Escape(p.Path + ": " + p.Message)
		if i < markedFaults {
			if place, ok := triage.MarkOf(text, p); ok {
				marks = append(marks, mark{place, note})
				continue
			}
		}
		unplaced = append(unplaced, note)
	}
	v := layOut(text, marks)
	v.Problems = unplaced
	return v
}

// viewOfChange shows a repaired text. In one that is too long to compare by its lines, it marks the first change.
func viewOfChange(before, after []byte) view {
	if len(after) <= indentedBytes || bytes.Equal(before, after) {
		return viewOf(after, nil)
	}
	same := 0
	for same < min(len(before), len(after)) && before[same] == after[same] {
		same++
	}
	start := runeStart(after, same)
	_, size := utf8.DecodeRune(after[start:])
	return layOut(after, []mark{{triage.Mark{Start: start, End: start + size}, "the first change"}})
}

// layOut shows a text's start and the surroundings of each mark.
func layOut(text []byte, marks []mark) view {
	slices.SortStableFunc(marks, func(a, b mark) int { return a.Start - b.Start })
	v := view{Problems: []string{}}
	start, end, first := 0, runeStart(text, viewBytes), 0
	for i, m := range marks {
		if from := runeStart(text, m.Start-contextBytes); from > end {
			v.add(text, start, end, marks[first:i])
			v.leaveOut(from - end)
			start, first = from, i
		}
		end = max(end, runeStart(text, m.Start+contextBytes))
	}
	v.add(text, start, end, marks[first:])
	v.leaveOut(len(text) - end)
	return v
}

func (v *view) leaveOut(size int) {
	v.Lines[len(v.Lines)-1].Gap = size
	v.IsCut = v.IsCut || size > 0
}

// add appends the lines of a stretch of text, in which all the marks begin.
func (v *view) add(text []byte, at, end int, marks []mark) {
	for {
		stop := end
		if i := bytes.IndexByte(text[at:end], '\n'); i >= 0 {
			stop = at + i
		}
		var l line
		lineEnd := stop
		for len(marks) > 0 && marks[0].Start <= stop {
			m := marks[0]
			marks = marks[1:]
			l.Notes = append(l.Notes, m.note)
			if m.Start >= at { // else it lies within the mark before it
				markEnd := min(m.End, lineEnd, runeStart(text, m.Start+contextBytes))
				l.Parts = append(l.Parts, escaped(text[at:m.Start]), escaped(text[m.Start:markEnd]))
				at, stop = markEnd, min(lineEnd, runeStart(text, markEnd+tailBytes))
			}
		}
		l.Parts = append(l.Parts, escaped(text[at:stop]))
		v.Lines = append(v.Lines, l)
		if stop == end {
			return
		}
		at = stop
		if stop == lineEnd {
			at++ // the line break
		}
	}
}

func escaped(text []byte) string { return display.Escape(string(text)) }

// runeStart returns the place in a text that is nearest to at and splits no character.
func runeStart(text []byte, at int) int {
	at = min(max(at, 0), len(text))
	for back := at; back >= 0 && back > at-utf8.UTFMax; back-- {
		if back == len(text) || utf8.RuneStart(text[back]) {
			return back
		}
	}
	return at
}
