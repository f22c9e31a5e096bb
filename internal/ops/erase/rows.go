package erase

import (
	"bytes"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/schemas"
)

// rowMatcher finds the subject in rows of some fields. It is for one goroutine.
type rowMatcher struct {
	*Subject
	// places has the index of each wanted column, or -1, and searched the indexes of the columns with the user's text.
	places, searched []int
	key              []byte
}

func (s *Subject) inRowsOf(fields []iceberg.NestedField) *rowMatcher {
	m := &rowMatcher{Subject: s}
	for _, w := range s.columns {
		m.places = append(m.places,
			slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return strings.EqualFold(f.Name, w.field.Name) }))
	}
	for i, f := range fields {
		if s.texts != nil && !slices.Contains(contract.LineageColumns(), f.Name) {
			m.searched = append(m.searched, i)
		}
	}
	return m
}

// inEventsOf returns a matcher of the columns that Parse gives for a table's contract.
// A lookup need not answer as it once did, so its columns count only in the table.
func (s *Subject) inEventsOf(c *contract.Contract) *rowMatcher {
	m := s.inRowsOf(schemas.Facts(c).Fields[:len(c.Fields)+len(c.Added)])
	isLookedUp := func(i int) bool { return i >= len(c.EventFields()) && i < len(c.Fields) }
	m.searched = slices.DeleteFunc(m.searched, isLookedUp)
	for k, i := range m.places {
		if isLookedUp(i) {
			m.places[k] = -1
		}
	}
	return m
}

func (m *rowMatcher) hasValue(i int, vectors []*column.Vector, row int) bool {
	if m.places[i] < 0 {
		return false
	}
	m.key = vectors[m.places[i]].AppendKey(m.key[:0], row)
	return bytes.Equal(m.key, m.columns[i].key) || m.columns[i].hashed != nil && bytes.Equal(m.key, m.columns[i].hashed)
}

func (m *rowMatcher) matches(vectors []*column.Vector, row int) bool {
	for i := range m.places {
		if m.hasValue(i, vectors, row) {
			return true
		}
	}
	return slices.ContainsFunc(m.searched, func(i int) bool { return m.isInValue(vectors[i], row) })
}

func (s *Subject) isInValue(v *column.Vector, row int) bool {
	first, end := row, row+1
	switch {
	case v.IsNull(row):
		return false
	case v.Kind == column.Bytes || v.Kind == column.Constant:
		return s.hasText(v.Bytes(row))
	case v.Kind == column.Repeated:
		first, end = v.Items(row)
	}
	for item := first; item < end; item++ {
		if slices.ContainsFunc(v.Children, func(child *column.Vector) bool { return s.isInValue(child, item) }) {
			return true
		}
	}
	return false
}

// fieldsToRead returns the table's fields that may match, and some more.
func (s *Subject) fieldsToRead(all, more []iceberg.NestedField) []iceberg.NestedField {
	m, isRead := s.inRowsOf(all), map[int]bool{}
	for _, i := range slices.Concat(m.places, m.searched, []int{s.wrapperColumn(all)}) {
		if i >= 0 {
			isRead[all[i].ID] = true
		}
	}
	for _, f := range more {
		isRead[f.ID] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(f iceberg.NestedField) bool { return !isRead[f.ID] })
}
