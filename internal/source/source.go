// Package source says what sluice needs of a place that holds records.
//
// A source that can be read again at a position is a Source: it plans what a ledger lacks, and reads those units.
// One that hands each record over only once is received into the archive, which is a Source itself.
package source

import (
	"context"
	"io"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Reader plans units and reads them. It is not safe for concurrent use.
type Reader interface {
	// Plan returns units for the records that a ledger lacks, which ledger.Track.Gaps lists.
	Plan(ctx context.Context, landed *ledger.State) (Plan, error)
	// Read is the Beam step that turns a PCollection of those units into one of batch.Records.
	// The batches of one attempt at a unit share a random Stamp.Attempt, and the last has a ledger.Claim of the ranges that were read.
	// A range's key begins with the kind's scheme, and stays the same from run to run.
	// A long unit should end early, with a shorter claim, once progress.Reading is stopping.
	Read(s beam.Scope, units beam.PCollection) beam.PCollection
	// Done tells what became of the last plan. If units were dropped, the next plan must have their records again.
	// The state is good only during the call.
	Done(ctx context.Context, landed *ledger.State, report batch.Report)
}

// Source is a Reader of all that is there.
type Source interface {
	Reader
	// Lag reports how far behind a ledger is, and what cannot be read. It changes neither the source nor the ledger.
	Lag(ctx context.Context, landed *ledger.State) (batch.Lag, []batch.SourceError, error)
}

// Plan is the work of one round.
type Plan struct {
	Units []batch.Unit
	// Errors name the parts of the source that cannot be read. The units land all the same.
	Errors []batch.SourceError
	// HasMore is set if the next plan will have more at once.
	HasMore bool
	// HasLanded, once the units are committed, reports whether a ledger has all that the source had when the plan began.
	// It is nil if the plan cannot tell.
	HasLanded func(*ledger.State) bool
	// AsOf, if set, is the time that HasLanded speaks of, where that is before the plan.
	AsOf time.Time
}

// Archiver is a Source that deletes old records, and so can copy them to the archive before they land.
type Archiver interface {
	// Archive copies what both a ledger and the archive lack. With no ledger, it goes on after the last copies.
	Archive(ctx context.Context, landed *ledger.State) (records int64, lost []batch.SourceError, err error)
}

// ErrorLister is a Source whose errors may pass, as that of a file does once it is whole.
type ErrorLister interface {
	// Errors returns those that have not passed.
	Errors() []batch.SourceError
}

// Close ends the readers that are an io.Closer.
func Close[R Reader](readers []R) {
	for _, r := range readers {
		if closer, ok := Reader(r).(io.Closer); ok {
			_ = closer.Close() // nothing that has landed depends on it
		}
	}
}

// Kind is one kind of source. It has either Open and Reread, or Receive.
type Kind struct {
	// Schemes begin the URLs of this kind, and Usage spells one for a message.
	Schemes []string
	Usage   string
	// IsLog is set if the records are messages at offsets, of which compaction may remove some. Other sources count as files.
	IsLog bool
	// Check is required. It refuses names or settings that cannot work, and connects to nothing.
	Check func(names []string, o Options) error
	// Open returns the sources of some names, of which there is at least one.
	Open func(names []string, o Options) ([]Source, error)
	// Reread returns readers of all that another ledger has of this kind, which may be nothing.
	// The names say where to look, and may be none.
	Reread func(names []string, of *ledger.State, o Options) ([]Reader, error)
	// Copies, if set, returns the reader of what an Archiver has copied.
	Copies func(o Options) (Reader, error)
	// Receive hands records to a keeper, until the source or Options.Stop ends.
	Receive func(ctx context.Context, name string, keeper archive.Keeper, o Options) error
}
