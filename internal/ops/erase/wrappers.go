package erase

import (
	"encoding/json"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser"
)

// The other events of an envelope have a copy of its wrapper, which may name the subject. They stay, and lose that copy.

// isInWrapper reports whether the copy of a wrapper has a wanted value under a key like its field's.
func (s *Subject) isInWrapper(wrapper []byte) bool { return s.mentionIn(wrapper) >= keyed }

// wrapperColumn returns the place of the column with copies of wrappers, or -1.
func (s *Subject) wrapperColumn(fields []iceberg.NestedField) int {
	if !slices.ContainsFunc(s.columns, func(w wanted) bool { return w.isWrapped }) {
		return -1
	}
	return slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return f.Name == contract.UnknownColumn })
}

// withoutWrapper returns a fact's unread keys less the copy of a wrapper that names the subject, or nil if they have none.
func (s *Subject) withoutWrapper(unread []byte) []byte {
	if !s.isInWrapper(unread) || !json.Valid(unread) {
		return nil
	}
	wrapper, ok := parser.WrapperIn(unread)
	if !ok || !s.isInWrapper(wrapper.In(unread)) {
		return nil
	}
	return slices.Concat(unread[:wrapper.Start], []byte(parser.Omitted), unread[wrapper.End:])
}

// clearWrappers takes those copies out of some rows of a table's fields.
func (s *Subject) clearWrappers(fields []iceberg.NestedField, rows []*column.Vector) {
	i := s.wrapperColumn(fields)
	if i < 0 {
		return
	}
	cleared := column.For(fields[i].Type)
	for row := range rows[i].Len() {
		if unread := s.withoutWrapper(rows[i].Bytes(row)); unread != nil {
			cleared.AppendBytes(unread)
		} else {
			cleared.AppendRow(rows[i], row)
		}
	}
	rows[i] = cleared
}
