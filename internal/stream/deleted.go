package stream

import (
	"context"
	"strconv"

	"github.com/apache/iceberg-go"
)

// tracedPrefix, with a ledger's UUID, is a property of the fact table. It counts the accepted deletes
// whose events have been looked for. The stream's past has the places of those that were its own.
const tracedPrefix = "sluice.traced-deletes."

// AcceptedDeletes counts the facts and dead letters that other programs deleted, as far as an audit has accepted that.
func (m Snapshot) AcceptedDeletes() int64 {
	b := m.Balance()
	return b.Missing + max(0, -b.Accepted.DeadLetters)
}

// UntracedDeletes counts those of the accepted deletes whose events are not known.
func (m Snapshot) UntracedDeletes() int64 {
	if m.Ledger == nil || m.Facts == nil {
		return 0
	}
	return max(0, m.AcceptedDeletes()-int64(m.Facts.Properties().GetInt(tracedPrefix+m.Ledger.UUID(), 0)))
}

// NoteTraced records that the events of all accepted deletes are known, and that the fact table has some rows of no event.
func (m Snapshot) NoteTraced(ctx context.Context, otherRows int64) error {
	// Where a program has both added and deleted rows, their counts have hidden some of each.
	b := m.Balance()
	hidden := max(0, otherRows-b.Others-b.Missing)
	return m.Facts.SetProperties(ctx, iceberg.Properties{
		missingRowsKey:                 strconv.FormatInt(b.Missing+hidden, 10),
		tracedPrefix + m.Ledger.UUID(): strconv.FormatInt(m.AcceptedDeletes()+hidden, 10),
	})
}
