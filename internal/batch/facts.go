package batch

import (
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/contract"
)

// Facts is a batch of good events, by table.
type Facts struct {
	Stamp
	// Tables has those that got a row.
	Tables []Rows
	// Order has the place of each fact in turn. It is empty for a contract without routes, whose facts are the rows of its table.
	Order []Place
}

// Rows is some facts of one table, by column.
type Rows struct {
	Table string
	// Added is the table's additions as the rows have them, or nil.
	Added   *contract.Additions
	Len     int
	Columns []*column.Vector
}

// Place says which of a batch's tables has a fact, and in which row.
type Place struct{ Table, Row int32 }

// Len counts the facts.
func (f *Facts) Len() (n int) {
	for i := range f.Tables {
		n += f.Tables[i].Len
	}
	return n
}

// At finds the fact that came n-th.
func (f *Facts) At(n int) (rows *Rows, row int) {
	if len(f.Order) == 0 {
		return &f.Tables[0], n
	}
	return &f.Tables[f.Order[n].Table], int(f.Order[n].Row)
}

// TableChange is one thing that a run did to a table's columns, partitioning or properties, or that a dry run would do.
type TableChange struct {
	Table  string `json:"table"`
	Change string `json:"change"`
}
