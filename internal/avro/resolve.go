package avro

import (
	"fmt"
	"slices"
	"strings"

	hamba "github.com/hamba/avro/v2"

	"github.com/sluice/sluice/internal/base/jsonscan"
)

// BranchKey is the key of a tagged union's object that names its branch.
const BranchKey = "_branch"

// View says how datums are seen as JSON. In the zero View they are seen as they were written.
type View struct {
	// Reader, if set, is the schema that each writer's is resolved against.
	Reader *Schema
	// TagsUnions spells a value as {"_branch": NAME, NAME: value}, in a union whose branches JSON cannot tell apart.
	TagsUnions bool
}

// In returns a schema that decodes the same bytes as s, and spells them for a view.
//
// It follows the specification's "Schema Resolution", but drops and refuses nothing: a field that
// the reader lacks stays, and a value of another type stays as written, for the contract to judge.
// hamba's Resolve refuses such a pair of schemas, and drops such fields.
func (s *Schema) In(view View) *Schema {
	if view == (View{}) {
		return s
	}
	reader := s.root
	if view.Reader != nil {
		reader = view.Reader.root
	}
	r := resolver{tagsUnions: view.TagsUnions, records: map[[2]*node]*node{}}
	return &Schema{Fingerprint: s.Fingerprint, root: r.resolve(s.root, reader)}
}

type resolver struct {
	tagsUnions bool
	// records has the result for each pair of a writer's and a reader's, since a record may hold itself.
	records map[[2]*node]*node
}

func (r *resolver) resolve(writer, reader *node) *node {
	if writer.kind != hamba.Union {
		return r.resolveBranch(writer, reader, false)
	}
	union := &node{kind: hamba.Union}
	for _, branch := range writer.parts {
		union.parts = append(union.parts, r.resolveBranch(branch, reader, writer.isAmbiguous()))
	}
	return union
}

// resolveBranch takes a writer's type that is no union. It has rivals if it is a branch that looks like another as JSON.
func (r *resolver) resolveBranch(writer, reader *node, hasRivals bool) *node {
	if writer.kind == hamba.Null {
		return writer
	}
	branches := reader.branches()
	match := matchingBranch(writer, branches)
	switch {
	case match != nil:
		return r.tagged(r.resolveMatch(writer, match), reader, match)
	case hasRivals || reader.isAmbiguous(): // it must not pass for one of the branches that the reader knows
		return r.tag(r.resolveMatch(writer, writer), shortName(writer))
	}
	if i := slices.IndexFunc(branches, func(b *node) bool { return b.kind == writer.kind }); i >= 0 { // it was renamed without an alias
		return r.resolveMatch(writer, branches[i])
	}
	return r.resolveMatch(writer, writer)
}

// branches returns a union's types, or else the type itself.
func (n *node) branches() []*node {
	if n.kind == hamba.Union {
		return n.parts
	}
	return []*node{n}
}

var promotions = map[hamba.Type][]hamba.Type{
	hamba.Int: {hamba.Long, hamba.Float, hamba.Double}, hamba.Long: {hamba.Float, hamba.Double}, hamba.Float: {hamba.Double},
	hamba.String: {hamba.Bytes}, hamba.Bytes: {hamba.String},
}

// matchingBranch returns the reader's type that a writer's is read as, or nil.
func matchingBranch(writer *node, branches []*node) *node {
	for _, matches := range []func(*node) bool{
		func(b *node) bool { return b.kind == writer.kind && b.name == writer.name },
		func(b *node) bool { return b.kind == writer.kind && slices.Contains(b.aliases, writer.name) },
		func(b *node) bool { return b.kind == writer.kind && shortName(b) == shortName(writer) },
		func(b *node) bool { return slices.Contains(promotions[writer.kind], b.kind) },
	} {
		if i := slices.IndexFunc(branches, matches); i >= 0 {
			return branches[i]
		}
	}
	return nil
}

func (r *resolver) resolveMatch(writer, reader *node) *node {
	resolved := new(*writer)
	switch writer.kind {
	case hamba.Record:
		return r.resolveRecord(writer, reader)
	case hamba.Array, hamba.Map:
		resolved.parts = []*node{r.resolve(writer.parts[0], reader.parts[0])}
	case hamba.Enum:
		resolved.names = slices.Clone(writer.names)
		hasDefault := reader.indexOf([]byte(reader.defaultSymbol)) >= 0
		for i, symbol := range writer.names {
			if hasDefault && reader.indexOf(symbol) < 0 {
				resolved.names[i] = []byte(reader.defaultSymbol)
			}
		}
	case hamba.String, hamba.Bytes: // both are a length and then bytes
		resolved.kind = reader.kind
	default:
	}
	// Where both have a logical type, only the writer's says what the number counts.
	if writer.logical == "" || reader.logical == "" {
		resolved.logical, resolved.precision, resolved.scale = reader.logical, reader.precision, reader.scale
	}
	return resolved
}

