package sources

import (
	"context"
	"errors"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/parser/format"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/io/archiveio"
)

// options returns the source options of a run that has not opened its tables.
func (in Inputs) options(spec stream.Spec, c *contract.Contract) source.Options {
	o := source.Options{Settings: in.Settings, Spec: spec, Contract: c}
	o.Framing, _ = format.Framing(c, in.Framing) // Check has seen to the error
	return o
}

// Options returns the source options of a run on an open stream.
func (in Inputs) Options(r *driver.Run) source.Options {
	o := in.options(r.Stream.Spec(), r.Stream.Contract)
	o.Workers, o.AtOnce, o.Stop, o.Landed = r.Runner.Workers(), r.Detach, r.Stop, landed{r.Stream}
	o.Except = []string{o.Contract.File}
	for _, location := range append(r.Stream.Locations(), o.Spec.Lake.Warehouse) {
		if location != "" {
			o.Except = append(o.Except, lake.LocalPath(location))
		}
	}
	if in.Remarks != nil {
		o.Remark = func(latest source.Remarks) { in.Remarks.Add(latest) }
	}
	return o
}

// Archive returns the archive of a run's stream.
func Archive(r *driver.Run) (archive.Archive, error) {
	return Inputs{}.options(r.Stream.Spec(), r.Stream.Contract).Archive()
}

// Copies returns the stream's archived copies of topics.
func Copies(r *driver.Run) (archive.Copies, error) {
	return Inputs{}.options(r.Stream.Spec(), r.Stream.Contract).Copies()
}

// named opens the sources that are read where they are.
func (in Inputs) named(o source.Options) (all []source.Source, err error) {
	for i, kind := range kinds {
		if names := in.namesOf(&kinds[i]); len(names) > 0 && kind.Open != nil {
			opened, err := kind.Open(names, o)
			if err != nil {
				return nil, err
			}
			all = append(all, opened...)
		}
	}
	return all, nil
}

// Open returns the readers of an ingest. The archive's is the last, if that is read. The receiver may be nil.
func (in Inputs) Open(o source.Options, receiver *Receiver) (readers []source.Reader, err error) {
	named, err := in.named(o)
	for _, each := range named {
		readers = append(readers, each)
	}
	if err != nil || len(in.Names) > 0 && in.Own == nil {
		return readers, err
	}
	for _, kind := range kinds {
		if kind.Copies != nil && in.Own == nil {
			copies, err := kind.Copies(o)
			if err != nil {
				return nil, err
			}
			readers = append(readers, copies)
		}
	}
	segments, err := o.Archive()
	if receiver != nil {
		segments = receiver.archive
	}
	return append(readers, archiveio.Open(segments, in.Own, in.OnlyOwn, o)), err
}

// Archivers returns the named sources that can copy their records to the archive. It needs no table.
func (in Inputs) Archivers(spec stream.Spec, c *contract.Contract) (archivers []source.Archiver, err error) {
	named, err := in.named(in.options(spec, c))
	for _, each := range named {
		archiver, ok := each.(source.Archiver)
		if !ok {
			return nil, fault.Usagef("one of the sources cannot be copied to the archive; give it to `sluice ingest`")
		}
		archivers = append(archivers, archiver)
	}
	return archivers, err
}

// Reread returns readers of all that a ledger has. The names say where topics are, and files that have moved.
func (in Inputs) Reread(of *ledger.State, o source.Options) (readers []source.Reader, err error) {
	o.Remark = nil
	for i, kind := range kinds {
		if kind.Reread != nil {
			opened, err := kind.Reread(in.namesOf(&kinds[i]), of, o)
			if err != nil {
				return nil, err
			}
			readers = append(readers, opened...)
		}
	}
	segments, err := o.Archive()
	return append(readers, archiveio.Reread(segments, of, o)), err
}

// Survey compares sources with a ledger, and changes neither. It is not safe for concurrent use.
type Survey []source.Source

// NewSurvey returns the survey of the inputs and, last, of the archive.
func NewSurvey(r *driver.Run, in Inputs) (Survey, error) {
	o := in.Options(r)
	named, namedErr := in.named(o)
	segments, err := o.Archive()
	if err := errors.Join(namedErr, err); err != nil {
		return nil, err
	}
	return append(named, archiveio.Open(segments, nil, false, o)), nil
}

// Lag reports how far behind each source is, and what cannot be read. A source that cannot be reached has an error in place of a lag.
func (s Survey) Lag(ctx context.Context, state *ledger.State) (lags []batch.Lag, unreadable []batch.SourceError, err error) {
	for _, each := range s {
		lag, own, outage := each.Lag(ctx, state)
		if outage != nil {
			err = errors.Join(err, outage)
			continue
		}
		lags, unreadable = append(lags, lag), append(unreadable, own...)
	}
	return lags, unreadable, err
}
