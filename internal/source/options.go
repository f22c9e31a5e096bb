package source

import (
	"time"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

// Start is where a topic's first run begins.
type Start struct {
	Latest bool
	// Time, if set, begins at the first record that is not older.
	Time time.Time
	// IsChosen is set if the user named a start, and so is told when it does not apply.
	IsChosen bool
}

// Settings say how the user wants sources read. They travel with a streaming job.
type Settings struct {
	// Follow keeps reading as the sources grow.
	Follow  bool
	Framing framing.Framing
	Start   Start
	// ReingestChanged takes a file that was rewritten as a new one, and AllowDoubles does so even if some of its records have landed.
	ReingestChanged, AllowDoubles bool
	// AcceptGaps records that the user knows of the records which were lost.
	AcceptGaps bool
}

// Options is all that a source may need to know of its run.
type Options struct {
	Settings
	Spec     stream.Spec
	Contract *contract.Contract
	// Workers is how many units the runner takes at once.
	Workers int
	// AtOnce asks for all that there is in one plan, since no second plan will follow.
	AtOnce bool
	// Stop is closed when the run is about to make its last plan.
	Stop <-chan struct{}
	// Except has the paths that are no source, though a source's folder may hold them.
	Except []string
	Landed Landed
	// Remark, if set, is told what each plan has left out on purpose.
	Remark func(Remarks)
}

// Limit says how large a record may be, and where a larger one goes.
func (o Options) Limit() framing.SizeLimit {
	limit := framing.SizeLimit{MaxRecordBytes: o.Contract.MaxRecordBytes, Lake: o.Spec.Lake}
	if !o.Spec.IsDryRun() {
		limit.Folder = stream.OversizeFolder(limit.Lake.Warehouse, o.Contract)
	}
	return limit
}

// RereadLimit is Limit for records that have landed before, of which a repair may have landed a larger one.
func (o Options) RereadLimit() framing.SizeLimit {
	limit := o.Limit()
	limit.MaxRecordBytes = max(limit.MaxRecordBytes, deadletter.RepairableBytes)
	return limit
}

// PlansOnce reports whether no commit will follow a plan's units, so that the plan must have all.
func (o Options) PlansOnce() bool { return o.Spec.IsDryRun() || o.Spec.IsBackfill }

// Archive returns the stream's archive. It has no storage while the warehouse is not known.
func (o Options) Archive() (a archive.Archive, err error) {
	if warehouse := o.Spec.Lake.Warehouse; warehouse != "" {
		a.Folder = stream.SideFolder(warehouse, o.Contract, "archive")
		a.Marks = stream.SideFolder(warehouse, o.Contract, "receivers")
		a.Storage, err = o.Spec.Lake.StorageAt(a.Folder)
	}
	return a, err
}

// Copies returns the archive's copies of topics.
func (o Options) Copies() (copies archive.Copies, err error) {
	if warehouse := o.Spec.Lake.Warehouse; warehouse != "" {
		copies.Folder = stream.SideFolder(warehouse, o.Contract, "topics")
		copies.Storage, err = o.Spec.Lake.StorageAt(copies.Folder)
	}
	return copies, err
}
