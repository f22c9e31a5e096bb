package console

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/batch/failure"
)

func TestEachFaultOfALargePayloadIsShown(t *testing.T) {
	pad := strings.Repeat("é€", 100_000)
	text := `{"a":"first","p":"` + pad + `","b":"second","c":"third","q":"` + pad + `","d":"last"}`
	var problems []failure.Problem
	for _, path := range []string{"$.d", "$.a", "$.c", "$.b"} {
		problems = append(problems, failure.Problem{Code: failure.CodeType, Path: path, Message: "no number"})
	}
	v := viewOf([]byte(text), problems)
	var marked []string
	shown, left := 0, 0
	for _, l := range v.Lines {
		for i, part := range l.Parts {
			shown += len(part)
			if i%2 == 1 {
				marked = append(marked, part)
			}
		}
		left += l.Gap
		if tail := l.Parts[len(l.Parts)-1]; l.Notes != nil && len(tail) > tailBytes {
			t.Errorf("%d bytes stand between a fault and its note", len(tail))
		}
	}
	if !slices.Equal(marked, []string{`"first"`, `"second"`, `"third"`, `"last"`}) || len(v.Problems) > 0 {
		t.Errorf("%q are marked, and %q have no place", marked, v.Problems)
	}
	// A character that was split would be escaped, and so be longer.
	if shown+left != len(text) || shown > viewBytes+4*contextBytes || !v.IsCut {
		t.Errorf("%d bytes are shown and %d left out, of %d", shown, left, len(text))
	}
}
