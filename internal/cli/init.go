package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/ingest"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/ops/infer"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/format"
	"github.com/sluice/sluice/internal/source/framing"
)

type initFlags struct {
	setup
	sourceFlags
	name, format, registry, from, route, protocol, message string
	sample                                                 uint
}

func (a *app) initCommand() *cobra.Command {
	f := initFlags{setup: withoutTables}
	command := &cobra.Command{
		Use:   "init SOURCE...",
		Short: "Print a contract that takes all of a sample, or all that a schema allows",
		Long: `Read the start of any source that ingest takes, and print a commented contract
that takes all of it: types, optional fields, time units and a partition.
If a key tells several types of event apart, each type gets a route and a table.
Nothing is written, and a topic's position does not move.

If SOURCE is a JSON Schema, an Avro schema or a .proto file, the contract is made from that.
With --protocol it is one for all that the clients of that protocol send.`,
		Example: `  sluice init events/ > orders.yaml
  sluice init order.schema.json > orders.yaml
  sluice init --protocol snowplow > web.yaml
  sluice init kafka://localhost:9092/orders --start 1h --sample 5000
  sluice init kafka://localhost:9092/orders --format avro --registry http://localhost:8081`,
		Args: func(command *cobra.Command, args []string) error {
			if f.protocol != "" {
				return cobra.NoArgs(command, args)
			} else if len(args) == 0 {
				return errors.New("name a source, as in 'sluice init events.jsonl'")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error { return a.init(command, &f, args) },
	}
	f.register(command)
	f.registerSources(command)
	flags := command.Flags()
	flags.StringVar(&f.name, "name", "", "the stream's `NAME`; by default that of the source")
	flags.StringVar(&f.format, "format", "", "json, avro, protobuf, csv or cloudevents; an Avro container and CSV are known without it")
	flags.StringVar(&f.protocol, "protocol", "", "in place of a source: "+strings.Join(initProtocols, ", "))
	flags.StringVar(&f.message, "message", "", "the `NAME` of the event's message in a .proto file")
	flags.StringVar(&f.registry, "registry", "", "the `URL` of a schema registry")
	flags.UintVar(&f.sample, "sample", 1_000_000, "read at most `N` records; 0 for all")
	flags.StringVar(&f.from, "from", "", "what SOURCE is: sample, json-schema, avro-schema or proto; by default its content says")
	flags.StringVar(&f.route, "route", "", "the `PATH` of the key that tells types apart, or none; by default the sample says")
	completeWith(command, "from", initKinds)
	completeWith(command, "format", []string{"json", "avro", "protobuf", "csv", "cloudevents"})
	completeWith(command, "protocol", initProtocols)
	return command
}

var initProtocols = []string{contract.Snowplow, contract.Segment, contract.CloudEvents}

const taggedUnions = "unions: tagged  # a union whose branches look alike keeps its branch"

var notInName = regexp.MustCompile(`[^\pL\pN]+`)

// nameOf makes a stream's name of a source's last plain part.
func nameOf(source string) string {
	for ; source != "." && source != "/"; source = path.Dir(source) {
		base := path.Base(source)
		if !sources.IsLog(source) {
			base, _, _ = strings.Cut(base, ".")
		}
		if name := strings.Trim(notInName.ReplaceAllString(base, "_"), "_"); name != "" && !strings.ContainsAny(base, "*?[{") {
			return strings.ToLower(name)
		}
	}
	return "events"
}

func (a *app) init(command *cobra.Command, f *initFlags, names []string) error {
	if err := f.read(command); err != nil {
		return err
	}
	if f.protocol != "" {
		text := infer.ForProtocol(f.protocol, cmp.Or(f.name, f.protocol))
		if text == "" {
			return fault.Usagef("--protocol cannot be %q; %s", f.protocol, hint.For(f.protocol, initProtocols))
		}
		return a.printContract(f, text, &infer.Sample{})
	}
	options := infer.Options{Name: cmp.Or(f.name, nameOf(names[0]))}
	if len(names) == 1 && strings.Contains(names[0], "://") {
		options.Keys = append(options.Keys, "source: "+contract.Scalar(names[0]))
	}
	if f.registry != "" {
		options.Keys = append(options.Keys, "registry: "+contract.Scalar(f.registry))
	}
	if f.format != "" {
		options.Keys = append(options.Keys, "format: "+contract.Scalar(f.format))
	}
	if kind, err := f.kindOf(names); err != nil {
		return err
	} else if kind != fromSample {
		return a.initFromSchema(f, options, kind, names[0])
	}
	if f.format == string(contract.Avro) {
		options.Keys = append(options.Keys, taggedUnions)
	}
	return a.initFromSample(command, f, options, names)
}

func (a *app) initFromSample(command *cobra.Command, f *initFlags, options infer.Options, names []string) error {
	by, err := contract.ParsePath(cmp.Or(f.route, "$"))
	if err != nil {
		return fault.Usagef("cannot read --route; %w", err)
	}
	sample, err := infer.NewMixed()
	if err != nil {
		return err
	}
	defer sample.Close()
	sample.IsUntyped = f.format == string(contract.CSVFormat)
	sourceErrors, err := a.takeSample(command, f, options, names, sample.Sample)
	isAvro := func(t batch.SourceError) bool { return t.Message == framing.IsAvro }
	isCSV := func(t batch.SourceError) bool { return t.Message == framing.IsCSV }
	if f.format == "" && slices.ContainsFunc(sourceErrors, isCSV) {
		f.format, options.Keys = string(contract.CSVFormat), append(options.Keys, "format: csv")
		return a.initFromSample(command, f, options, names)
	} else if f.format == "" && slices.ContainsFunc(sourceErrors, isAvro) {
		f.format, options.Keys = string(contract.Avro), append(options.Keys, "format: avro", taggedUnions)
		return a.initFromSample(command, f, options, names)
	}
	if err := errors.Join(joinSourceErrors(sourceErrors), err); err != nil {
		return err
	}
	if sample.IsDebezium() && f.route == "" && sources.IsLog(names[0]) {
		options.Keys = slices.DeleteFunc(options.Keys, func(key string) bool { return key == taggedUnions })
		return a.printContract(f, infer.MirrorContract(options), sample.Sample)
	}
	text, err := sample.Contract(options)
	if err != nil {
		return fault.Permanentf("%w; it has %s of other kinds. If they are not JSON, give --format",
			err, counted(int64(sample.Others), "record"))
	}
	paths := []contract.Path{by}
	if f.route == "" {
		paths = sample.TypeKey()
	}
	if f.route != "none" && paths != nil {
		if text, err = sample.RoutedContract(options, paths); err != nil {
			return fault.Permanentf("cannot draft routes: %w", err)
		}
	}
	return a.printContract(f, text, sample.Sample)
}

func (a *app) printContract(f *initFlags, text string, sample *infer.Sample) error {
	c, err := contract.Parse("the inferred contract", text)
	if err == nil {
		err = parser.Check(c, decode.Options{Properties: f.kafkaConfig})
	}
	if err != nil {
		return fault.Permanentf("%v; please report it", err)
	}
	if f.json {
		return a.printJSON(map[string]any{"contract": text, "events": sample.Events, "others": sample.Others})
	}
	_, err = fmt.Fprint(a.Stdout, text)
	return err
}

func (a *app) takeSample(
	command *cobra.Command, f *initFlags, options infer.Options, names []string, sample *infer.Sample,
) (sourceErrors []batch.SourceError, err error) {
	// Readers need a contract for its format and its limit alone. With the envelope, several objects in a record decode as an array.
	const keys = "tables: {facts: a.b, dead_letters: a.c}\nfields: {a: {type: json, from: $}}\nmax_record_bytes: 512MiB\nenvelope: {payload: $}"
	reading, err := contract.Parse("",
		fmt.Sprintf("name: %s\n%s\n%s", contract.Scalar(options.Name), keys, strings.Join(options.Keys, "\n")))
	if mistake, ok := errors.AsType[*contract.Error](err); ok {
		return nil, fault.Usagef("%s", mistake.Message)
	} else if reading.Format == contract.Avro && f.registry == "" && sources.IsLog(names[0]) {
		return nil, fault.Usagef("an Avro topic needs --registry URL")
	}
	inputs, err := f.inputs(a, reading, names, &f.setup)
	if err != nil {
		return nil, err
	}
	err = a.withRun(command.Context(), reading, &f.setup, func(ctx context.Context, run *driver.Run) error {
		decoder, outage := format.NewDecoder(reading, run.Stream.Spec().ParserOptions())
		records := uint(0)
		defer a.showProgress(ctx, run, false)()
		err := ingest.Sample(ctx, run, inputs, func(b *batch.Records) bool {
			for _, r := range b.Items {
				text, detail := b.Payload(r), cmp.Or(b.DetailOf(r), &batch.Detail{})
				if outage != nil || f.sample > 0 && records >= f.sample {
					return false
				} else if records++; detail.Skip {
					continue
				} else if decoder.IsEncoded(text) {
					text, _, outage = decoder.AppendJSON(ctx, nil, text, b.Origins[r.Origin].URI, &detail.Meta)
				}
				size := int(r.End - r.Start)
				if reading.Format.IsJSON() { // the limit also holds for what a compressed record inflates to
					size = max(size, len(text))
				}
				sample.Add(text, size)
			}
			return true
		})
		sourceErrors = run.Report.SourceErrors
		return cmp.Or(outage, err)
	})
	return sourceErrors, err
}
