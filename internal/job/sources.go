package job

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/sluice/sluice/internal/archive"
	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/framing"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/io/fileio"
	"github.com/sluice/sluice/io/icebergio"
)

// Inputs is what an ingest was told to read, and how.
type Inputs struct {
	// Names are files, folders and globs, and "-" for Stdin. With none, the archive is read.
	Names           []string
	Stdin           io.Reader
	Framing         framing.Framing
	ReingestChanged bool
}

// Check refuses names that no source understands.
func (in Inputs) Check() error {
	for _, name := range in.Names {
		if scheme, _, isURL := strings.Cut(name, "://"); isURL && scheme != "file" && !strings.Contains(scheme, "/") {
			return fault.Usagef("cannot read %s://; a source is a file, a folder, a glob or - for standard input", scheme)
		}
	}
	return nil
}

// isPipe reports whether a name has no positions to go back to, as /dev/stdin and <(command) have none.
func isPipe(name string) bool {
	info, err := os.Stat(name)
	return name == "-" || name == "/dev/stdin" || err == nil && !info.IsDir() && !info.Mode().IsRegular()
}

// IngestInputs ingests what the inputs name.
func (j *Job) IngestInputs(ctx context.Context, in Inputs) error {
	var files, pipes []string
	for _, name := range in.Names {
		if isPipe(name) {
			pipes = append(pipes, name)
		} else {
			files = append(files, name)
		}
	}
	var sources []Source
	if len(files) > 0 {
		sources = append(sources, j.fileSource(files, in))
	}
	if len(files) > 0 && len(pipes) == 0 {
		return j.Ingest(ctx, sources, nil)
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
	planner := &archive.Planner{Storage: storage, Folder: folder, Once: j.Stream.Sink.DryRun}
	sources = append(sources, Source{planner, func(s beam.Scope, units beam.PCollection) beam.PCollection { return archive.Read(s, config, units) }})
	if len(pipes) == 0 {
		return j.Ingest(ctx, sources, nil)
	}
	spill, err := framing.SpillTo(ctx, config, j.oversizeFolder())
	if err != nil {
		return err
	}
	writer := archive.NewWriter(storage, folder, "stdin")
	planner.Receiver = writer.Receiver
	done := make(chan error, 1)
	go func() {
		done <- receive(writer, pipes, in.Stdin, framing.Options{Framing: in.Framing, Limit: j.Stream.Contract.MaxRecordBytes, Spill: spill, Live: j.Follow})
	}()
	return j.Ingest(ctx, sources, &Receiver{Seal: writer.Seal, Sealed: writer.Sealed(), Done: done})
}

// receive copies pipes to the archive, one after the other, as one input.
func receive(writer *archive.Writer, pipes []string, stdin io.Reader, options framing.Options) error {
	for _, name := range pipes {
		input := io.NopCloser(stdin)
		var err error
		if name == "-" {
			name = "standard input"
		} else if input, err = os.Open(name); err != nil {
			return fault.Lastingf("cannot read %w", err)
		}
		options.Offset, err = writer.Copy(input, options)
		if err := errors.Join(err, input.Close()); err != nil {
			return fault.Lastingf("cannot read %s: %w", name, err)
		}
	}
	return nil
}

func (j *Job) sideFolder(kind string) string {
	return icebergio.SideFolder(j.Stream.Sink.Lake.Warehouse, j.Stream.Contract, kind)
}

func (j *Job) oversizeFolder() string {
	if j.Stream.Sink.DryRun {
		return ""
	}
	return j.sideFolder("oversize")
}

func (j *Job) fileSource(names []string, in Inputs) Source {
	c, config := j.Stream.Contract, j.Stream.Sink.Lake
	options := fileio.Options{Stream: c.Name, MaxRecordBytes: c.MaxRecordBytes, Oversize: j.oversizeFolder(), Lake: config}
	return Source{
		Planner: &fileio.Planner{
			Sources: names, Except: []string{lake.LocalPath(config.Warehouse), c.File},
			Framing: in.Framing, Follow: j.Follow, ReingestChanged: in.ReingestChanged,
			Workers: j.Runner.Workers(), RecoveredTails: j.Stream.RecoveredTails,
		},
		Read: func(s beam.Scope, units beam.PCollection) beam.PCollection { return fileio.Read(s, options, units) },
	}
}
