package job

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/archive"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/framing"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/io/pubsubio"
	"github.com/sluice/sluice/internal/schemas/contract"
)

// segmentAge seals a segment that no job has asked for.
const segmentAge = time.Minute

// Receiver writes the sources that cannot be read twice to the archive. It runs outside Beam, and needs no table.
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
func Receive(ctx context.Context, sink icebergio.Sink, c *contract.Contract, in Inputs, follow bool, stop <-chan struct{}) (r *Receiver, err error) {
	r = &Receiver{sealed: make(chan struct{}, 1), done: make(chan struct{})}
	r.archive = archiveOf(sink.Lake.Warehouse, c)
	if sink.DryRun {
		if r.scratch, err = os.MkdirTemp("", "sluice-"); err != nil {
			return nil, err
		}
		r.archive = archive.Archive{Folder: "file://" + r.scratch}
	}
	if r.archive.Storage, err = sink.Lake.StorageAt(ctx, r.archive.Folder); err != nil {
		return nil, err
	}
	stopped, cancel := context.WithCancel(ctx)
	sources := r.sources(ctx, sink, c, in, follow, stopped.Done())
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

func (r *Receiver) sources(ctx context.Context, sink icebergio.Sink, c *contract.Contract, in Inputs, follow bool, stop <-chan struct{}) (sources []func() error) {
	writerOf := func(source string) *archive.Writer {
		r.writers = append(r.writers, archive.NewWriter(r.archive, source, r.sealed))
		return r.writers[len(r.writers)-1]
	}
	if in.Serve != nil {
		writer := writerOf("http")
		sources = append(sources, func() error { return in.Serve(writer, stop) })
	}
	var pipes []string
	for _, name := range in.Names {
		if isSubscription(name) {
			writer, options := writerOf(name), pubsubio.Options{Follow: follow, Peek: sink.DryRun, Patience: sink.Patience}
			sources = append(sources, func() error { return pubsubio.Receive(ctx, name, writer, options, stop) })
		} else if isPipe(name) {
			pipes = append(pipes, name)
		}
	}
	if pipes == nil {
		return sources
	}
	r.pipes, r.isOnlyPipes = writerOf("stdin"), sources == nil
	r.pipes.Retry = func(try func() error) error { return fault.Retry(ctx, sink.Patience, try) }
	options := framing.Options{Framing: in.framingFor(c), Limit: c.MaxRecordBytes, Live: follow}
	if !sink.DryRun {
		options.Spill = framing.Spill{Storage: r.archive.Storage, Folder: icebergio.SideFolder(sink.Lake.Warehouse, c, "oversize") + "/" + ReceivedFolder}
	}
	return append(sources, func() error { return copyPipes(r.pipes, pipes, in.Stdin, options, stop) })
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

func (r *Receiver) names() (names []string) {
	for _, w := range r.writers {
		names = append(names, w.Name)
	}
	return names
}

// seal makes what has come so far ready to be planned.
func (r *Receiver) seal() (err error) {
	for i := 0; r != nil && i < len(r.writers); i++ {
		if w := r.writers[i]; w == r.pipes {
			err = w.Seal()
		} else {
			warnUnsealed(w.Seal())
		}
	}
	return err
}

func (r *Receiver) ended() <-chan struct{} {
	if r == nil {
		return nil
	}
	return r.done
}

func (r *Receiver) filled() <-chan struct{} {
	if r == nil {
		return nil
	}
	return r.sealed
}

// Close ends the sources, and seals what they brought. It may be called again.
func (r *Receiver) Close() error {
	r.stop()
	<-r.done
	err := r.seal()
	if r.scratch != "" {
		err = errors.Join(err, os.RemoveAll(r.scratch))
	}
	return err
}
