package deadletter

import (
	"slices"
	"sort"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake/tables"
	"github.com/sluice/sluice/schemas"
)

// rememberedReplays is how many replays a dead letter names. A replay that plans
// again, after losing a race, passes over the letters that name it.
const rememberedReplays = 8

// Amender applies the amendments of one dead-letter file, a column at a time.
type Amender struct {
	// Amendments are in the order of their rows.
	Amendments []failure.Amendment

	spare []*column.Vector
}

func (a *Amender) within(first, end int64) []failure.Amendment {
	all := a.Amendments
	all = all[sort.Search(len(all), func(i int) bool { return all[i].End > first }):]
	return all[:sort.Search(len(all), func(i int) bool { return all[i].First >= end })]
}

func changes(c *failure.Change, index int) bool {
	switch index {
	case tables.Attempts, tables.Replays:
		return c.Replay != ""
	case tables.Status, tables.ResolvedTime, tables.Resolution:
		return c.Status != ""
	case tables.ErrorType, tables.ErrorMessage, tables.Problems, tables.Fingerprint, tables.Route, tables.ContractVersion:
		return c.Diagnosis != nil
	}
	return false
}

// Columns lists those that change in the rows from first up to end.
func (a *Amender) Columns(first, end int64) (columns []int) {
	amendments := a.within(first, end)
	for index := range tables.Route + 1 {
		if slices.ContainsFunc(amendments, func(m failure.Amendment) bool { return changes(m.Change, index) }) {
			columns = append(columns, index)
		}
	}
	return columns
}

// Amend takes the vectors of the rows from first on, and puts new ones in the place of those that change.
func (a *Amender) Amend(vectors []*column.Vector, first int64, rows int) {
	if a.spare == nil {
		a.spare = column.ForFields(schemas.DeadLetters().Fields)
	}
	end := first + int64(rows)
	amendments := a.within(first, end)
	for _, index := range a.Columns(first, end) {
		old, out, row := vectors[index], a.spare[index], 0
		out.Reset()
		for _, m := range amendments {
			if !changes(m.Change, index) {
				continue
			}
			for ; int64(row) < m.First-first; row++ {
				out.AppendRow(old, row)
			}
			stop := int(min(m.End, end) - first)
			if row == 0 && stop == rows && out.Kind == column.Bytes && changedText(m.Change, index) != "" {
				out.Kind, out.Data = column.Constant, append(out.Data, changedText(m.Change, index)...)
			} else {
				appendChanged(out, old, index, m.Change, row, stop)
			}
			row = stop
		}
		for ; row < rows; row++ {
			out.AppendRow(old, row)
		}
		vectors[index], a.spare[index] = out, old
	}
}

func appendChanged(out, old *column.Vector, index int, c *failure.Change, row, end int) {
	switch index {
	case tables.Attempts:
		for ; row < end; row++ {
			out.AppendInt(old.Ints[row] + 1)
		}
	case tables.Replays:
		for ; row < end; row++ {
			first, last := old.Items(row)
			for item := max(first, last+1-rememberedReplays); item < last; item++ {
				out.Children[0].AppendRow(old.Children[0], item)
			}
			out.Children[0].AppendString(c.Replay)
			out.EndItems()
		}
	case tables.ResolvedTime:
		for at := c.Time.UnixMicro(); row < end; row++ {
			out.AppendInt(at)
		}
	case tables.Problems:
		for ; row < end; row++ {
			appendProblems(out, c.Diagnosis.Problems)
		}
	default:
		for text := changedText(c, index); row < end; row++ {
			tables.AppendText(out, text)
		}
	}
}

func changedText(c *failure.Change, index int) string {
	switch index {
	case tables.Status:
		return string(c.Status)
	case tables.Resolution:
		return c.Resolution
	case tables.ErrorType:
		return string(c.Diagnosis.Type)
	case tables.ErrorMessage:
		return c.Diagnosis.Message
	case tables.Fingerprint:
		return c.Diagnosis.Fingerprint
	case tables.Route:
		return c.Diagnosis.Route
	}
	return c.ContractVersion
}
