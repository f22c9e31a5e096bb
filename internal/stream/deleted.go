package stream

import (
	"context"
	"strconv"

	"github.com/apache/iceberg-go"
)

// tracedKey is a property of the ledger. It counts the accepted deletes
// whose events have been looked for. The stream's past has the places of those that were its own.
const tracedKey = "sluice.traced-deletes"

// AcceptedDeletes counts the facts and dead letters that other programs deleted, as far as an audit has accepted that.
func (m Snapshot) AcceptedDeletes() int64 {
	b := m.Balance()
	return b.Missing + max(0, -b.Accepted.DeadLetters)
}

// UntracedDeletes counts those of the accepted deletes whose events are not known.
func (m Snapshot) UntracedDeletes() int64 {
	if !m.HasTables() {
		return 0
	}
	return max(0, m.AcceptedDeletes()-int64(m.Ledger.Properties().GetInt(tracedKey, 0)))
}

// NoteTraced records that the events of all accepted deletes are known, and that the fact tables have some rows of no event.
func (m Snapshot) NoteTraced(ctx context.Context, otherRows int64) error {
	// Where a program has both added and deleted rows, their counts have hidden some of each.
	b := m.Balance()
	hidden := max(0, otherRows-b.Others-b.Missing)
	if hidden > 0 {
		t := m.Facts[0] // only the sum over the tables counts
		if err := t.SetProperties(ctx,
			iceberg.Properties{missingRowsKey: strconv.FormatInt(m.BalanceOf(t).Missing+hidden, 10)}); err != nil {
			return err
		}
	}
	return m.Ledger.SetProperties(ctx, iceberg.Properties{tracedKey: strconv.FormatInt(m.AcceptedDeletes()+hidden, 10)})
}
