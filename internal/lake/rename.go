package lake

import (
	"cmp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
)

// rename gives the columns of one struct the names that a layout has for them now. Their ids stay, and so do their values.
func (e *evolution) rename(has, wants []iceberg.NestedField, path []string) []iceberg.NestedField {
	renamed, find := slices.Clone(has), byName(has)
	for _, want := range wants {
		c := Column{want, append(slices.Clone(path), want.Name)}
		earlier, isRenamed := e.layout.Renamed[c.Name()]
		old, taken := find(earlier), find(want.Name)
		if taken < 0 && !isRenamed {
			e.refuseFormerName(c, wants)
		}
		if !isRenamed || old < 0 {
			continue
		}
		oldName := strings.Join(append(slices.Clone(path), has[old].Name), ".")
		switch {
		case taken < 0:
			renamed[old].Name, e.renamed[oldName] = want.Name, c.Name()
			e.changef("rename the column %s to %s", oldName, want.Name)
		case !e.table.WasNamed(has[taken].ID, earlier): // else an older contract has added the old name again
			e.conflict = cmp.Or(e.conflict, &Conflict{
				Column: c.Path, Problem: "exists already, so " + oldName + " cannot get its name",
				Advice: "drop the new column with your engine, or remove renamed_from",
			})
		}
	}
	return renamed
}

// renamedPrefix and a column's former name make the property that has the name which sluice gave it.
const renamedPrefix = "sluice.renamed."

// refuseFormerName keeps a contract that was rolled back from splitting a renamed column in two.
func (e *evolution) refuseFormerName(c Column, wants []iceberg.NestedField) {
	now := e.table.Properties()[renamedPrefix+c.Name()]
	name := now[strings.LastIndexByte(now, '.')+1:]
	if now != "" && e.table.HasColumn(now) && byName(wants)(name) < 0 {
		e.conflict = cmp.Or(e.conflict, &Conflict{
			Column: c.Path, Problem: "has been renamed to " + name,
			Advice: "to rename it back, give the field `renamed_from: " + name + "`",
		})
	}
}

// HasColumn reports whether the table has a column of a dotted name, in any case.
func (t *Table) HasColumn(name string) bool {
	_, has := t.Schema().FindFieldByNameCaseInsensitive(name)
	return has
}

// WasNamed reports whether a column had a name in any of the table's schemas.
func (t *Table) WasNamed(id int, name string) bool {
	return slices.ContainsFunc(t.Metadata().Schemas(), func(s *iceberg.Schema) bool {
		f, had := s.FindFieldByID(id)
		return had && strings.EqualFold(f.Name, name)
	})
}

// carriedOver returns the properties that record renames, and those that name a renamed column, under its new name.
// One may hide the column's values.
func carriedOver(properties iceberg.Properties, renamed map[string]string) iceberg.Properties {
	carried := iceberg.Properties{}
	for old, name := range renamed {
		carried[renamedPrefix+old] = name
	}
	for key, value := range properties {
		if !strings.HasPrefix(key, "write.") {
			continue
		}
		prefix, column, _ := strings.Cut(key, ".column.")
		for old, name := range renamed {
			if rest, isWithin := strings.CutPrefix(column+".", old+"."); isWithin {
				carried[strings.TrimSuffix(prefix+".column."+name+"."+rest, ".")] = value
			}
		}
	}
	return carried
}

func (e *evolution) renamedColumns(schema *iceberg.Schema) (columns []Column) {
	for _, name := range e.renamed {
		f, _ := schema.FindFieldByName(name)
		columns = append(columns, Column{f, strings.Split(name, ".")})
	}
	return columns
}

// BarredNames lists the dotted names that no new column may have: those of partition fields, and of columns before a rename.
func (t *Table) BarredNames() (names []string) {
	spec := t.Spec()
	for _, f := range spec.Fields() {
		if !t.HasColumn(f.Name) {
			names = append(names, f.Name)
		}
	}
	for key := range t.Properties() {
		if name, isRenamed := strings.CutPrefix(key, renamedPrefix); isRenamed {
			names = append(names, name)
		}
	}
	return names
}

// HasLostColumns reports whether an earlier schema had a column that the current one lacks.
func (t *Table) HasLostColumns() bool {
	current := t.Schema()
	return slices.ContainsFunc(t.Metadata().Schemas(), func(earlier *iceberg.Schema) bool {
		return slices.ContainsFunc(earlier.FieldIDs(), func(id int) bool {
			_, has := current.FindFieldByID(id)
			return !has
		})
	})
}

// ColumnAt finds a field by the names of its path, in any case.
func (t *Table) ColumnAt(path []string) (f iceberg.NestedField, exists bool) {
	fields := t.Schema().Fields()
	for _, name := range path {
		i := slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return strings.EqualFold(f.Name, name) })
		if i < 0 {
			return f, false
		}
		f, fields = fields[i], nil
		if nested, isNested := f.Type.(iceberg.NestedType); isNested {
			fields = nested.Fields()
		}
	}
	return f, true
}
