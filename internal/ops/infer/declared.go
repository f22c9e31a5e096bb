package infer

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/contract"
)

// maxDeclared bounds the fields of a schema whose parts each stand in many places.
const maxDeclared = 5000

// declared is the contract of a schema, of which the keys name the file.
func declared(o Options, what string, fields []*field, hasMoreKeys bool) string {
	if fields == nil {
		fields = []*field{{Field: contract.Field{
			Name: "event", Type: contract.JSON, From: []contract.Path{{}},
		}, notes: []string{"the schema names no keys"}}}
	}
	var out strings.Builder
	fmt.Fprintf(&out, "# Made from %s. Its path may also start at this contract's folder.\n", what)
	o.write(&out)
	writeFields(&out, fields, hasMoreKeys)
	return out.String()
}

// named makes the field that of a key, and returns the names that are then taken.
func (f *field) named(key string, taken []string) []string {
	f.Name, f.From = contract.NameFor(key, taken), []contract.Path{{{Key: key}}}
	return append(taken, f.Name)
}

func (f *field) is(t contract.Type, why string) { f.Type, f.notes = t, append(f.notes, why) }
