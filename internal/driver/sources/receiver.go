package sources

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/source/pipe"
	"github.com/sluice/sluice/internal/stream"
)

// segmentAge seals a segment that no run has asked for.
const segmentAge = time.Minute

// Receiver writes the sources that cannot be read twice to the archive. It runs outside Beam, and needs no table.
// A nil Receiver has no sources.
type Receiver struct {
	archive archive.Archive
	// scratch is set if that is a folder for a dry run.
	scratch string
	// pipes is the writer among writers whose records are not durable until it is sealed.
	writers     []*archive.Writer
	pipes       *archive.Writer
	isOnlyPipes bool

	// sealed tells of a segment that filled up.
	sealed chan struct{}
	stop   func()
	// done is closed once all sources have ended, with err.
	done chan struct{}
	err  error
}

// Receive starts a Receiver. If a source fails, or stop is closed, all end.
func Receive(ctx context.Context, spec stream.Spec, c *contract.Contract, in Inputs, stop <-chan struct{}) (r *Receiver, err error) {
	r = &Receiver{sealed: make(chan struct{}, 1), done: make(chan struct{})}
	o := in.options(spec, c)
	if spec.IsDryRun() {
		r.scratch, err = os.MkdirTemp("", "sluice-")
		r.archive = archive.Archive{Folder: "file://" + r.scratch, Storage: lake.Local}
	} else {
		r.archive, err = o.Archive()
	}
	if err != nil {
		return nil, err
	}
	stopped, cancel := context.WithCancel(ctx)
	o.Stop = stopped.Done()
	sources := r.sources(ctx, in, o)
	errs := make([]error, len(sources))
	var running sync.WaitGroup
	for i, receive := range sources {
		running.Go(func() {
			if errs[i] = receive(); errs[i] != nil {
				cancel()
			}
		})
	}
	r.stop = cancel
	go r.tend(stop)
	go func() {
		running.Wait()
		r.err = errors.Join(errs...)
		close(r.done)
	}()
	return r, nil
}

func (r *Receiver) sources(ctx context.Context, in Inputs, o source.Options) (sources []func() error) {
	writerOf := func(name string) *archive.Writer {
		r.writers = append(r.writers, archive.NewWriter(r.archive, name, r.sealed))
		return r.writers[len(r.writers)-1]
	}
	if in.Serve != nil {
		writer := writerOf("http")
		sources = append(sources, func() error { return in.Serve(writer, o.Stop) })
	}
	for _, name := range in.Names {
		if IsSubscription(name) {
			writer := writerOf(name)
			sources = append(sources, func() error { return kindOf(name).Receive(ctx, name, writer, o) })
		}
	}
	names := in.namesOf(&pipes)
	if len(names) == 0 {
		return sources
	}
	r.pipes, r.isOnlyPipes = writerOf("stdin"), sources == nil
	r.pipes.Retry = func(try func() error) error { return fault.Retry(ctx, o.Spec.RetryFor, try) }
	options := framing.Options{Framing: o.Framing, Dialect: framing.DialectOf(o.Contract), Limit: o.Contract.MaxRecordBytes, Live: o.Follow}
	if !o.Spec.IsDryRun() {
		folder := stream.SideFolder(o.Spec.Lake.Warehouse, o.Contract, "oversize") + "/" + ReceivedFolder
		options.Spill = framing.Spill{Storage: r.archive.Storage, Folder: folder}
	}
	return append(sources, func() error { return pipe.Copy(r.pipes, names, in.Stdin, options, o.Stop) })
}

// ReceivedFolder holds the oversize records of pipes, which segments refer to.
const ReceivedFolder = "received"

func (r *Receiver) tend(stop <-chan struct{}) {
	ticker := time.NewTicker(archive.TendEvery)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			r.stop()
			stop = nil
		case <-ticker.C:
			for _, w := range r.writers {
				warnUnsealed(w.Tend(segmentAge))
			}
		case <-r.done:
			return
		}
	}
}

// warnUnsealed is for a segment whose records are safe all the same: the next plan finishes it.
func warnUnsealed(err error) {
	if err != nil {
		slog.Warn("cannot seal a segment", "error", err)
	}
}

// Own returns the names of the archive's writers, and whether those are only pipes.
func (r *Receiver) Own() (names []string, isOnlyPipes bool) {
	for _, w := range r.writers {
		names = append(names, w.Name)
	}
	return names, r.isOnlyPipes
}

// Records counts what has been received.
func (r *Receiver) Records() (records int64) {
	for _, w := range r.writers {
		records += w.Records()
	}
	return records
}

// Err says why the sources failed, once they have ended.
func (r *Receiver) Err() error { return r.err }

// Seal makes what has come so far ready to be planned.
func (r *Receiver) Seal() (err error) {
	for i := 0; r != nil && i < len(r.writers); i++ {
		if w := r.writers[i]; w == r.pipes {
			err = w.Seal()
		} else {
			warnUnsealed(w.Seal())
		}
	}
	return err
}

// Ended is closed once all sources have ended.
func (r *Receiver) Ended() <-chan struct{} {
	if r == nil {
		return nil
	}
	return r.done
}

// Filled tells of a segment that has filled up.
func (r *Receiver) Filled() <-chan struct{} {
	if r == nil {
		return nil
	}
	return r.sealed
}

// Close ends the sources, and seals what they brought. It may be called again.
func (r *Receiver) Close() error {
	r.stop()
	<-r.done
	err := r.Seal()
	if r.scratch != "" {
		err = errors.Join(err, os.RemoveAll(r.scratch))
	}
	return err
}
