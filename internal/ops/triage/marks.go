package triage

import (
	"regexp"
	"strconv"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

// Mark is the bytes of a payload that a problem is about. One at the payload's end is empty.
type Mark struct{ Start, End int }

var bytePosition = regexp.MustCompile(`(?:at byte|cut short after) (\d+)`)

// MarkOf points at a problem's value or, if that is missing, at the bracket that opens its parent. It is false if the problem has no place.
func MarkOf(text []byte, p failure.Problem) (Mark, bool) {
	finder := jsonscan.NewFinder()
	if flaw, _ := finder.Scan(text); flaw != jsonscan.None {
		match := bytePosition.FindStringSubmatch(p.Message)
		if match == nil {
			return Mark{}, false
		}
		at, err := strconv.Atoi(match[1])
		_, size := utf8.DecodeRune(text[min(at, len(text)):])
		return Mark{at, at + size}, err == nil && at <= len(text)
	}
	path, err := contract.ParsePath(p.Path)
	if err != nil || p.Path[0] != '$' || len(path) == 0 && p.Code != failure.CodeType {
		return Mark{}, false
	}
	v := finder.Root.Value
	for _, step := range path {
		inner := child(text, v, step)
		if inner.Kind == jsonscan.Absent {
			return Mark{int(v.Start), int(v.Start) + 1}, true
		}
		v = inner
	}
	return Mark{int(v.Start), int(v.End)}, true
}

// child takes the last of a repeated key, which is the one at fault.
func child(text []byte, v jsonscan.Value, step contract.Step) (found jsonscan.Value) {
	if step.IsIndex && v.Kind == jsonscan.Array {
		for index, element := range jsonscan.Elements(text, v) {
			if index == step.Index {
				return element
			}
		}
	} else if !step.IsIndex && v.Kind == jsonscan.Object {
		for quoted, member := range jsonscan.Members(text, v) {
			if key, _ := quoted.Text(text, new([]byte)); string(key) == step.Key {
				found = member
			}
		}
	}
	return found
}
