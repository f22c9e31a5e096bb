package current

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
)

// recordPrefix and the name of a current state make a property of its fact table. So an erasure finds each, also one that
// its contract no longer has, or that is another stream's.
const recordPrefix = "sluice.current-state."

// record is all that it takes to update a current state.
type record struct {
	contract.Current
	IsMirror, TakesTombstones bool
}

func (v *view) record(ctx context.Context) error {
	own := record{*v.Current, v.isMirror, v.Contract.TakesTombstones()}
	own.Line = 0
	text, _ := json.Marshal(own) // it holds only texts
	if key := recordPrefix + v.Table.Table; v.facts.Properties()[key] != string(text) {
		return v.facts.SetProperties(ctx, iceberg.Properties{key: string(text)})
	}
	return nil
}

// RecordedIn returns the current states that were ever made of a fact table, as each was last defined. Their tables may be gone.
func RecordedIn(facts *lake.Table, like Table) (all []*Table) {
	for _, key := range slices.Sorted(maps.Keys(facts.Properties())) {
		var r record
		if !strings.HasPrefix(key, recordPrefix) || json.Unmarshal([]byte(facts.Properties()[key]), &r) != nil {
			continue
		}
		t := like
		t.Current, t.Contract = &r.Current, &contract.Contract{
			File: "the definition of " + r.Table, Tables: contract.Tables{Facts: facts.Name},
		}
		if r.IsMirror {
			t.Contract.Mirror = &contract.Mirror{}
		}
		if r.TakesTombstones {
			t.Contract.Fields = []contract.Field{{Name: contract.TombstoneColumn, Type: contract.Boolean, Meta: contract.MetaTombstone}}
		}
		all = append(all, &t)
	}
	return all
}
