package infer

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/sluice/sluice/internal/contract"
)

// Options is what a contract says beside its fields.
type Options struct {
	Name string
	// Keys are whole lines, such as `format: avro`.
	Keys []string

	isRouted bool
}

// ErrNoFields is the error of a sample without a key.
var ErrNoFields = errors.New("the sample has no JSON object with a key")

// Contract returns YAML with comments. These never quote a value.
func (s *Sample) Contract(o Options) (string, error) {
	fields := s.fieldsOf(&s.root, contract.ReservedNames())
	if fields == nil {
		return "", ErrNoFields
	}
	var out strings.Builder
	s.writeHead(&out)
	o.write(&out)
	s.writeRecordKeys(&out)
	writeFields(&out, fields, len(fields) < len(s.root.members) || s.root.hasMoreKeys)
	return out.String(), nil
}

func (s *Sample) writeHead(out *strings.Builder) {
	fmt.Fprintf(out, "# Inferred from %s %s. A field that every event had is required: make it optional if it may be absent.\n",
		humanize.Comma(int64(s.Events)), english.PluralWord(s.Events, "event", ""))
	if s.Others > 0 {
		fmt.Fprintf(out, "# Records that are not JSON objects, and will be dead letters: %s.\n", humanize.Comma(int64(s.Others)))
	}
}

func (s *Sample) writeRecordKeys(out *strings.Builder) {
	if s.isWrapped {
		fmt.Fprintln(out, "envelope: {payload: $}  # some records hold their events in an array or a string")
	}
	if s.largest > contract.DefaultMaxRecordBytes {
		fmt.Fprintf(out, "max_record_bytes: %dMiB\n", min(512, 1<<bits.Len(uint(s.largest>>20))))
	}
}

func (o Options) write(out *strings.Builder) {
	fmt.Fprintf(out, "name: %s\ntables:\n", contract.Scalar(o.Name))
	if !o.isRouted {
		fmt.Fprintf(out, "  facts: events.%s\n", o.Name)
	}
	fmt.Fprintf(out, "  dead_letters: events.%s_dlq\n", o.Name)
	for _, key := range o.Keys {
		fmt.Fprintln(out, key)
	}
}

// writeFields writes the fields and all that follows them.
func writeFields(out *strings.Builder, fields []*field, hasMoreKeys bool) {
	line := func(format string, args ...any) { fmt.Fprintf(out, format+"\n", args...) }
	if len(fields) > 0 {
		line("fields:")
	}
	for _, f := range fields {
		f.write(out, "  ")
	}
	if time := eventTime(fields); time != "" {
		line("partition: [%s]", "days("+time+")")
	} else {
		line("partition: [days(_ingest_time)]  # no time is in every event")
	}
	line("lineage: true  # each fact says where it came from")
	if hasMoreKeys {
		line("unknown: keep  # some keys have no field, being too many or standing twice; they land in _unknown")
	} else {
		line("unknown: keep  # keys that no field reads land in _unknown; ignore drops them, and reject fails the event")
	}
	line("# rules:  # CEL that is true for a good event\n#   name: expression")
}

func (f *field) write(out *strings.Builder, indent string) {
	comment := ""
	if f.notes != nil {
		comment = "  # " + strings.Join(f.notes, "; ")
	}
	if f.of == nil && f.inner == nil {
		fmt.Fprintf(out, "%s%s%s\n", indent, f.YAML(), comment)
		return
	}
	fmt.Fprintf(out, "%s%s:%s\n", indent, contract.Scalar(cmp.Or(f.Name, "of")), comment)
	for _, option := range f.Options() {
		fmt.Fprintf(out, "%s  %s\n", indent, option)
	}
	if f.of != nil {
		f.of.write(out, indent+"  ")
		return
	}
	fmt.Fprintf(out, "%s  fields:\n", indent)
	for _, inner := range f.inner {
		inner.write(out, indent+"    ")
	}
}

var (
	ownTime   = regexp.MustCompile(`(?i)^(event_?(ts|time\w*|date)|time(stamp)?|ts|(created|occurred|sent)_?(at)?)$`)
	otherTime = regexp.MustCompile(`(?i)birth|born|dob|expir|due|valid`)
)

// eventTime returns the required column that most likely says when the event happened, or "".
func eventTime(fields []*field) string {
	times := slices.DeleteFunc(slices.Clone(fields), func(f *field) bool {
		return f.Optional || f.Type != contract.Timestamp && f.Type != contract.Date || otherTime.MatchString(f.Name)
	})
	if len(times) == 0 {
		return ""
	}
	return times[max(0, slices.IndexFunc(times, func(f *field) bool { return ownTime.MatchString(f.Name) }))].Name
}
