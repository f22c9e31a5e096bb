package current

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
	"github.com/sluice/sluice/schemas"
)

// view is a current state, with one version of its facts.
type view struct {
	*Table
	facts *lake.Table
	// layout has the fact table's columns, and not the contract's, so that a process with an older contract drops no value.
	layout     tables.Layout
	definition string
	isMirror   bool
	// keyAt has the places of the key's columns in the layout.
	keyAt []int
}

func (t *Table) view(ctx context.Context) (*view, error) {
	facts, err := t.Lake.Load(ctx, t.Contract.Tables.Facts)
	if err != nil {
		return nil, err
	}
	v := &view{Table: t, facts: facts, isMirror: t.Contract.Mirror != nil}
	own := schemas.Facts(t.Contract)
	v.layout = tables.Layout{Partition: t.Partition, Private: own.Private, Renamed: own.Renamed}
	v.layout.Fields = slices.DeleteFunc(slices.Clone(facts.Schema().Fields()),
		func(f iceberg.NestedField) bool { return v.leavesOut(f.Name) })

	definition := fmt.Sprint(facts.UUID(), v.isMirror, t.HasLineage, t.Contract.TakesTombstones(), len(t.Key))
	for i, name := range slices.Concat(t.Key, t.Order) {
		at := indexOf(v.layout.Fields, name)
		if at < 0 {
			return nil, fault.Permanentf("%s has no column %s yet, which %s needs; run an ingest", facts.Name, name, t.Table)
		} else if i < len(t.Key) {
			v.keyAt = append(v.keyAt, at)
		}
		definition += fmt.Sprint(" ", v.layout.Fields[at].ID)
	}
	if t.Deleted != nil {
		definition += " " + t.Deleted.Text
	}
	v.definition = fmt.Sprintf("%016x", xxh3.HashString(definition))
	return v, nil
}

// leavesOut reports whether a column of the facts says something of the event, and nothing of the state.
func (v *view) leavesOut(name string) bool {
	ofChange := []string{contract.OpColumn, contract.TimeColumn, contract.PositionColumn, contract.UnavailableColumn}
	return name == contract.TombstoneColumn || name == contract.SourceKeyColumn || v.isMirror && slices.Contains(ofChange, name) ||
		!v.HasLineage && slices.Contains(contract.LineageColumns(), name)
}

func indexOf(fields []iceberg.NestedField, name string) int {
	return slices.IndexFunc(fields, func(f iceberg.NestedField) bool { return strings.EqualFold(f.Name, name) })
}

// selection gathers the columns to read of a table.
type selection struct {
	table  *lake.Table
	fields []iceberg.NestedField
}

// add returns the place of a column among the fields. One that the table lacks is all null, and of a type.
func (s *selection) add(name string, ifLacking iceberg.Type) int {
	if indexOf(s.fields, name) < 0 {
		f, exists := s.table.Schema().FindFieldByNameCaseInsensitive(name)
		if !exists {
			f = tables.Optional(name, ifLacking)
		}
		s.fields = append(s.fields, f)
	}
	return indexOf(s.fields, name)
}

func (s *selection) addAll(names []string) (places []int) {
	for _, name := range names {
		places = append(places, s.add(name, iceberg.PrimitiveTypes.String))
	}
	return places
}

// key is the hash of a row's key. The index has nothing else of it.
type key = xxh3.Uint128

func keyOf(vectors []*column.Vector, places []int, row int, scratch *[]byte) key {
	*scratch = (*scratch)[:0]
	for _, at := range places {
		*scratch = vectors[at].AppendKey(*scratch, row)
	}
	return xxh3.Hash128(*scratch)
}

// allFacts lists the fact files, the oldest first.
func (v *view) allFacts(ctx context.Context, snapshotID int64) (tasks []lake.Task, err error) {
	if snapshotID != 0 {
		tasks, err = v.facts.Tasks(ctx, nil, table.WithSnapshotID(snapshotID))
	}
	slices.SortStableFunc(tasks, lake.ByArrival)
	return tasks, err
}
