package entity

import (
	"testing"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/schemas"
)

func TestStatesSortAsTheirOrderColumnDoes(t *testing.T) {
	c, err := contract.Parse("c.yaml",
		"name: s\ntables: {facts: a.f, dead_letters: a.d}\nfields: {id: string, at: double}\nentity: {key: [id], order: at}")
	if err != nil {
		t.Fatal(err)
	}
	columns, entities := column.ForFields(schemas.Facts(c).Fields), NewEntities(c)
	var last State
	for row, at := range []float64{-2, -0.5, 0, 0.5, 1e9} {
		columns[0].AppendString("a")
		columns[1].AppendDouble(at)
		state := entities.StateOf(columns, row)
		if state.Order <= last.Order || row > 0 && state.Key != last.Key {
			t.Errorf("%v is not a later state of the same entity", at)
		}
		last = state
	}
}
