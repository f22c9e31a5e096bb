package job

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/archive"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/framing"
	"github.com/sluice/sluice/internal/io/fileio"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/io/kafkaio"
	"github.com/sluice/sluice/internal/io/pubsubio"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/objects"
	"github.com/sluice/sluice/internal/runners"
	"github.com/sluice/sluice/internal/schemas/contract"
)

// Inputs is what an ingest was told to read, and how.
type Inputs struct {
	// Names are files, folders, globs, topics, subscriptions, and "-" for Stdin. With none, the archive is read.
	Names           []string
	Stdin           io.Reader `json:"-"`
	Framing         framing.Framing
	ReingestChanged bool
	AllowDoubles    bool
	Start           kafkaio.Start
	AcceptGaps      bool
	// Serve, if set, takes HTTP until stop is closed.
	Serve func(keeper archive.Keeper, stop <-chan struct{}) error `json:"-"`
	// Receiver, if set, was started for these inputs before the tables were opened.
	Receiver *Receiver `json:"-"`
	// Remarks, if set, gets what the plans of files left out or took on trust.
	Remarks *fileio.Remarks `json:"-"`
	// Own and OnlyOwn are those of the archive's planner, once there is a receiver.
	Own     []string
	OnlyOwn bool
}

func isTopic(name string) bool { return strings.HasPrefix(name, "kafka:") }

func isSubscription(name string) bool { return strings.HasPrefix(name, "pubsub:") }

// isReceived reports whether a source goes by way of the archive.
func isReceived(name string) bool { return isSubscription(name) || isPipe(name) }

// Check refuses sources that cannot be read, and settings that cannot be used, before anything is written.
func (in Inputs) Check(c *contract.Contract, properties string) error {
	if c.Format == contract.Avro && in.Framing != framing.Auto && in.Framing != framing.Whole {
		return fault.Usagef("Avro files are containers, or with --framing whole one datum each; --framing %s does not apply", in.Framing)
	}
	for _, name := range in.Names {
		scheme, _, isURL := strings.Cut(name, "://")
		switch {
		case isTopic(name) && c.Format == contract.Avro && c.Registry == "" && len(c.Schemas) == 0:
			return c.Errorf(1, "an Avro topic needs its schemas; add `registry: URL` or `schema: FILE`")
		case isTopic(name):
			topic, err := kafkaio.ParseURL(name, properties, "")
			if err != nil {
				return err
			}
			if strings.HasSuffix(c.DeadLetterTopic, "/"+topic.Name) {
				return fault.Usagef("%s is both a source and the dead-letter topic, so failures would go round for ever; give one another name", topic.Name)
			}
		case isSubscription(name):
			if _, err := pubsubio.ParseURL(name); err != nil {
				return err
			}
		case isURL && scheme != "file" && !objects.IsURI(name) && !strings.Contains(scheme, "/"):
			return fault.Usagef("cannot read %s://; a source is a file, a folder or a glob (also on s3:// or gs://), kafka://HOST:PORT/TOPIC, pubsub://PROJECT/SUBSCRIPTION, or - for standard input", scheme)
		}
	}
	return refuseContracts(c, in.Names)
}

