package expr

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// pattern matches ASCII text with one look-up for each byte, in a table that it
// builds as it goes. Package regexp, which takes ten times as long, has the rest.
type pattern struct {
	full    *regexp.Regexp
	program *syntax.Prog // nil if the table cannot serve
	first   *patternState
	states  map[string]*patternState
}

// patternState is all the places in the program that the text so far can have led to.
type patternState struct {
	places []uint32
	next   [utf8.RuneSelf]*patternState
	// hasMatched is set once a match is certain, and matchesAtEnd if there is one should the text end here.
	hasMatched, matchesAtEnd bool
}

// maxPatternStates bounds the table to about half a megabyte.
const maxPatternStates = 500

// newPattern returns nil for an expression that does not compile.
func newPattern(expression string) *pattern {
	full, err := regexp.Compile(expression)
	if err != nil {
		return nil
	}
	p := &pattern{full: full, states: map[string]*patternState{}}
	tree, _ := syntax.Parse(expression, syntax.Perl) // as regexp has just done
	program, err := syntax.Compile(tree.Simplify())
	looksAround := func(i syntax.Inst) bool {
		return i.Op == syntax.InstEmptyWidth && syntax.EmptyOp(i.Arg)&^(syntax.EmptyBeginText|syntax.EmptyEndText) != 0
	}
	if err == nil && !slices.ContainsFunc(program.Inst, looksAround) {
		p.program = program
		p.first = p.stateOf(nil, syntax.EmptyBeginText)
	}
	return p
}

func (p *pattern) matches(text []byte) bool {
	state := p.first
	for _, c := range text {
		if state == nil || c >= utf8.RuneSelf {
			return p.full.Match(text)
		} else if state.hasMatched {
			return true
		}
		if state.next[c] == nil {
			state.next[c] = p.after(state, rune(c))
		}
		state = state.next[c]
	}
	if state == nil {
		return p.full.Match(text)
	}
	return state.matchesAtEnd
}

// after returns nil once the table is full.
func (p *pattern) after(state *patternState, c rune) *patternState {
	if len(p.states) >= maxPatternStates {
		return nil
	}
	var places []uint32
	for _, place := range state.places {
		if i := &p.program.Inst[place]; i.Op >= syntax.InstRune && i.MatchRune(c) {
			places = append(places, i.Out)
		}
	}
	return p.stateOf(places, 0)
}

// stateOf also begins anew, since a match may start anywhere.
func (p *pattern) stateOf(places []uint32, at syntax.EmptyOp) *patternState {
	places = p.closure(append(places, uint32(p.program.Start)), at)
	key := fmt.Sprint(places, at)
	if p.states[key] == nil {
		isMatch := func(place uint32) bool { return p.program.Inst[place].Op == syntax.InstMatch }
		p.states[key] = &patternState{
			places: places, hasMatched: slices.ContainsFunc(places, isMatch),
			matchesAtEnd: slices.ContainsFunc(p.closure(places, at|syntax.EmptyEndText), isMatch),
		}
	}
	return p.states[key]
}

// closure adds the places that can be reached without reading a character.
func (p *pattern) closure(from []uint32, at syntax.EmptyOp) (places []uint32) {
	seen := make([]bool, len(p.program.Inst))
	for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
		if seen[queue[0]] {
			continue
		}
		seen[queue[0]], places = true, append(places, queue[0])
		switch i := &p.program.Inst[queue[0]]; {
		case i.Op == syntax.InstAlt || i.Op == syntax.InstAltMatch:
			queue = append(queue, i.Out, i.Arg)
		case i.Op == syntax.InstCapture || i.Op == syntax.InstNop || i.Op == syntax.InstEmptyWidth && syntax.EmptyOp(i.Arg)&^at == 0:
			queue = append(queue, i.Out)
		}
	}
	slices.Sort(places)
	return places
}
