package contract

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/base/textfile"
)

// loader reads YAML nodes into a Contract. It keeps the first mistake and goes
// on with zero values, so that its callers need not check each step.
type loader struct {
	contract *Contract
	readFile func(path string) ([]byte, error)
	err      error
	// listSchemas names the files of an Iglu folder, starting there.
	listSchemas func(folder string) ([]string, error)
	// nodesRead bounds what aliases can make of a small file.
	nodesRead int
	// lines are the file's, once they are needed.
	lines []string
}

const maxNodes = 200_000

type entry struct {
	key   string
	line  int
	value *yaml.Node
}

func (l *loader) failf(line int, format string, args ...any) {
	if l.err == nil {
		l.err = l.contract.Errorf(line, format, args...)
	}
}

var yamlError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

// document returns the file's one YAML document, or nil.
func (l *loader) document() *yaml.Node {
	var first, second yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(l.contract.text))
	err := decoder.Decode(&first)
	if errors.Is(err, io.EOF) {
		l.failf(1, "the contract is empty; it needs name, tables and fields")
		return nil
	}
	if err == nil {
		if err = decoder.Decode(&second); errors.Is(err, io.EOF) || err == nil && isNull(second.Content[0]) {
			return &first
		}
	}
	if err == nil {
		l.failf(second.Line, "a second YAML document begins here; one file describes one stream")
		return nil
	}
	line, reason := 1, err.Error()
	if match := yamlError.FindStringSubmatch(reason); match != nil {
		line, _ = strconv.Atoi(match[1])
		reason = match[2]
	}
	if strings.ContainsRune(l.contract.text, '\u00a0') {
		reason += " (the file has a no-break space)"
	}
	if text := strings.TrimSpace(l.contract.text); strings.HasPrefix(text, `{"`) && strings.Contains(text, "}\n{") {
		l.failf(line, "this looks like events, not a contract; the contract comes first")
	}
	l.failf(line, "not valid YAML: %s; indent with spaces, and quote a value that holds [, {, ': ' or begins with a sign such as ! or %%",
		reason)
	return nil
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func (l *loader) resolve(n *yaml.Node) *yaml.Node {
	l.nodesRead++
	if l.nodesRead > maxNodes {
		l.failf(n.Line, "the contract has more than %d parts; does an alias refer to itself?", maxNodes)
	}
	if l.err != nil {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: n.Line}
	}
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// entries returns a mapping's entries in order, with merge keys expanded.
func (l *loader) entries(n *yaml.Node, what string) []entry {
	if n = l.resolve(n); isNull(n) {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		l.failf(n.Line, "%s must be a mapping of key: value", what)
		return nil
	}
	var own, merged []entry
	for i := 0; i < len(n.Content); i += 2 {
		key, value := l.resolve(n.Content[i]), l.resolve(n.Content[i+1])
		switch last := len(own) - 1; {
		case key.Tag == "!!merge":
			for _, source := range l.list(value) {
				merged = append(merged, l.entries(source, "a merged value")...)
			}
		case n.Style == yaml.FlowStyle && last >= 0 && isNull(value) && isUnclosed(own[last].value):
			own[last].value = rejoin(own[last].value, key)
		case find(own, key.Value) != nil:
			l.failf(key.Line, "%q stands twice in %s; remove one", key.Value, what)
		default:
			own = append(own, entry{key.Value, key.Line, value})
		}
	}
	for _, e := range slices.Backward(merged) {
		if find(own, e.key) == nil {
			own = slices.Insert(own, 0, e)
		}
	}
	return own
}

// options is entries for a mapping whose keys must be among a section's.
func (l *loader) options(n *yaml.Node, what, section string) []entry {
	entries, known := l.entries(n, what), keysOf(section)
	for _, e := range entries {
		if !slices.Contains(known, e.key) {
			advice := hint.For(e.key, known)
			if nearest, likely := hint.Nearest(e.key, known); !likely {
				advice = "the nearest is " + strconv.Quote(nearest) + ", " + advice
			}
			l.failf(e.line, "unknown key %q in %s; %s", e.key, what, advice)
		}
	}
	return entries
}

func find(entries []entry, key string) *entry {
	if i := slices.IndexFunc(entries, func(e entry) bool { return e.key == key }); i >= 0 {
		return &entries[i]
	}
	return nil
}

// list returns a sequence's items; any other value is a list of one.
func (l *loader) list(n *yaml.Node) []*yaml.Node {
	if n = l.resolve(n); isNull(n) {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		return []*yaml.Node{n}
	}
	var items []*yaml.Node
	for _, item := range n.Content {
		if last := len(items) - 1; n.Style == yaml.FlowStyle && last >= 0 && isUnclosed(items[last]) {
			items[last] = rejoin(items[last], item)
		} else {
			items = append(items, l.resolve(item))
		}
	}
	return items
}

// isUnclosed and rejoin undo a habit of YAML: within [] or {} it cuts
// decimal(18,2) and bucket(16, id) at the comma.
func isUnclosed(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.Style == 0 && strings.Count(n.Value, "(") > strings.Count(n.Value, ")")
}

func rejoin(head, rest *yaml.Node) *yaml.Node {
	whole := *head
	whole.Value += "," + rest.Value
	return &whole
}

func (l *loader) text(n *yaml.Node, what string) string {
	switch {
	case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str", l.beginsWith(n, "! "):
		l.failf(n.Line, "%s begins with !, which YAML takes for a tag; put it in quotes", what)
	case n.Kind == yaml.ScalarNode && (n.Value == "" || isNull(n)):
		l.failf(n.Line, "%s is empty; give it a value", what)
	case n.Kind != yaml.ScalarNode:
		l.failf(n.Line, "%s must be a piece of text; put it in quotes", what)
	}
	return n.Value
}

// beginsWith looks at the file itself, since YAML drops a lone ! without a trace.
func (l *loader) beginsWith(n *yaml.Node, prefix string) bool {
	if l.lines == nil {
		l.lines = lineEnd.Split(string(textfile.Decode([]byte(l.contract.text))), -1)
	}
	if n.Line < 1 || n.Line > len(l.lines) || !strings.Contains(l.lines[n.Line-1], prefix) {
		return false
	}
	line := []rune(l.lines[n.Line-1])
	return strings.HasPrefix(string(line[min(max(n.Column-1, 0), len(line)):]), prefix)
}

var lineEnd = regexp.MustCompile(`\r\n?|\n`)

func (l *loader) choice(e entry, known ...string) string {
	word := l.text(e.value, e.key)
	if !slices.Contains(known, word) {
		l.failf(e.value.Line, "%s cannot be %q; %s", e.key, word, hint.For(word, known))
	}
	return word
}

func (l *loader) flag(e entry) (on bool) {
	if isNull(e.value) || e.value.Decode(&on) != nil {
		l.failf(e.value.Line, "%s must be true or false", e.key)
	}
	return on
}

func (l *loader) path(n *yaml.Node, what string) Path {
	path, err := ParsePath(l.text(n, what))
	if err != nil {
		l.failf(n.Line, "cannot read the path %q; %v", n.Value, err)
	}
	return path
}
