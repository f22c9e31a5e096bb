package contract

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

// JSONSchema says which JSON Schemas an event must conform to. Package conform compiles them.
type JSONSchema struct {
	// Files are the schema of the whole event, if there is one, and then those that it refers to.
	Files []SchemaFile `json:"-"`
	// Iglu is where the schemas that events name are looked for, in order.
	Iglu []Repository `json:"-"`
	// SelfDescribing are the paths of the objects that name their schema.
	SelfDescribing []Path `json:",omitempty"`
	// Digest stands for the text of all files, since a folder may hold megabytes.
	Digest string
}

// SchemaFile is a schema, and the URL by which a $ref finds it.
type SchemaFile struct {
	URL, Path, Text string
}

// Repository is an Iglu registry or, if URL is empty, what a folder held when the contract was read.
type Repository struct {
	URL, APIKeyEnv string
	// Schemas are by IgluKey.
	Schemas map[string]SchemaFile
	Line    int
}

// IgluKey is the pattern of what follows "iglu:". None of its parts can be "..", or mean anything in a URL.
// It is slow to compile, which a run without Iglu should be spared.
const IgluKey = `[\w-][\w.-]{0,254}/[\w-]{1,255}/jsonschema/\d{1,9}-\d{1,9}-\d{1,9}`

const (
	// schemaBase keeps a machine's paths out of Version, and leaves a $ref room to go up.
	schemaBase     = "file:///_/_/_/_/_/_/_/_/"
	maxSchemaFiles = 10_000
)

