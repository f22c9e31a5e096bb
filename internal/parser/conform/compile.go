package conform

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/contract"
)

// mistake is what is wrong with a schema, and where.
type mistake struct {
	file    contract.SchemaFile
	offset  int
	message string
	// cause is the error of a file that could not be had.
	cause error
}

func (m *mistake) in(c *contract.Contract) error {
	text := m.file.Text[:min(m.offset, len(m.file.Text))]
	return &contract.Error{File: c.Locate(m.file.Path), Line: 1 + strings.Count(text, "\n"), Message: m.message}
}

var errNoSchema = errors.New("no such schema")

// loader gives the compiler its documents. It is all that the compiler can reach.
type loader struct {
	find func(address string) (contract.SchemaFile, error)
	// loaded has each file under the address that it was asked for by.
	loaded  []contract.SchemaFile
	mistake *mistake
}

// igluDialect is in the $schema of Iglu's schemas, which are draft 4 with a key `self`.
const igluDialect = "/com.snowplowanalytics.self-desc/schema/jsonschema/"

func (l *loader) Load(address string) (any, error) {
	file, err := l.find(address)
	if err != nil {
		return nil, err
	}
	file.URL = address
	l.loaded = append(l.loaded, file)
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(file.Text), new(json.RawMessage))); ok {
		l.mistake = &mistake{file: file, offset: max(0, int(syntax.Offset)-1), message: "not valid JSON: " + syntax.Error()}
		return nil, syntax
	}
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(file.Text))
	if number := farNumber(document); number != "" {
		l.mistake = &mistake{file: file, offset: strings.Index(file.Text,
			number), message: fmt.Sprintf("a schema's numbers may have up to %d digits, and as large an exponent", maxDigits)}
		return nil, strconv.ErrRange
	}
	if object, ok := document.(map[string]any); ok {
		if dialect, _ := object["$schema"].(string); strings.Contains(dialect, igluDialect) {
			object["$schema"] = jsonschema.Draft4.String()
		}
	}
	return document, err
}

func farNumber(value any) (number string) {
	switch value := value.(type) {
	case json.Number:
		if _, exponent, ok := split(string(value)); !ok || exponent > maxDigits || exponent < -maxDigits {
			return string(value)
		}
	case map[string]any:
		return farNumber(slices.Collect(maps.Values(value)))
	case []any:
		for i := 0; i < len(value) && number == ""; i++ {
			number = farNumber(value[i])
		}
	}
	return number
}

func compile(address string, draft *jsonschema.Draft, find func(string) (contract.SchemaFile, error)) (*schema, *mistake) {
	l, compiler := &loader{find: find}, jsonschema.NewCompiler()
	compiler.UseLoader(l)
	compiler.DefaultDraft(draft)
	compiler.UseRegexpEngine(compilePattern)
	compiler.AssertFormat()
	root, err := compiler.Compile(address)
	switch {
	case err == nil:
		return guarded(root), nil
	case l.mistake != nil:
		return nil, l.mistake
	}
	return nil, l.explain(err)
}

func compileFile(c *contract.Contract) (*schema, error) {
	files := c.JSONSchema.Files
	s, m := compile(files[0].URL, jsonschema.Draft2020, func(address string) (contract.SchemaFile, error) { return fileAt(files, address) })
	if m != nil {
		return nil, m.in(c)
	}
	return s, nil
}

func fileAt(files []contract.SchemaFile, address string) (contract.SchemaFile, error) {
	if i := slices.IndexFunc(files, func(f contract.SchemaFile) bool { return f.URL == address }); i >= 0 {
		return files[i], nil
	}
	return contract.SchemaFile{}, errNoSchema
}

// explain finds the place of the compiler's error.
func (l *loader) explain(err error) *mistake {
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if e, ok := errors.AsType[*jsonschema.ValidationError](invalid.Err); ok {
			e = deepest(e)
			address, pointer, _ := strings.Cut(invalid.URL, "#")
			file, _ := fileAt(l.loaded, address)
			tokens := append(tokensOf(pointer), e.InstanceLocation...)
			return &mistake{file: file, offset: offsetOf(file.Text, tokens), message: fmt.Sprintf("not a valid JSON Schema at /%s: %s",
				strings.Join(tokens, "/"), e.ErrorKind.LocalizedString(message.NewPrinter(language.English)))}
		}
	}
	if missing, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		name := missing.URL[strings.LastIndexByte(missing.URL, '/')+1:]
		m := l.mentioning(name, fmt.Sprintf(
			"cannot find the schema %s, which is never fetched; put its file beside this one, and refer to it by that name", name))
		m.cause = missing.Err
		return m
	}
	if missing, ok := errors.AsType[*jsonschema.JSONPointerNotFoundError](err); ok {
		_, pointer, _ := strings.Cut(missing.URL, "#")
		return l.mentioning("#"+pointer+`"`, "the reference #"+pointer+" leads nowhere")
	}
	if missing, ok := errors.AsType[*jsonschema.AnchorNotFoundError](err); ok {
		_, anchor, _ := strings.Cut(missing.Reference, "#")
		return l.mentioning("#"+anchor+`"`, "the reference #"+anchor+" leads nowhere")
	}
	text := err.Error()
	for _, file := range l.loaded {
		text = strings.ReplaceAll(text, file.URL, file.Path)
	}
	return l.mentioning("", "not a valid JSON Schema: "+text)
}

// mentioning puts a mistake where some text first stands, or else at the start of the last file.
func (l *loader) mentioning(text, what string) *mistake {
	m := &mistake{message: what}
	for _, m.file = range l.loaded {
		if at := strings.Index(m.file.Text, text); at > 0 {
			m.offset = at
			break
		}
	}
	return m
}

// deepest returns the cause that says most nearly where a schema is wrong.
func deepest(e *jsonschema.ValidationError) *jsonschema.ValidationError {
	best := e
	for i, cause := range e.Causes {
		if cause = deepest(cause); i == 0 || len(cause.InstanceLocation) > len(best.InstanceLocation) {
			best = cause
		}
	}
	return best
}

// tokensOf reads a JSON Pointer as it stands in a URL.
func tokensOf(pointer string) []string {
	tokens := strings.Split(pointer, "/")[1:]
	for i, token := range tokens {
		if plain, err := url.PathUnescape(token); err == nil {
			tokens[i] = strings.ReplaceAll(strings.ReplaceAll(plain, "~1", "/"), "~0", "~")
		}
	}
	return tokens
}

// offsetOf returns where a pointer's value begins, or the nearest one around it.
func offsetOf(text string, tokens []string) int {
	data := []byte(text)
	if !jsonscan.Valid(data) {
		return 0
	}
	at := jsonscan.ValueAt(data, 0)
	for _, token := range tokens {
		if outer := at; outer.Kind == jsonscan.Object {
			for key, member := range jsonscan.Members(data, outer) {
				if name, _ := key.Text(data, new([]byte)); string(name) == token {
					at = member
				}
			}
		} else if outer.Kind == jsonscan.Array {
			for index, element := range jsonscan.Elements(data, outer) {
				if strconv.Itoa(index) == token {
					at = element
				}
			}
		}
	}
	return int(at.Start)
}
