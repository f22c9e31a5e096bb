package repair

import (
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/itchyny/gojq"

	"github.com/sluice/sluice/internal/base/jsonscan"
)

// jq can be stopped between two steps, but not within one. So a timer watches what many steps
// take together, and each function that could make far more than it is given has a guard.

const (
	// maxPadding is how many nulls one assignment may put before an index beyond an array's end.
	maxPadding = 1 << 16
	// maxMatches bounds a global regular expression, since jq makes all of its matches in one step.
	maxMatches = 1 << 19
	// maxPathSteps is twice the nesting of an event.
	maxPathSteps = 2 * jsonscan.MaxDepth
	// slotBytes is the size of a value in one of jq's arrays.
	slotBytes  = 16
	watchEvery = 10 * time.Millisecond
)

// maxHeapGrowth bounds the memory that one payload's steps hold together. A test lowers it.
var maxHeapGrowth int64 = 512 << 20

// guards are put before a program that has one of their names in its text. Each stands in for a builtin of jq.
var guards = []struct{ names, definitions string }{
	{"setpath pick fromstream", `
		def setpath_($p; $v): setpath($p; $v);
		def setpath($p; $v): _reachable($p) | setpath_($p; $v);
		def pick(f): . as $whole | reduce path(f) as $at (null; setpath($at; $whole | getpath($at)));
		def fromstream(f): foreach f as $event ([null, false];
			(if .[1] then null else .[0] end) as $built | ($event[0] | length) as $depth
			| if ($event | length) == 2 then [($built | setpath($event[0]; $event[1])), $depth == 0] else [$built, $depth == 1] end;
			select(.[1])[0]);`},
	{"join", `def join_($s): join($s); def join($s): _sized($s) | join_($s);`},
	{"flatten", `def flatten_: flatten; def flatten_($n): flatten($n); def flatten: _sized(null) | flatten_; def flatten($n): _sized(null) | flatten_($n);`},
	{"transpose", `def transpose_: transpose; def transpose: _rectangle | transpose_;`},
	{"explode", `def explode_: explode; def explode: _divisible("") | explode_;`},
	{"format", `def format_($f): format($f); def format($f): _sized(null) | format_($f);`},
	{"@", guardedFormats("html", "uri", "urid", "csv", "tsv", "sh", "base64", "base64d")},
	{"split", `
		def split_($s): split($s); def split_($re; $f): split($re; $f);
		def split($s): _divisible($s) | split_($s);
		def split($re; $f): _matchable($re; $f + "g") | split_($re; $f);
		def splits($re; $f): split($re; $f)[]; def splits($re): splits($re; null);`},
	{"match", `
		def match_($re; $f): match($re; $f); def match($re; $f): _matchable($re; $f) | match_($re; $f);
		def match($re): if ($re | type) == "array" then match($re[0]; $re[1]) else match($re; null) end;`},
	{"capture", `
		def capture_($re; $f): capture($re; $f); def capture($re; $f): _matchable($re; $f) | capture_($re; $f);
		def capture($re): if ($re | type) == "array" then capture($re[0]; $re[1]) else capture($re; null) end;`},
	{
		"scan",
		`def scan_($re; $f): scan($re; $f); def scan($re; $f): _matchable($re; $f + "g") | scan_($re; $f); def scan($re): scan($re; null);`,
	},
	// Each replacement is copied, so that the timer sees its memory before one step joins them all.
	{"sub", `
		def sub_($re; s; $f): sub($re; s; $f); def sub($re; s; $f): _matchable($re; $f) | sub_($re; s | _copy; $f);
		def gsub($re; s; $f): sub($re; s; $f + "g"); def gsub($re; s): sub($re; s; "g");`},
}

// guardedFormats stands in for the functions that gojq compiles @html and its like to.
func guardedFormats(names ...string) (definitions string) {
	for _, name := range names {
		definitions += strings.ReplaceAll("def _toNAME_: _toNAME; def _toNAME: _sized(null) | _toNAME_;", "NAME", name)
	}
	return definitions
}

func guardsFor(program string) (definitions string) {
	for _, guard := range guards {
		for name := range strings.FieldsSeq(guard.names) {
			if strings.Contains(program, name) {
				definitions += guard.definitions
				break
			}
		}
	}
	return definitions
}

