package conform

import (
	"errors"
	"regexp"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// formats has those that the validator's own checks get wrong, by refusing valid values.
var formats = map[string]func(value any) error{
	"regex":        validateRegex,
	"uri-template": matching(`(?:` + templateLiteral + `|\{[+#./;?&=,!@|]?` + templateVariable + `(?:,` + templateVariable + `)*\})*`),
}

// These follow the grammar of RFC 6570.
const (
	percentEncoded   = `%[[:xdigit:]]{2}`
	templateLiteral  = `[^\x00-\x20"%<>\\^\x60{|}\x7f]|` + percentEncoded
	templateName     = `(?:\w|` + percentEncoded + `)+`
	templateVariable = templateName + `(?:\.` + templateName + `)*(?::[1-9]\d{0,3}|\*)?`
)

var errNotOfFormat = errors.New("not of the format")

func matching(grammar string) func(any) error {
	pattern := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:` + grammar + `)$`) })
	return func(value any) error {
		if text, isText := value.(string); isText && !pattern().MatchString(text) {
			return errNotOfFormat
		}
		return nil
	}
}

// futureHost matches an address of a later IP version, which RFC 3986 allows and Go's net/url does not.
var futureHost = regexp.MustCompile(`\[[vV][[:xdigit:]]+\.[\w.~!$&'()*+,;=:-]+\]`)

// mendFormat works on the compiled schema, since the compiler does not let "regex" be replaced.
func mendFormat(part *jsonschema.Schema) {
	switch own := part.Format; {
	case own == nil:
	case formats[own.Name] != nil:
		part.Format = &jsonschema.Format{Name: own.Name, Validate: formats[own.Name]}
	case strings.HasPrefix(own.Name, "uri") || strings.HasPrefix(own.Name, "iri"):
		part.Format = &jsonschema.Format{Name: own.Name, Validate: func(value any) error {
			err := own.Validate(value)
			if text, isText := value.(string); err != nil && isText {
				return own.Validate(futureHost.ReplaceAllLiteralString(text, "[::1]"))
			}
			return err
		}}
	}
}