// IngestInputs ingests what the inputs name.
func (j *Job) IngestInputs(ctx context.Context, in Inputs) (err error) {
	receiver := in.Receiver
	if receiver == nil && (in.Serve != nil || slices.ContainsFunc(in.Names, isReceived)) {
		if receiver, err = Receive(ctx, j.Stream.Sink, j.Stream.Contract, in, j.Follow, j.Stop); err != nil {
			return err
		}
	}
	if receiver != nil {
		defer func() { err = errors.Join(err, receiver.Close()) }()
		in.Own, in.OnlyOwn = receiver.names(), receiver.isOnlyPipes
	}
	sources, err := j.namedSources(ctx, in, false)
	defer closeAll(sources)
	if err != nil {
		return err
	}
	if len(in.Names) > 0 && in.Own == nil {
		return j.ingestOnRunner(ctx, in, sources, nil)
	}
	planner := &archive.Planner{Own: in.Own, OnlyOwn: in.OnlyOwn, Once: j.Stream.Sink.DryRun, AcceptLosses: in.AcceptGaps, AtOnce: j.Detach}
	copies, err := j.Copies(ctx)
	if receiver != nil {
		planner.Archive = receiver.archive
	} else if err == nil {
		planner.Archive, err = j.Archive(ctx)
	}
	if err != nil {
		return err
	}
	if in.Own == nil {
		sources = append(sources, j.kafkaSource(&kafkaio.Rereader{Copies: copies, DryRun: j.Stream.Sink.DryRun}, kafkaio.Options{Limit: j.sizeLimit()}))
	}
	return j.ingestOnRunner(ctx, in, append(sources, archiveSource(planner, j.sizeLimit())), receiver)
}

func (in Inputs) framingFor(c *contract.Contract) framing.Framing {
	if c.Format == contract.Avro && in.Framing != framing.Whole {
		return framing.Container
	}
	return in.Framing
}

// namedSources returns those of the topics and files. For a look, their planners record and accept nothing.
func (j *Job) namedSources(ctx context.Context, in Inputs, isLook bool) (sources []Source, err error) {
	var files []string
	for _, name := range in.Names {
		if isTopic(name) {
			source, err := j.topicSource(ctx, name, in, isLook)
			if err != nil {
				return sources, err
			}
			sources = append(sources, source)
		} else if !isReceived(name) {
			files = append(files, name)
		}
	}
	if len(files) > 0 {
		sources = append(sources, j.fileSource(j.remarkingPlanner(files, in, isLook), j.sizeLimit()))
	}
	return sources, nil
}

func closeAll(sources []Source) {
	for _, s := range sources {
		if s.close != nil {
			s.close()
		}
	}
}

// ingestOnRunner gives a cluster one streaming job to follow with, and otherwise plans here.
func (j *Job) ingestOnRunner(ctx context.Context, in Inputs, sources []Source, receiver *Receiver) error {
	cluster, isCluster := j.Runner.(*runners.Cluster)
	if !isCluster || !j.Follow {
		return j.Ingest(ctx, sources, receiver)
	}
	in.Names = in.Locations()
	if err := j.stream(ctx, cluster, in, sources, receiver); err != nil || receiver == nil {
		return errors.Join(err, receiver.seal())
	}
	j.Runner = runners.Direct{} // for what the receiver took while the job was ending
	return j.Ingest(ctx, sources[len(sources)-1:], receiver)
}

// Locations returns the names, less those that are received, as they hold in any working folder.
func (in Inputs) Locations() []string {
	names := slices.DeleteFunc(slices.Clone(in.Names), isReceived)
	for i, name := range names {
		if here, err := os.Getwd(); err == nil && !strings.Contains(name, "://") && !filepath.IsAbs(name) {
			names[i] = here + string(filepath.Separator) + name
		}
	}
	return names
}

func (j *Job) sideFolder(kind string) string {
	return icebergio.SideFolder(j.Stream.Sink.Lake.Warehouse, j.Stream.Contract, kind)
}

func (j *Job) sizeLimit() framing.SizeLimit {
	limit := framing.SizeLimit{MaxRecordBytes: j.Stream.Contract.MaxRecordBytes, Lake: j.Stream.Sink.Lake}
	if !j.Stream.Sink.DryRun {
		limit.Folder = icebergio.OversizeFolder(limit.Lake.Warehouse, j.Stream.Contract)
	}
	return limit
}

// Archive returns the stream's.
func (j *Job) Archive(ctx context.Context) (a archive.Archive, err error) {
	if config := j.Stream.Sink.Lake; config.Warehouse != "" {
		a = archiveOf(config.Warehouse, j.Stream.Contract)
		a.Storage, err = config.StorageAt(ctx, a.Folder)
	}
	return a, err
}

