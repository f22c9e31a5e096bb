package console

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/stream"
)

// unreadKey is drift, with the line under `fields` that would read it. A key within a list or a map has none.
type unreadKey struct {
	stream.UnreadKey
	Field string `json:"field,omitempty"`
}

func driftOf(opened *stream.Stream) ([]unreadKey, error) {
	keys, err := opened.UnreadKeys()
	shown, fields := []unreadKey{}, opened.Contract.AllFields()
	for _, k := range keys[:min(len(keys), groupsShown)] {
		own := unreadKey{UnreadKey: k}
		if f := fieldFor(k, fields); f != nil {
			own.Field, fields = f.YAML(), append(fields, *f)
		}
		own.Path = display.Escape(k.Path)
		shown = append(shown, own)
	}
	return shown, err
}

// fieldFor returns a new field, or else the one whose key this seems to have replaced, with both keys.
func fieldFor(k stream.UnreadKey, fields []contract.Field) *contract.Field {
	path, err := contract.ParsePath(k.Path)
	if err != nil || len(path) == 0 || k.IsWildcard() {
		return nil
	}
	if at := contract.IndexOf(fields, k.LooksLike); at >= 0 && len(path) == 1 {
		f := fields[at]
		f.From = append(slices.Clone(f.From), path)
		return &f
	}
	name := cmp.Or(contract.RouteName(path.Spelling()), "key")
	for contract.IndexOf(fields, name) >= 0 {
		name += "_"
	}
	return &contract.Field{
		Name: name, Type: contract.Type(cmp.Or(k.Type, string(contract.JSON))), From: []contract.Path{path}, Optional: true,
	}
}
