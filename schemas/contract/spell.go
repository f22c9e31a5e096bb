package contract

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Paths returns where a field is read from. An item of a list or map has no
// path unless it names one: it is the value itself.
func (f *Field) Paths() []Path {
	if f.From == nil && f.Meta == "" {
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
	case strconv.CanBackquote(text) && strings.ContainsAny(text, `"\`) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }):
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return strconv.Quote(text)
}

// Options spells all but the field's `of` and `fields`, each as key: value.
func (f *Field) Options() []string {
	options := []string{"type: " + Scalar(f.TypeName())}
	var paths []string
	for _, path := range f.From {
		paths = append(paths, Scalar(strings.TrimPrefix(path.String(), "$.")))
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
		{"meta", f.Meta}, {"unit", f.Unit}, {"layout", f.Layout}, {"zone", f.Zone}, {"min", instant(f.Min)}, {"max", instant(f.Max)}, {"round", f.Round}, {"encoding", f.Encoding},
	} {
		if option[1] != "" {
			options = append(options, option[0]+": "+Scalar(option[1]))
		}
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