// indexOf finds a field or a symbol by its name as a JSON string.
func (n *node) indexOf(name []byte) int {
	return slices.IndexFunc(n.names, func(other []byte) bool { return string(other) == string(name) })
}

func (r *resolver) resolveRecord(writer, reader *node) *node {
	pair := [2]*node{writer, reader}
	if known := r.records[pair]; known != nil {
		return known
	}
	resolved := &node{kind: hamba.Record, names: slices.Clone(writer.names), parts: make([]*node, len(writer.parts))}
	r.records[pair] = resolved
	readAs := slices.Clone(writer.parts)
	for i, name := range reader.names {
		if at := writtenField(writer, reader, i); at >= 0 {
			resolved.names[at], readAs[at] = name, reader.parts[i]
		} else if text, ok := r.fieldDefault(reader, i); ok {
			resolved.unwritten = fmt.Appendf(resolved.unwritten, "%s:%s,", name, text)
		}
	}
	for i, part := range writer.parts {
		resolved.parts[i] = r.resolve(part, readAs[i])
	}
	return resolved
}

// writtenField returns the index of the writer's field that has the value of a reader's, or -1.
func writtenField(writer, reader *node, field int) int {
	if at := writer.indexOf(reader.names[field]); at >= 0 {
		return at
	}
	for _, alias := range reader.fields[field].aliases {
		name := jsonscan.AppendQuoted(nil, []byte(alias))
		if at := writer.indexOf(name); at >= 0 && reader.indexOf(name) < 0 {
			return at
		}
	}
	return -1
}

// isAmbiguous reports whether n is a union with two branches whose values may be the same JSON and mean different things.
func (n *node) isAmbiguous() bool {
	seen := map[jsonscan.Kind]*node{}
	for _, branch := range n.branches() {
		kind := branch.jsonKind()
		if other := seen[kind]; other != nil && (kind != jsonscan.Number || other.logical != "" || branch.logical != "") {
			return true
		}
		seen[kind] = branch
	}
	return false
}

func (n *node) jsonKind() jsonscan.Kind {
	switch n.kind {
	case hamba.Null:
		return jsonscan.Null
	case hamba.Boolean:
		return jsonscan.Bool
	case hamba.Array:
		return jsonscan.Array
	case hamba.Record, hamba.Map:
		return jsonscan.Object
	case hamba.Int, hamba.Long, hamba.Float, hamba.Double:
		if n.logical != hamba.Date && !strings.Contains(string(n.logical), "timestamp-") {
			return jsonscan.Number
		}
	default:
		if n.logical == hamba.Decimal {
			return jsonscan.Number
		}
		if n.logical == hamba.Duration {
			return jsonscan.Object
		}
	}
	return jsonscan.String
}

// shortName is a type's name without its namespace, or its kind if it has none.
func shortName(n *node) string {
	if n.name == "" {
		return string(n.kind)
	}
	return n.name[strings.LastIndexByte(n.name, '.')+1:]
}

// branchName has the namespace only where two branches need it.
func (n *node) branchName(branch *node) string {
	name := shortName(branch)
	if branch.name != "" && slices.ContainsFunc(n.parts, func(other *node) bool { return other != branch && shortName(other) == name }) {
		return branch.name
	}
	return name
}

// tagged returns the type of a value of a reader's branch, with a tag if its union needs one.
func (r *resolver) tagged(value, union, branch *node) *node {
	if !union.isAmbiguous() {
		return value
	}
	return r.tag(value, union.branchName(branch))
}

// tag makes a record of one field, which has the same bytes as that field alone.
func (r *resolver) tag(value *node, name string) *node {
	if !r.tagsUnions {
		return value
	}
	quoted := jsonscan.AppendQuoted(nil, []byte(name))
	return &node{
		kind: hamba.Record, names: [][]byte{quoted}, parts: []*node{value}, unwritten: fmt.Appendf(nil, "%q:%s,", BranchKey, quoted),
	}
}
