package contract

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
)

// Paths returns where a field is read from. An item of a list or map has no
// path unless it names one: it is the value itself.
func (f *Field) Paths() []Path {
	if f.From == nil && f.Meta == "" && !f.IsAbsent {
		return []Path{{}}
	}
	return f.From
}

var (
	plainScalar = regexp.MustCompile(`^[A-Za-z_][\w./-]*$`)
	yamlWords   = []string{"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
)

// Scalar spells a text so that YAML reads it back as that, also within {} and [].
func Scalar(text string) string {
	switch {
	case plainScalar.MatchString(text) && !slices.Contains(yamlWords, strings.ToLower(text)):
		return text
	case strconv.CanBackquote(text) && strings.ContainsAny(text, `"\`) &&
		!strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }):
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return strconv.Quote(text)
}

// Quote spells a string for JSON, jq and a path. It escapes all that a terminal would not show, so it can be copied from one.
func Quote(text string) string {
	out := []byte{'"'}
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			out = append(out, '\\', byte(r))
		case strings.ContainsRune("\n\r\t", r):
			out = append(out, strings.Trim(strconv.QuoteRune(r), "'")...)
		case strconv.IsPrint(r):
			out = append(out, string(r)...)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		}
	}
	return string(out) + `"`
}

// Spelling is the path as a `from` has it, which ParsePath reads back whatever its keys are.
func (p Path) Spelling() (text string) {
	for i, step := range p {
		part := step.String()
		if !step.IsIndex && (part[0] == '[' || i == 0 && step.Key == "$") {
			part = "[" + Quote(step.Key) + "]"
		}
		text += part
	}
	return cmp.Or(strings.TrimPrefix(text, "."), "$")
}

// Options spells all but the field's `of` and `fields`, each as key: value.
func (f *Field) Options() []string {
	options := []string{"type: " + Scalar(f.TypeName())}
	var paths []string
	for _, path := range f.From {
		paths = append(paths, Scalar(path.Spelling()))
	}
	if len(paths) > 1 {
		options = append(options, "from: ["+strings.Join(paths, ", ")+"]")
	} else if len(paths) == 1 && (f.Name == "" || !slices.Equal(f.From[0], Path{{Key: f.Name}})) {
		options = append(options, "from: "+paths[0])
	}
	instant := func(t *time.Time) string {
		if t == nil {
			return ""
		}
		return t.Format(time.RFC3339Nano)
	}
	for _, option := range [][2]string{
		{"renamed_from", f.RenamedFrom}, {"meta", strings.TrimPrefix(f.Meta, MetaCompute)}, {"compute", f.Compute},
		{"unit", f.Unit}, {"layout", f.Layout}, {"zone", f.Zone},
		{"min", instant(f.Min)}, {"max", instant(f.Max)}, {"round", f.Round}, {"encoding", f.Encoding},
	} {
		if option[1] != "" {
			options = append(options, option[0]+": "+Scalar(option[1]))
		}
	}
	if f.HashWith != "" {
		options = append(options, "hash: {secret_env: "+Scalar(f.HashWith)+"}")
	} else if f.Private {
		options = append(options, "private: true")
	}
	if f.Exact {
		options = append(options, "exact: true")
	}
	if f.Optional {
		options = append(options, "optional: true")
	}
	if f.Default != "" {
		options = append(options, "default: "+f.Default)
	}
	return options
}

// YAML spells the field on one line, as a contract has it.
func (f *Field) YAML() string {
	name, options := Scalar(cmp.Or(f.Name, "of")), f.Options()
	if f.Of != nil {
		options = append(options, f.Of.YAML())
	}
	var inner []string
	for i := range f.Fields {
		inner = append(inner, f.Fields[i].YAML())
	}
	if inner != nil {
		options = append(options, "fields: {"+strings.Join(inner, ", ")+"}")
	}
	if len(options) == 1 {
		return name + ": " + f.TypeName()
	}
	return name + ": {" + strings.Join(options, ", ") + "}"
}
