package contract

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/internal/base/textfile"
)

// CSV is the key `csv`.
type CSV struct {
	// Separator is one byte, or empty. Header is set if files have none, and Null if a text stands for null.
	Separator string   `json:",omitempty"`
	Header    []string `json:",omitempty"`
	Null      string   `json:",omitempty"`
}

// ProtoFile is a .proto file or a descriptor set.
type ProtoFile struct {
	// Name is that by which others import it, and Path where it was read.
	Name    string
	Path    string `json:"-"`
	Content []byte
}

// IsText reports whether it is a .proto file.
func (f ProtoFile) IsText() bool { return strings.HasSuffix(f.Name, ".proto") }

// formatKeys has the formats for which each of some keys is.
var formatKeys = map[string][]Format{
	"schema": {Avro, Protobuf}, "reader_schema": {Avro}, "unions": {Avro}, "prefix": {Avro},
	"message": {Protobuf}, "csv": {CSVFormat}, "pattern": {Text},
}

// formatOptions reads the keys that depend on the format, once the fields are known.
func (l *loader) formatOptions(entries []entry) {
	c := l.contract
	for _, e := range entries {
		if formats := formatKeys[e.key]; formats != nil && !slices.Contains(formats, c.Format) {
			l.failf(e.line, "%s is for %s; add `format: %s`", e.key, formatNames[formats[0]], formats[0])
		}
		switch {
		case e.key == "schema" && c.Format == Protobuf:
			l.protoFiles(e)
		case e.key == "schema":
			c.Schemas = l.attachments(e)
		case e.key == "message":
			c.Message = strings.TrimPrefix(l.text(e.value, e.key), ".")
		case e.key == "csv":
			c.CSV = l.csv(e)
		case e.key == "pattern":
			c.Pattern = l.text(e.value, e.key)
			if _, err := regexp.Compile(c.Pattern); err != nil {
				l.failf(e.line, "cannot read the pattern: %v", err)
			}
		}
	}
	if e := find(entries, "prefix"); e != nil && !c.CanReadPrefix(c.Prefix) {
		l.failf(e.line, "the datums after the prefix need their writer's schema; add `schema: FILE`")
	}
	if c.Format == Protobuf && c.Protos == nil && c.Registry == "" {
		l.failf(c.FormatLine, "Protobuf needs `schema: FILE.proto` with `message: NAME`, or a `registry`")
	}
}

var formatNames = map[Format]string{Avro: "Avro", Protobuf: "Protobuf", CSVFormat: "CSV", Text: "text"}

func (l *loader) csv(e entry) *CSV {
	options := &CSV{}
	for _, option := range l.options(e.value, "csv", "csv") {
		switch {
		case option.key == "separator":
			options.Separator = strings.NewReplacer(`\t`, "\t", "tab", "\t").Replace(l.text(option.value, option.key))
			if len(options.Separator) != 1 || strings.ContainsAny(options.Separator, "\"\r\n\x00") {
				l.failf(option.line, `separator must be one character, such as ";" or tab`)
			}
		case option.key == "null":
			options.Null = option.value.Value // YAML takes a bare NULL for none
		case option.value.Kind == yaml.SequenceNode:
			for _, name := range l.list(option.value) {
				options.Header = append(options.Header, l.text(name, "a column's name"))
			}
		case !l.flag(option):
			for _, f := range l.contract.EventFields() {
				if len(f.From) > 0 && len(f.From[0]) > 0 && !slices.Contains(options.Header, f.From[0][0].Key) {
					options.Header = append(options.Header, f.From[0][0].Key)
				}
			}
		}
	}
	return options
}

var protoImport = regexp.MustCompile(`(?m)(?:^|;)\s*import\s+(?:public\s+|weak\s+)?["']([^"']+)["']`)

// protoFiles reads the files of `schema`, and all that they import from their own folders or those above.
// An import that is in none of them may be built in, so that is the compiler's to judge.
func (l *loader) protoFiles(e entry) {
	c := l.contract
	for _, item := range l.list(e.value) {
		name := path.Clean(l.text(item, e.key))
		content, err := l.readFile(name)
		if err != nil {
			l.failf(item.Line, "cannot read the schema: %v", err)
		}
		c.Protos = append(c.Protos, ProtoFile{path.Base(name), name, content})
	}
	for i := 0; i < len(c.Protos) && l.err == nil; i++ {
		for _, match := range protoImport.FindAllSubmatch(textfile.Decode(c.Protos[i].Content), -1) {
			if c.Protos[i].IsText() {
				l.importProto(string(match[1]), path.Dir(c.Protos[i].Path))
			}
		}
	}
}

func (l *loader) importProto(name, folder string) {
	c := l.contract
	for !slices.ContainsFunc(c.Protos, func(f ProtoFile) bool { return f.Name == name && path.Base(f.Path) != name }) {
		at := path.Join(folder, name)
		if i := slices.IndexFunc(c.Protos, func(f ProtoFile) bool { return f.Path == at }); i >= 0 {
			c.Protos[i].Name = name
			return
		} else if content, _ := l.readFile(at); len(content) > 0 { // else it may be further up
			c.Protos = append(c.Protos, ProtoFile{name, at, content})
			return
		} else if folder == path.Dir(folder) {
			return
		}
		folder = path.Dir(folder)
	}
}
