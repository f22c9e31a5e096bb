package sluice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"
	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/ingest"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/round"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/io/archiveio"
	"github.com/sluice/sluice/pipelines"
)

func init() {
	beam.RegisterType(reflect.TypeFor[Commit]())
	register.DoFn1x2[Message, int, Message](&shardFn{})
	register.DoFn5x2[context.Context, beam.PaneInfo, beam.Window, int, func(*Message) bool, batch.Unit, error](&keepFn{})
	register.DoFn2x2[context.Context, batch.Report, Commit, error](&finishFn{})
	register.Iter1[Message]()
}

// IcebergOptions says where the tables are, as the command's flags of the same names do.
// The zero value is the folder ./warehouse, with its SQLite catalog. Secrets do not travel with a job: workers find their own.
type IcebergOptions struct {
	Warehouse, Catalog, CatalogConfig string
	CatalogOptions                    map[string]string
	// Shards is how many workers may write each window, by default 4. Allow one for each 256 MB of payloads.
	Shards int
}

// Iceberg is a stream's tables.
type Iceberg struct {
	spec   stream.Spec
	folder string
	limit  framing.SizeLimit
	shards int
}

// OpenIceberg makes a contract's tables, or brings them in line with it. It leaves nothing to close.
func OpenIceberg(ctx context.Context, c *Contract, options IcebergOptions) (*Iceberg, error) {
	choice := lake.Choice{Warehouse: options.Warehouse, Catalog: options.Catalog, File: options.CatalogConfig}
	for key, value := range options.CatalogOptions {
		choice.Options = append(choice.Options, key+"="+value)
	}
	config, err := lake.Resolve(choice)
	if err != nil {
		return nil, err
	}
	opened, err := stream.Open(ctx, stream.Spec{Lake: config, Contract: c.checked.Bundle(), Run: stream.NewRun(), RetryFor: retryFor})
	if err != nil {
		return nil, err
	}
	config = opened.Spec().Lake
	return &Iceberg{
		spec: opened.Spec(), folder: stream.SideFolder(config.Warehouse, c.checked, "archive"), shards: cmp.Or(max(options.Shards, 0), 4),
		limit: framing.SizeLimit{
			MaxRecordBytes: c.checked.MaxRecordBytes, Lake: config, Folder: stream.OversizeFolder(config.Warehouse, c.checked),
		},
	}, opened.Close()
}

// Commit counts what has landed of one window. Events = Facts + DeadLetters + Skipped.
// What a retry or a rival finds landed is not counted again.
type Commit struct{ Events, Facts, DeadLetters, Skipped int64 }

// Write lands a PCollection of Message, []byte or string: good events as facts, the rest as
// dead letters. It returns a PCollection of Commit. An unbounded input needs windows, of a
// minute or more, since each shard of each adds a row to the ledger for good. It panics on
// sliding windows and on accumulating panes, which would land an element several times.
//
// Each shard of a window goes to the stream's archive first, under a name that a retry gives
// it too, so it lands once however often the runner repeats it. A new job lands its input
// anew, as does a runner that fills a window differently after a restart; `dedupe` covers both.
func (t *Iceberg) Write(s beam.Scope, payloads beam.PCollection) beam.PCollection {
	if w := payloads.WindowingStrategy(); w.Fn.Kind == window.SlidingWindows &&
		w.Fn.Size != w.Fn.Period || w.AccumulationMode == window.Accumulating {
		panic("sluice.Write needs each element in one window and one pane; put it after beam.WindowInto with fixed windows")
	}
	s, spec := s.Scope("sluice.Write"), t.spec
	spec.Run = stream.NewRun()
	shards := beam.GroupByKey(s, beam.ParDo(s, &shardFn{Shards: t.shards}, asMessages(s, payloads)))
	units := beam.ParDo(s, &keepFn{Lake: spec.Lake, Folder: t.folder, Run: spec.Run}, shards)
	read := func(s beam.Scope, units beam.PCollection) beam.PCollection { return archiveio.Read(s, t.limit, units) }
	return beam.ParDo(s, &finishFn{Spec: spec}, pipelines.Ingest(s, spec, read, units))
}

type shardFn struct{ Shards int }

func (fn *shardFn) ProcessElement(m Message) (int, Message) {
	return int(xxh3.Hash(m.Payload) % uint64(fn.Shards)), m
}

// keepFn makes a segment of the archive of each shard, and a unit of that.
type keepFn struct {
	Lake        lake.Config
	Folder, Run string
}

func (fn *keepFn) ProcessElement(
	ctx context.Context, pane beam.PaneInfo, w beam.Window, _ int, next func(*Message) bool,
) (u batch.Unit, err error) {
	var draft archive.Draft
	var sum uint64 // it does not depend on the order, which a retry may change
	for offset, m := int64(0), (Message{}); next(&m); offset++ {
		draft.Add(m.Payload, offset, m.detail())
		sum += xxh3.HashSeed(m.Payload, xxh3.HashSeed(m.Key, uint64(m.Offset))) | 1
	}
	receiver := fmt.Sprintf("%s-%x", fn.Run, xxh3.HashString128(fmt.Sprint(w, pane.Index, sum)).Bytes())
	err = fault.Retry(ctx, retryFor, func() error {
		storage, err := fn.Lake.StorageAt(fn.Folder)
		if err == nil {
			u, err = archive.Archive{Storage: storage, Folder: fn.Folder}.Put(receiver, "beam", &draft)
		}
		return err
	})
	return u, err
}

// finishFn lands what a commit had to drop, since in another's pipeline no plan follows.
type finishFn struct{ Spec stream.Spec }

func (fn *finishFn) ProcessElement(ctx context.Context, report batch.Report) (Commit, error) {
	if report.Dropped > 0 || report.Error != nil {
		spec := fn.Spec
		spec.Run = stream.NewRun()
		opened, err := stream.Open(ctx, spec)
		if err != nil {
			return Commit{}, err
		}
		run := &driver.Run{Stream: opened, Runner: round.Direct()}
		err = ingest.Run(ctx, run, ingest.Options{Inputs: sources.Inputs{Own: []string{fn.Spec.Run}, OnlyOwn: true}})
		report.Counts.Add(run.Report.Counts)
		if err == nil && run.Report.SourceErrors != nil {
			err = fmt.Errorf("cannot read %s: %s", run.Report.SourceErrors[0].Source, run.Report.SourceErrors[0].Message)
		}
		if err := errors.Join(err, opened.Close()); err != nil {
			return Commit{}, err
		}
	}
	return Commit{report.Events, report.Facts, report.DeadLetters, report.Skipped}, nil
}