var guardFunctions = []gojq.CompilerOption{
	guardFunction("_reachable", 1, func(v any, args []any) bool { return isReachable(v, args[0]) }),
	guardFunction("_sized", 1, func(v any, args []any) bool { return fitsJoined(v, args[0]) }),
	guardFunction("_rectangle", 0, func(v any, _ []any) bool { return fitsTransposed(v) }),
	guardFunction("_divisible", 1, func(v any, args []any) bool { return fitsSplit(v, args[0]) }),
	guardFunction("_matchable", 2, func(v any, args []any) bool { return hasFewMatches(v, args[0], args[1]) }),
	gojq.WithFunction("_copy", 0, 0, func(v any, _ []any) any {
		if text, ok := v.(string); ok {
			return strings.Clone(text)
		}
		return v
	}),
}

// guardFunction passes its input on if it fits. Input of the wrong type fits, so that the builtin gives its own error.
func guardFunction(name string, arity int, fits func(v any, args []any) bool) gojq.CompilerOption {
	return gojq.WithFunction(name, arity, arity, func(v any, args []any) any {
		if !fits(v, args) {
			return errTooLarge
		}
		return v
	})
}

// keysOnly matches a path that cannot lengthen an array.
var keysOnly = regexp.MustCompile(`^(\.[A-Za-z_]\w*|\.?\[\]|\?)+$`)

// guardAssignment checks each path on the left of an assignment before it is set.
func guardAssignment(q *gojq.Query) {
	if keysOnly.MatchString(q.Left.String()) {
		return
	}
	assignment := &gojq.Query{Op: q.Op, Left: q.Left, Right: q.Right}
	*q = gojq.Query{FuncDefs: q.FuncDefs, Op: gojq.OpPipe, Left: call("_all_reachable", q.Left), Right: assignment}
}

func isReachable(v, path any) bool {
	steps, _ := path.([]any)
	padding := 0.0
	for _, step := range steps {
		object, _ := v.(map[string]any)
		array, _ := v.([]any)
		key, _ := step.(string)
		v = object[key]
		if !isNumber(step) {
			continue
		}
		index := math.Inf(1)
		if exact := rational(step); exact != nil {
			index, _ = exact.Float64()
		}
		if index < 0 {
			index += float64(len(array))
		}
		padding += max(0, index-float64(len(array)))
		if 0 <= index && index < float64(len(array)) {
			v = array[int(index)]
		}
	}
	return padding <= maxPadding && len(steps) <= maxPathSteps
}

// fitsJoined reports whether a value can be spelt out, with a separator between its items.
// Its parts may be shared, and so far larger than they look.
func fitsJoined(v, separator any) bool {
	object, _ := v.(map[string]any)
	array, _ := v.([]any)
	text, _ := separator.(string)
	room := maxResultBytes - (len(object)+len(array))*len(text)
	return spend(v, &room)
}

// spend takes a value's size out of room, and stops once that has run out.
func spend(v any, room *int) (fits bool) {
	*room -= slotBytes
	switch v := v.(type) {
	case string:
		*room -= len(v)
	case []any:
		for i := 0; i < len(v) && *room >= 0; i++ {
			spend(v[i], room)
		}
	case map[string]any:
		for key, member := range v {
			*room -= len(key)
			if !spend(member, room) {
				break
			}
		}
	}
	return *room >= 0
}

func fitsTransposed(v any) bool {
	rows, _ := v.([]any)
	longest := 0
	for _, row := range rows {
		cells, _ := row.([]any)
		longest = max(longest, len(cells))
	}
	return longest*len(rows)*slotBytes <= maxResultBytes
}

func fitsSplit(v, separator any) bool {
	text, _ := v.(string)
	between, _ := separator.(string)
	return strings.Count(text, between)*2*slotBytes <= maxResultBytes
}

func hasFewMatches(v, expression, flags any) bool {
	text, _ := v.(string)
	source, _ := expression.(string)
	letters, _ := flags.(string)
	if len(text) < maxMatches || !strings.Contains(letters, "g") {
		return true
	}
	if strings.Contains(letters, "i") {
		source = "(?i)" + source
	}
	if strings.Contains(letters, "m") {
		source = "(?s)" + source
	}
	pattern, err := regexp.Compile(source)
	return err != nil || len(pattern.FindAllStringIndex(text, maxMatches+1)) <= maxMatches
}
