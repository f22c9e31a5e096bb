// Package cloudevent gives a CloudEvent in binary mode its structured form.
package cloudevent

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/base/jsonscan"
)

// MediaType returns that of a Content-Type, in lower case.
func MediaType(contentType string) string {
	mediaType, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	return strings.TrimSpace(mediaType)
}

// IsStructured reports whether a Content-Type is that of a whole event, or of a batch.
func IsStructured(contentType string) bool {
	return strings.HasPrefix(MediaType(contentType), "application/cloudevents")
}

// AppendStructured appends an event's JSON. Data that is not the JSON which its type says stays as it is, so the event is not JSON either.
func AppendStructured(out []byte, attributes map[string]string, contentType string, data []byte) []byte {
	start := len(out)
	out = append(out, '{')
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		if name != "data" && name != "data_base64" && (name != "datacontenttype" || contentType == "") {
			out = jsonscan.AppendQuoted(jsonscan.AppendKey(out, name), []byte(attributes[name]))
		}
	}
	if contentType != "" {
		out = jsonscan.AppendQuoted(jsonscan.AppendKey(out, "datacontenttype"), []byte(contentType))
	}
	switch mediaType := MediaType(contentType); {
	case len(data) == 0:
	case strings.HasSuffix(mediaType, "json") || mediaType == "" && jsonscan.Valid(data):
		out = append(jsonscan.AppendKey(out, "data"), data...)
		if !jsonscan.Valid(data) && jsonscan.Valid(append(out[start:], '}')) { // it would add keys to the event
			return out
		}
	case (strings.HasPrefix(mediaType, "text/") || strings.HasSuffix(mediaType, "xml")) && utf8.Valid(data):
		out = jsonscan.AppendQuoted(jsonscan.AppendKey(out, "data"), data)
	default:
		out = append(base64.StdEncoding.AppendEncode(append(jsonscan.AppendKey(out, "data_base64"), '"'), data), '"')
	}
	return append(out, '}')
}
