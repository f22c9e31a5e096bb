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

	"github.com/sluice/sluice/internal/archive"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/framing"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/pipelines"
	"github.com/sluice/sluice/internal/runners"
	"github.com/sluice/sluice/internal/schemas/batch"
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
	sink   icebergio.Sink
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
	stream, err := icebergio.Open(ctx, icebergio.Sink{Lake: config, Contract: c.checked.Bundle(), Run: icebergio.NewRun(), Patience: patience})
	if err != nil {
		return nil, err
	}
	config = stream.Sink.Lake
	return &Iceberg{
		sink: stream.Sink, folder: icebergio.SideFolder(config.Warehouse, c.checked, "archive"), shards: cmp.Or(max(options.Shards, 0), 4),
		limit: framing.SizeLimit{MaxRecordBytes: c.checked.MaxRecordBytes, Lake: config, Folder: icebergio.OversizeFolder(config.Warehouse, c.checked)},
	}, stream.Close()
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
	if w := payloads.WindowingStrategy(); w.Fn.Kind == window.SlidingWindows && w.Fn.Size != w.Fn.Period || w.AccumulationMode == window.Accumulating {
		panic("sluice.Write needs each element in one window and one pane; put it after beam.WindowInto with fixed windows")
	}
	s, sink := s.Scope("sluice.Write"), t.sink
	sink.Run = icebergio.NewRun()
	shards := beam.GroupByKey(s, beam.ParDo(s, &shardFn{Shards: t.shards}, asMessages(s, payloads)))
	units := beam.ParDo(s, &keepFn{Lake: sink.Lake, Folder: t.folder, Run: sink.Run}, shards)
	read := func(s beam.Scope, units beam.PCollection) beam.PCollection { return archive.Read(s, t.limit, units) }
	return beam.ParDo(s, &finishFn{Sink: sink}, pipelines.Ingest(s, sink, read, units))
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

func (fn *keepFn) ProcessElement(ctx context.Context, pane beam.PaneInfo, w beam.Window, _ int, next func(*Message) bool) (u batch.Unit, err error) {
	var draft archive.Draft
	var sum uint64 // it does not depend on the order, which a retry may change
	for offset, m := int64(0), (Message{}); next(&m); offset++ {
		draft.Add(m.Payload, offset, m.detail())
		sum += xxh3.HashSeed(m.Payload, xxh3.HashSeed(m.Key, uint64(m.Offset))) | 1
	}
	receiver := fmt.Sprintf("%s-%x", fn.Run, xxh3.HashString128(fmt.Sprint(w, pane.Index, sum)).Bytes())
	err = fault.Retry(ctx, patience, func() error {
		storage, err := fn.Lake.StorageAt(ctx, fn.Folder)
		if err == nil {
			u, err = archive.Archive{Storage: storage, Folder: fn.Folder}.Put(receiver, "beam", &draft)
		}
		return err
	})
	return u, err
}

// finishFn lands what a commit had to drop, since in another's pipeline no plan follows.
type finishFn struct{ Sink icebergio.Sink }

func (fn *finishFn) ProcessElement(ctx context.Context, report batch.Report) (Commit, error) {
	if report.Dropped > 0 || report.Error != nil {
		sink := fn.Sink
		sink.Run = icebergio.NewRun()
		stream, err := icebergio.Open(ctx, sink)
		if err != nil {
			return Commit{}, err
		}
		j := &job.Job{Stream: stream, Runner: runners.Direct{}}
		err = j.IngestInputs(ctx, job.Inputs{Own: []string{fn.Sink.Run}, OnlyOwn: true})
		if report.Counts.Add(j.Report.Counts); err == nil && j.Report.Troubles != nil {
			err = fmt.Errorf("cannot read %s: %s", j.Report.Troubles[0].Source, j.Report.Troubles[0].Message)
		}
		if err := errors.Join(err, stream.Close()); err != nil {
			return Commit{}, err
		}
	}
	return Commit{report.Events, report.Facts, report.DeadLetters, report.Skipped}, nil
}