// archiveOf names the folders of a stream's archive.
func archiveOf(warehouse string, c *contract.Contract) archive.Archive {
	return archive.Archive{Folder: icebergio.SideFolder(warehouse, c, "archive"), Marks: icebergio.SideFolder(warehouse, c, "receivers")}
}

// Copies returns the archive's copies of topics.
func (j *Job) Copies(ctx context.Context) (archive.Copies, error) {
	return copiesOf(ctx, j.Stream.Sink.Lake, j.Stream.Contract)
}

func copiesOf(ctx context.Context, config lake.Config, c *contract.Contract) (copies archive.Copies, err error) {
	if config.Warehouse != "" {
		copies.Folder = icebergio.SideFolder(config.Warehouse, c, "topics")
		copies.Storage, err = config.StorageAt(ctx, copies.Folder)
	}
	return copies, err
}

func archiveSource(planner *archive.Planner, limit framing.SizeLimit) Source {
	return Source{Planner: planner, Read: func(s beam.Scope, units beam.PCollection) beam.PCollection { return archive.Read(s, limit, units) }}
}

func (j *Job) fileSource(planner Planner, limit framing.SizeLimit) Source {
	options := fileio.Options{Stream: j.Stream.Contract.Name, Limit: limit}
	return Source{Planner: planner, Read: func(s beam.Scope, units beam.PCollection) beam.PCollection { return fileio.Read(s, options, units) }}
}

func (j *Job) kafkaSource(planner Planner, options kafkaio.Options) Source {
	if j.Stream.Sink.Lake.Warehouse != "" {
		options.Copies = j.sideFolder("topics")
	}
	source := Source{Planner: planner, Read: func(s beam.Scope, units beam.PCollection) beam.PCollection { return kafkaio.Read(s, options, units) }}
	if options.Topic.Name != "" {
		source.close = options.Topic.Close
	}
	return source
}

func (j *Job) topicSource(ctx context.Context, name string, in Inputs, isLook bool) (Source, error) {
	c, sink := j.Stream.Contract, j.Stream.Sink
	copier, err := newCopier(ctx, sink, c, name, in.Start)
	if err != nil {
		return Source{}, err
	}
	planner := &kafkaio.Planner{
		Topic: copier.Topic, Stream: c.Name, Start: in.Start, AcceptGaps: in.AcceptGaps && !isLook, Copies: copier.Copies,
		Follow: j.Follow || isLook, DryRun: sink.DryRun || isLook, AtOnce: j.Detach, Workers: j.Runner.Workers(),
	}
	source := j.kafkaSource(planner, kafkaio.Options{Topic: copier.Topic, Limit: j.sizeLimit(), Copy: c.Archive && !sink.DryRun})
	source.copier = copier
	return source, nil
}

func newCopier(ctx context.Context, sink icebergio.Sink, c *contract.Contract, name string, start kafkaio.Start) (*kafkaio.Copier, error) {
	topic, err := kafkaio.ParseURL(name, sink.Properties, sink.Run)
	if err != nil {
		return nil, err
	}
	copies, err := copiesOf(ctx, sink.Lake, c)
	return &kafkaio.Copier{
		Planner: kafkaio.Planner{Topic: topic, Start: start, Copies: copies, Follow: true},
		Options: kafkaio.Options{Topic: topic, Copies: copies.Folder, Limit: framing.SizeLimit{MaxRecordBytes: c.MaxRecordBytes, Lake: sink.Lake}},
	}, err
}

// HasFiles reports whether any name is that of a file, a folder or a glob.
func (in Inputs) HasFiles() bool {
	return slices.ContainsFunc(in.Names, func(name string) bool { return !isTopic(name) && !isReceived(name) })
}

// HasSenders reports whether there are senders that wait for an answer, and no pipe, from which a run that fails must take nothing.
func (in Inputs) HasSenders() bool {
	return (in.Serve != nil || slices.ContainsFunc(in.Names, isSubscription)) && !slices.ContainsFunc(in.Names, isPipe)
}
