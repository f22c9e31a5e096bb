package round

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/round/progress"
)

// Cluster is a runner that takes jobs: Prism, Flink or Dataflow. Every DoFn
// and element goes through its serialized form.
type Cluster struct {
	Submitter
	// Local runs the units that read nothing.
	Local       Runner
	Parallelism int
	IsInProcess bool
	// IsRemote is set if workers may be on other machines, which have only the Shared folders.
	IsRemote        bool
	Shared          []string
	EndsWithProcess bool
}

// Submitter starts jobs on one kind of cluster.
type Submitter interface {
	// Submit starts a job, whose name is taken for a stem unless the user has given one.
	Submit(ctx context.Context, name string, job *beam.Pipeline) (Job, error)
}

// Job is a job that was submitted.
type Job interface {
	ID() string
	// Wait returns nil if the job ran to its end.
	Wait(ctx context.Context) error
	Cancel(ctx context.Context) error
}

// Workers is the job's parallelism.
func (c *Cluster) Workers() int { return c.Parallelism }

// InProcess is true of Prism as it starts by itself.
func (c *Cluster) InProcess() bool { return c.IsInProcess }

// InTurn returns the cluster itself, whose jobs keep no order.
func (c *Cluster) InTurn() Runner { return c }

// CanDetach reports whether a job outlives this process.
func (c *Cluster) CanDetach() bool { return !c.EndsWithProcess }

// CheckReach refuses a catalog or a location that workers on other machines would not find.
func (c *Cluster) CheckReach(config lake.Config, locations ...string) error {
	if !c.IsRemote {
		return nil
	}
	if config.IsSQLite() {
		return fault.Usagef("workers on other machines cannot use a SQLite catalog; give a --catalog that they can reach")
	}
	for _, location := range append(locations, config.Warehouse, config.File) {
		isShared := func(folder string) bool {
			return strings.HasPrefix(lake.LocalPath(location)+"/", strings.TrimSuffix(folder, "/")+"/")
		}
		if location != "" && lake.IsLocal(location) && !slices.ContainsFunc(c.Shared, isShared) {
			return fault.Usagef("workers on other machines cannot reach %s; use s3:// or gs://, or name the folders that all of them have with --runner-option shared_folders=/A,/B",
				lake.LocalPath(location))
		}
	}
	return nil
}

const (
	// A job's units are part of its graph, which Dataflow limits to 10 MB.
	specBytesPerJob = 2 << 20
	// unitsPerWorker bounds the work that a failed job wastes, since a job commits at its end.
	unitsPerWorker = 64
)

// Share returns how many of units go into the next job or round, at most so many.
func Share(units []batch.Unit, most int) (n int) {
	for size := 0; n < min(len(units), most) && size < specBytesPerJob; n++ {
		size += len(units[n].Spec)
	}
	return n
}

// IsBookkeeping reports whether units have nothing to read, and so are not worth a job.
func IsBookkeeping(units []batch.Unit) bool {
	return !slices.ContainsFunc(units, func(u batch.Unit) bool { return u.Bytes > 0 })
}

// Run submits one job, or for very many units several in turn, and waits.
func (c *Cluster) Run(ctx context.Context, p Pipeline, units []batch.Unit) (sum batch.Report) {
	if IsBookkeeping(units) {
		return c.Local.Run(ctx, p, units)
	}
	for len(units) > 0 && sum.Error == nil && !progress.From(ctx).Stopping() {
		n := Share(units, unitsPerWorker*c.Parallelism)
		sum.Add(c.runJob(ctx, p, units[:n]))
		units = units[n:]
	}
	sum.Dropped += len(units)
	return sum
}

// Detach submits one job for as many of units as fit, and says how many those were.
func (c *Cluster) Detach(ctx context.Context, p Pipeline, units []batch.Unit) (id string, n int, err error) {
	p.Mailbox, n = Mailbox{}, Share(units, len(units))
	job, err := c.Submit(ctx, p.Name, p.bounded("", units[:n]))
	if err != nil {
		return "", 0, err
	}
	return job.ID(), n, nil
}

func (c *Cluster) runJob(ctx context.Context, p Pipeline, units []batch.Unit) batch.Report {
	round := rand.Text()[:8]
	reports := p.Mailbox.Open(round)
	job, err := c.Submit(ctx, p.Name, p.bounded(round, units))
	if err == nil {
		err = c.await(ctx, job)
	}
	if !c.IsInProcess && job != nil {
		hasSome, fetchErr := reports.Fetch()
		if err == nil && !hasSome {
			err = errors.Join(fmt.Errorf("the job %s ended, but its report is not in %s", job.ID(), p.Mailbox.Folder), fetchErr)
		}
	}
	if err != nil {
		reports.add(batch.Report{Dropped: len(units)})
	}
	if err != nil && !progress.From(ctx).Stopping() {
		reports.add(batch.Report{Error: fault.From(err)})
	}
	return reports.Close()
}

// await cancels the job if the user asks for an end, which readers elsewhere do not hear of.
func (c *Cluster) await(ctx context.Context, job Job) error {
	if c.IsInProcess {
		return job.Wait(ctx)
	}
	slog.InfoContext(ctx, "waiting for the job "+job.ID())
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for !progress.From(ctx).Stopping() && waiting.Err() == nil {
			time.Sleep(100 * time.Millisecond)
		}
		stop()
	}()
	err := job.Wait(waiting)
	if !HasEnded(err) {
		Cancel(ctx, job)
	}
	return err
}

// errEnded is within the error of a job that is known to run no more.
var errEnded = errors.New("the job")

// HasEnded reports whether a job whose Wait returned err is known to run no more.
func HasEnded(err error) bool { return err == nil || errors.Is(err, errEnded) }

// FailedJob returns the error of a job that may succeed if it is submitted again.
func FailedJob(id, why string) error { return fmt.Errorf("%w %s failed: %s", errEnded, id, why) }

// CancelledJob returns the error of a job that somebody has cancelled, and that must not be submitted again.
func CancelledJob(id string) error { return fault.Permanentf("%w %s was cancelled", errEnded, id) }

// Cancel ends a job, and tells the user if it cannot.
func Cancel(ctx context.Context, job Job) {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer stop()
	if err := job.Cancel(ctx); err != nil {
		slog.WarnContext(ctx, fmt.Sprintf("the job %s may still be running, which is safe", job.ID()), "error", err)
	}
}
