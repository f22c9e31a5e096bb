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
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/objects"
	"github.com/sluice/sluice/io/fileio"
	"github.com/sluice/sluice/io/icebergio"
	"github.com/sluice/sluice/io/kafkaio"
	"github.com/sluice/sluice/runners"
	"github.com/sluice/sluice/schemas/contract"
)

// Inputs is what an ingest was told to read, and how.
type Inputs struct {
	// Names are files, folders, globs, topics, and "-" for Stdin. With none, the archive is read.
	Names           []string
	Stdin           io.Reader `json:"-"`
	Framing         framing.Framing
	ReingestChanged bool
	Start           kafkaio.Start
	AcceptGaps      bool
	// Receiver, if set, has the archive read too: the segments of that receiver.
	Receiver string
}

func isTopic(name string) bool { return strings.HasPrefix(name, "kafka:") }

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
		case isURL && scheme != "file" && !objects.IsURI(name) && !strings.Contains(scheme, "/"):
			return fault.Usagef("cannot read %s://; a source is a file, a folder or a glob (also on s3:// or gs://), kafka://HOST:PORT/TOPIC, or - for standard input", scheme)
		}
	}
	return nil
}

// IngestInputs ingests what the inputs name.
func (j *Job) IngestInputs(ctx context.Context, in Inputs) error {
	if j.Stream.Contract.Format == contract.Avro && in.Framing != framing.Whole {
		in.Framing = framing.Container
	}
	var files, pipes []string
	var sources []Source
	for _, name := range in.Names {
		switch {
		case isTopic(name):
			topic, err := kafkaio.ParseURL(name, j.Stream.Sink.Properties, j.Stream.Sink.Run)
			if err != nil {
				return err
			}
			defer topic.Close()
			sources = append(sources, j.topicSource(topic, in))
		case isPipe(name):
			pipes = append(pipes, name)
		default:
			files = append(files, name)
		}
	}
	if len(files) > 0 {
		sources = append(sources, j.fileSource(files, in))
	}
	if len(sources) > 0 && len(pipes) == 0 && in.Receiver == "" {
		return j.ingestOnRunner(ctx, in, sources, nil)
	}
	folder := j.sideFolder("archive")
	if j.Stream.Sink.DryRun && len(pipes) > 0 {
		scratch, err := os.MkdirTemp("", "sluice-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(scratch)
		folder = "file://" + scratch
	}
	config := j.Stream.Sink.Lake
	storage, err := config.StorageAt(ctx, folder)
	if err != nil {
		return err
	}
	var receiver *Receiver
	if len(pipes) > 0 {
		writer := archive.NewWriter(storage, folder, "stdin", func(try func() error) error { return fault.Retry(ctx, j.Stream.Sink.Patience, try) })
		if receiver, err = j.startReceiver(ctx, writer, pipes, in); err != nil {
			return err
		}
		in.Receiver = writer.Receiver
	}
	planner := &archive.Planner{Storage: storage, Folder: folder, Receiver: in.Receiver, Once: j.Stream.Sink.DryRun}
	sources = append(sources, Source{planner, func(s beam.Scope, units beam.PCollection) beam.PCollection { return archive.Read(s, config, units) }})
	return j.ingestOnRunner(ctx, in, sources, receiver)
}

func (j *Job) startReceiver(ctx context.Context, writer *archive.Writer, pipes []string, in Inputs) (*Receiver, error) {
	spill, err := j.sizeLimit().Spill(ctx)
	if err != nil {
		return nil, err
	}
	done := make(chan struct{})
	receiver := &Receiver{Seal: writer.Seal, Sealed: writer.Sealed(), Done: done}
	go func() {
		defer close(done)
		receiver.Err = j.receive(writer, pipes, in.Stdin, framing.Options{Framing: in.Framing, Limit: j.Stream.Contract.MaxRecordBytes, Spill: spill, Live: j.Follow})
	}()
	return receiver, nil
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

// Locations returns the names, less those of pipes, as they hold in any working folder.
func (in Inputs) Locations() []string {
	names := slices.DeleteFunc(slices.Clone(in.Names), isPipe)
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
		limit.Folder = j.sideFolder("oversize")
	}
	return limit
}

func (j *Job) fileSource(names []string, in Inputs) Source {
	c, config := j.Stream.Contract, j.Stream.Sink.Lake
	except := []string{c.File}
	for _, location := range append(j.Stream.Locations(), config.Warehouse) {
		if location != "" {
			except = append(except, lake.LocalPath(location))
		}
	}
	options := fileio.Options{Stream: c.Name, Limit: j.sizeLimit()}
	return Source{
		Planner: &fileio.Planner{
			Lake: config, Sources: names, Except: except,
			Framing: in.Framing, Follow: j.Follow, ReingestChanged: in.ReingestChanged,
			Workers: j.Runner.Workers(), RecoveredTails: j.Stream.RecoveredTails,
		},
		Read: func(s beam.Scope, units beam.PCollection) beam.PCollection { return fileio.Read(s, options, units) },
	}
}

func (j *Job) topicSource(topic kafkaio.Topic, in Inputs) Source {
	c, sink := j.Stream.Contract, j.Stream.Sink
	options := kafkaio.Options{Topic: topic, Limit: j.sizeLimit()}
	return Source{
		Planner: &kafkaio.Planner{
			Topic: topic, Stream: c.Name, Start: in.Start, AcceptGaps: in.AcceptGaps,
			Follow: j.Follow, DryRun: sink.DryRun, AtOnce: j.Detach, Workers: j.Runner.Workers(),
		},
		Read: func(s beam.Scope, units beam.PCollection) beam.PCollection { return kafkaio.Read(s, options, units) },
	}
}
