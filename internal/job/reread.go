package job

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/archive"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/io/fileio"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/io/kafkaio"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/live"
	"github.com/sluice/sluice/internal/past"
	"github.com/sluice/sluice/internal/runners"
	"github.com/sluice/sluice/internal/schemas/batch"
)

// rereaders returns sources for all that a ledger has. The inputs say where topics are, and files that have moved.
func (j *Job) rereaders(ctx context.Context, of *ledger.State, in Inputs, isLook bool) (sources []Source, err error) {
	sink, limit := j.Stream.Sink, j.sizeLimit()
	if isLook {
		sink.DryRun, limit.Folder = true, ""
	}
	limit.MaxRecordBytes = max(limit.MaxRecordBytes, icebergio.RepairableBytes) // a repair may have landed a larger record
	copies, err := j.Copies(ctx)
	if err != nil {
		return nil, err
	}
	var files, topics []string
	for _, name := range in.Names {
		if isTopic(name) {
			topic, err := kafkaio.ParseURL(name, sink.Properties, sink.Run)
			if err != nil {
				return sources, err
			}
			planner := &kafkaio.Rereader{Topic: topic, Copies: copies, Of: of, DryRun: sink.DryRun}
			sources, topics = append(sources, j.kafkaSource(planner, kafkaio.Options{Topic: topic, Limit: limit})), append(topics, topic.Name)
		} else if !isReceived(name) {
			files = append(files, name)
		}
	}
	segments, err := j.Archive(ctx)
	return append(sources,
		j.kafkaSource(&kafkaio.Rereader{Named: topics, Copies: copies, Of: of, DryRun: sink.DryRun}, kafkaio.Options{Limit: limit}),
		j.fileSource(&fileio.Rereader{Planner: *j.filePlanner(files, in), Of: of}, limit),
		archiveSource(&archive.Planner{Archive: segments, Of: of, Once: sink.DryRun}, limit)), err
}

// Reread reads all that a ledger has, in this process, and returns what of it is gone. Each of
// several workers calls newVisitor once, and that with its batches, whose records have their past.
func (j *Job) Reread(ctx context.Context, of *ledger.State, in Inputs, known *past.Past, newVisitor func() func(*batch.Records) error) (gone []batch.Trouble, err error) {
	sources, err := j.rereaders(ctx, of, in, true)
	defer closeAll(sources)
	if err != nil {
		return nil, err
	}
	visitors := make(chan func(*batch.Records) error, runners.Direct{}.Workers())
	for range cap(visitors) {
		visitors <- newVisitor()
	}
	var failed sync.Once
	var visitErr error
	ctx = context.WithValue(ctx, tapKey{}, func(records *batch.Records) {
		visit, own := <-visitors, *records
		defer func() { visitors <- visit }()
		known.Recall(&own)
		if err := visit(&own); err != nil {
			failed.Do(func() { visitErr = err })
		}
	})
	for _, source := range sources {
		var units []batch.Unit
		var troubles []batch.Trouble
		if err := fault.Retry(ctx, j.Stream.Sink.Patience, func() (err error) {
			units, troubles, err = source.Plan(ctx, ledger.NewState())
			return err
		}); err != nil {
			return nil, err
		}
		live.From(ctx).Expect(units)
		report := runners.Direct{}.Run(ctx, j.pipeline(&work{name: "reread", graph: func(s beam.Scope, units beam.PCollection) beam.PCollection { return tap(s, source, units) }}), units)
		if gone = slices.Concat(gone, troubles, report.Troubles); report.Error != nil || visitErr != nil {
			return nil, cmp.Or(visitErr, report.Err())
		} else if live.From(ctx).Stopping() {
			return nil, ErrInterrupted
		}
	}
	return gone, nil
}

// Gone returns what another ledger has, the job's own lacks, and no source has any more.
func (j *Job) Gone(ctx context.Context, of *ledger.State, in Inputs) (gone []batch.Trouble, err error) {
	sources, err := j.rereaders(ctx, of, in, true)
	defer closeAll(sources)
	for _, w := range j.worksOn(ctx, sources) {
		if err == nil {
			err = fault.Retry(ctx, j.Stream.Sink.Patience, func() error {
				_, troubles, err := w.plan(ctx)
				gone = append(gone, troubles...)
				return err
			})
		}
	}
	return gone, err
}