var inIgluFolder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:schemas/)?(` + IgluKey + `)$`) })

func (l *loader) jsonSchema(e entry) *JSONSchema {
	s, entries := &JSONSchema{}, []entry{{"file", e.line, e.value}}
	if e.value.Kind == yaml.MappingNode {
		entries = l.options(e.value, e.key, "json_schema")
	}
	for _, option := range entries {
		switch option.key {
		case "file":
			s.Files = l.schemaFiles(option.value)
		case "iglu":
			for _, item := range l.list(option.value) {
				s.Iglu = append(s.Iglu, l.repository(item))
			}
		default:
			for _, item := range l.list(option.value) {
				s.SelfDescribing = append(s.SelfDescribing, l.path(item, option.key))
			}
			if s.SelfDescribing == nil {
				l.failf(option.line, "self_describing is empty; give a path, or remove it")
			}
		}
	}
	switch {
	case s.Iglu == nil && s.SelfDescribing != nil:
		l.failf(e.line, "self_describing needs a place to find schemas; add a folder or a URL, as in `iglu: schemas`")
	case s.Iglu == nil && s.Files == nil:
		l.failf(e.line, "json_schema names no schema; add `file: order.schema.json` or `iglu: schemas`")
	case s.Iglu != nil && s.SelfDescribing == nil:
		s.SelfDescribing = []Path{{}}
	}
	digest := sha256.New()
	for _, f := range s.all() {
		digest.Write(fmt.Appendf(nil, "%s %d %s", f.URL, len(f.Text), f.Text))
	}
	s.Digest = hex.EncodeToString(digest.Sum(nil))
	return s
}

// all returns every file that was read, in a fixed order.
func (s *JSONSchema) all() []SchemaFile {
	if s == nil {
		return nil
	}
	files := slices.Clone(s.Files)
	for _, r := range s.Iglu {
		for _, key := range slices.Sorted(maps.Keys(r.Schemas)) {
			files = append(files, r.Schemas[key])
		}
	}
	return files
}

func (l *loader) repository(n *yaml.Node) Repository {
	const instead = "name a variable in api_key_env"
	r := Repository{Line: n.Line}
	switch {
	case n.Kind == yaml.MappingNode:
		entries := l.options(n, "an Iglu registry", "iglu")
		l.require(entries, n.Line, "an Iglu registry", "url: https://iglu.example.com/api")
		for _, e := range entries {
			if e.key == "url" {
				r.URL = l.webAddress(e, instead)
			} else {
				r.APIKeyEnv = l.variable(e)
			}
		}
	case strings.Contains(l.text(n, "iglu"), "://"):
		r.URL = l.webAddress(entry{"iglu", n.Line, n}, instead)
	case l.err == nil:
		r.Schemas = l.igluFolder(n)
	}
	return r
}

func (l *loader) igluFolder(n *yaml.Node) map[string]SchemaFile {
	folder, schemas := path.Clean(n.Value), map[string]SchemaFile{}
	names, err := l.listSchemas(folder)
	if err != nil {
		l.failf(n.Line, "cannot read the Iglu folder %s: %v", folder, err)
	}
	for _, name := range names {
		if match := inIgluFolder().FindStringSubmatch(name); match != nil {
			text, err := l.readText(folder + "/" + name)
			if err != nil {
				l.failf(n.Line, "cannot read a schema: %v", err)
			}
			schemas[match[1]] = SchemaFile{URL: "iglu:" + match[1], Path: folder + "/" + name, Text: text}
		}
	}
	return schemas
}

// schemasOnDisk lists what may be schemas in a folder beside a contract.
func schemasOnDisk(file string) func(folder string) ([]string, error) {
	return func(folder string) (names []string, err error) {
		err = fs.WalkDir(os.DirFS(beside(file, folder)), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && name != "." && (entry.Name()[0] == '.' || strings.Count(name, "/") > 3) {
				return fs.SkipDir
			} else if err == nil && !entry.IsDir() {
				names = append(names, name)
			}
			return err
		})
		return names, err
	}
}

// schemas is schemasOnDisk for the files that a bundle carries.
func (b *bundle) schemas(folder string) (names []string, _ error) {
	for _, file := range slices.Sorted(maps.Keys(b.Files)) {
		if name, ok := strings.CutPrefix(file, folder+"/"); ok {
			names = append(names, name)
		}
	}
	return names, nil
}

// Locate returns where a file that the contract names is, as seen from the working folder.
func (c *Contract) Locate(name string) string { return beside(c.File, name) }

// schemaFiles reads a schema and the files that it refers to. A $ref that finds
// none is left to the compiler, which knows whether it is one and whether it needs a file.
func (l *loader) schemaFiles(n *yaml.Node) []SchemaFile {
	name := l.text(n, "json_schema")
	if strings.Contains(name, "://") || strings.HasPrefix(name, "iglu:") {
		l.failf(n.Line, "json_schema takes a file, and fetches none; for a registry, write `json_schema: {iglu: URL}`")
	}
	text, err := l.readText(name)
	if err != nil {
		l.failf(n.Line, "cannot read the JSON Schema: %v", err)
	}
	files := []SchemaFile{{schemaBase + url.PathEscape(path.Base(name)), name, text}}
	seen := map[string]bool{files[0].URL: true}
	for i := 0; i < min(len(files), maxSchemaFiles) && l.err == nil; i++ {
		from := files[i]
		document, own := from.decode()
		eachRef(document, own, true, func(target *url.URL) {
			if seen[target.String()] {
				return
			}
			if file, ok := l.referredFile(from.Path, own, target); ok {
				files, seen[file.URL] = append(files, file), true
			}
		})
	}
	return files
}

// decode returns the schema, which is nil if it is not JSON, and the URL at which its references begin.
func (f SchemaFile) decode() (document any, base *url.URL) {
	decoder := json.NewDecoder(strings.NewReader(f.Text))
	decoder.UseNumber()
	_ = decoder.Decode(&document) // the compiler reports it, with its line
	base, _ = url.Parse(f.URL)    // it was made of one
	object, _ := document.(map[string]any)
	return document, resolved(resolved(base, object["id"]), object["$id"])
}

// resolved returns the document that a reference leads to from base. What is no reference leads to base.
func resolved(base *url.URL, reference any) *url.URL {
	text, _ := reference.(string)
	if text, _, _ = strings.Cut(text, "#"); text != "" {
		if target, err := base.Parse(text); err == nil {
			return target
		}
	}
	return base
}

func eachRef(v any, base *url.URL, isRoot bool, visit func(target *url.URL)) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			eachRef(item, base, false, visit)
		}
	case map[string]any:
		if !isRoot {
			base = resolved(base, v["$id"])
		}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if target := resolved(base, v[key]); (key == "$ref" || key == "$dynamicRef") && target != base {
				visit(target)
			}
			eachRef(v[key], base, false, visit)
		}
	}
}

// referredFile finds the file that lies to another as target does to that one's URL. For
// another host's URL it takes a file of the same name, but only one that has that URL as its id.
func (l *loader) referredFile(from string, own, target *url.URL) (SchemaFile, bool) {
	name, err := filepath.Rel(path.Dir(own.Path), target.Path)
	isForeign := err != nil || own.Scheme != target.Scheme || own.Host != target.Host
	if isForeign {
		name = path.Base(target.Path)
	}
	for _, suffix := range []string{"", ".json", ".schema.json"} {
		file := SchemaFile{URL: schemaBase, Path: path.Join(path.Dir(from), name+suffix)}
		text, err := l.readText(file.Path)
		if file.Text = text; err != nil || file.Text == "" {
			continue
		}
		if _, id := file.decode(); !isForeign || id.String() == target.String() {
			file.URL = target.String()
			return file, true
		}
	}
	return SchemaFile{}, false
}
