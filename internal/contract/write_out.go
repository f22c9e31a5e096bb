package contract

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/internal/base/textfile"
)

// Grown is what events have made of one fact table.
type Grown struct {
	Table string
	// Values is set if the table was made on demand, and Added if it has additions.
	Values []string
	Added  *Additions
}

// WrittenOut returns the contract's text with a route for each table that was made on demand, and a field for each added column.
// Comments stay, and aliases are expanded.
func (c *Contract) WrittenOut(tables []Grown) (string, error) {
	l := &loader{contract: c}
	document := l.document()
	if document == nil {
		return "", l.err
	}
	w := writer{c: c, root: l.expanded(document.Content[0])}
	for _, t := range tables {
		if c.Mirror != nil { // its columns follow the database's
			break
		}
		w.writeTable(t)
	}
	if !w.hasWritten {
		return string(textfile.Decode([]byte(c.text))), nil
	}
	if w.root.Style == yaml.FlowStyle {
		inBlocks(w.root)
	}
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	document.Content[0] = w.root
	err := cmp.Or(l.err, encoder.Encode(document), encoder.Close())
	return out.String(), err
}

// expanded returns a copy of a node without aliases and merge keys, so that a change of one part changes no other.
func (l *loader) expanded(n *yaml.Node) *yaml.Node {
	own := *l.resolve(n)
	own.Anchor, own.Content = "", nil
	switch own.Kind {
	case yaml.SequenceNode:
		for _, item := range l.list(n) {
			own.Content = append(own.Content, l.expanded(item))
		}
	case yaml.MappingNode:
		for _, e := range l.entries(n, "the contract") {
			key := textNode(e.key)
			if i := slices.IndexFunc(n.Content, func(k *yaml.Node) bool { return k.Line == e.line && k.Value == e.key }); i >= 0 {
				key = new(*n.Content[i]) // with its comments
			}
			own.Content = append(own.Content, key, l.expanded(e.value))
		}
	default:
	}
	return &own
}

// inBlocks gives each mapping that holds another a line for each key, as a contract that was written in JSON lacks.
func inBlocks(n *yaml.Node) {
	isMapping := func(inner *yaml.Node) bool { return inner.Kind == yaml.MappingNode }
	if n.Kind == yaml.ScalarNode || slices.ContainsFunc(n.Content, isMapping) {
		n.Style = 0
	}
	for _, inner := range n.Content {
		inBlocks(inner)
	}
}

func textNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// valueOf returns a key's value in a mapping, or nil.
func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping != nil && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

func set(mapping *yaml.Node, key string, value *yaml.Node) {
	if known := valueOf(mapping, key); known != nil {
		*known = *value
	} else {
		mapping.Content = append(mapping.Content, textNode(key), value)
	}
}

// mappingAt returns a key's mapping, which it makes if need be, in a style that has room for more.
func mappingAt(parent *yaml.Node, key string) *yaml.Node {
	if n := valueOf(parent, key); n == nil || n.Kind != yaml.MappingNode {
		set(parent, key, &yaml.Node{Kind: yaml.MappingNode})
	}
	parent.Style, valueOf(parent, key).Style = 0, 0
	return valueOf(parent, key)
}

type writer struct {
	c          *Contract
	root       *yaml.Node
	hasWritten bool
}

func (w *writer) writeTable(t Grown) {
	c := w.c
	if c.Routing == nil && t.Table == c.Tables.Facts {
		w.writeFields(w.root, c.With(t.Added))
	}
	for _, r := range c.RoutesTo(t.Table) {
		grown, routing := c.ForRoute(r, t.Table).With(t.Added), valueOf(w.root, "route")
		switch {
		case r.IsOnDemand():
			w.list(t, grown)
		case r == c.Routing.Others:
			w.writeRoute(routing, "others", grown)
		default:
			w.writeRoute(valueOf(routing, "to"), r.Value, grown)
		}
	}
}

// list gives each value of a table that was made on demand a copy of `others`.
func (w *writer) list(t Grown, grown *Contract) {
	routing, name := valueOf(w.root, "route"), textNode(strings.TrimSuffix(t.Table, w.c.Tables.Suffix))
	for _, value := range t.Values {
		if w.c.RouteOf(value) != w.c.Routing.Others || w.c.TableOf(w.c.Routing.Others, value) != t.Table {
			continue
		}
		route := (&loader{contract: w.c}).expanded(valueOf(routing, "others"))
		if route.Kind == yaml.MappingNode {
			set(route, "table", name)
		} else {
			route = new(*name)
		}
		set(mappingAt(routing, "to"), value, route)
		w.hasWritten = true
		w.writeRoute(valueOf(routing, "to"), value, grown)
	}
}

func (w *writer) writeRoute(parent *yaml.Node, key string, grown *Contract) {
	if !slices.ContainsFunc(grown.ReadFields(), func(f Field) bool { return f.HasAdded() }) {
		return
	}
	valueOf(w.root, "route").Style = 0
	short := *valueOf(parent, key)
	route := mappingAt(parent, key)
	if short.Kind == yaml.ScalarNode && !isNull(&short) {
		set(route, "table", &short)
	}
	w.writeFields(route, grown)
}

// writeFields takes the contract or a route. A route repeats a field of the contract that has grown in its table.
func (w *writer) writeFields(owner *yaml.Node, grown *Contract) {
	for _, f := range grown.ReadFields() {
		own, shared := valueOf(valueOf(owner, "fields"), f.Name), valueOf(valueOf(w.root, "fields"), f.Name)
		if !f.HasAdded() || !f.IsAdded && own == nil && shared == nil { // another route of the table has it
			continue
		}
		if !f.IsAdded && own == nil {
			set(mappingAt(owner, "fields"), f.Name, (&loader{contract: w.c}).expanded(shared))
		}
		writeField(mappingAt(owner, "fields"), f.Name, &f)
		w.hasWritten = true
	}
}

func writeField(parent *yaml.Node, key string, f *Field) {
	if f.IsAdded {
		var document yaml.Node
		_ = yaml.Unmarshal([]byte("{"+strings.Join(f.Options(), ", ")+"}"), &document) // Options spells YAML
		set(parent, key, document.Content[0])
	}
	if f.Of != nil && f.Of.HasAdded() {
		writeField(mappingAt(parent, key), "of", f.Of)
	}
	for i := range f.Fields {
		if inner := &f.Fields[i]; inner.HasAdded() {
			writeField(mappingAt(mappingAt(parent, key), "fields"), inner.Name, inner)
		}
	}
}
