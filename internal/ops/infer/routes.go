package infer

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/klauspost/compress/s2"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/contract"
)

// Mixed is a Sample whose events may be of several types.
// It keeps them in a temporary file, since only all of them tell which key to sort by.
type Mixed struct {
	*Sample

	keys  typeKeys
	file  *os.File
	spool *s2.Writer
	err   error
}

// NewMixed returns one without events. Close it.
func NewMixed() (*Mixed, error) {
	file, err := os.CreateTemp("", "sluice-")
	if err != nil {
		return nil, err
	}
	m := &Mixed{Sample: NewSample(), file: file, spool: s2.NewWriter(file), err: os.Remove(file.Name())}
	m.also = func(text []byte, event jsonscan.Value) {
		m.keys.add(text, event)
		_, err := m.spool.Write(append(binary.AppendUvarint(nil, uint64(event.End-event.Start)), event.In(text)...))
		m.err = cmp.Or(m.err, err)
	}
	return m, nil
}

// Close deletes the events.
func (m *Mixed) Close() error { return errors.Join(m.spool.Close(), m.file.Close()) }

// TypeKey returns the paths by which the events' types differ, or nil if they are of one type.
func (m *Mixed) TypeKey() []contract.Path { return m.keys.best() }

// kind is the events that have one value.
type kind struct {
	*Sample
	value  string
	fields []*field
}

// sort returns a sample for each value at some paths, the largest first. It counts the events without any.
func (m *Mixed) sort(by []contract.Path) (kinds []*kind, unrouted int, err error) {
	if err := cmp.Or(m.err, m.spool.Flush()); err != nil {
		return nil, 0, err
	}
	in, byValue := bufio.NewReader(s2.NewReader(io.NewSectionReader(m.file, 0, math.MaxInt64))), map[string]*kind{}
	var text []byte
	for range m.Events {
		size, err := binary.ReadUvarint(in)
		if text = slices.Grow(text[:0], int(size))[:size]; err == nil {
			_, err = io.ReadFull(in, text)
		}
		if err != nil {
			return nil, 0, err
		}
		event := jsonscan.ValueAt(text, 0)
		value, hasValue := valueAt(text, event, by)
		switch {
		case !hasValue:
			unrouted++
			continue
		case byValue[value] == nil && len(kinds) == contract.DefaultMaxTables:
			return nil, 0, fmt.Errorf("the sample has more than %d values there, which are too many for a table each", len(kinds))
		case byValue[value] == nil:
			byValue[value] = &kind{Sample: NewSample(), value: value}
			kinds = append(kinds, byValue[value])
		}
		byValue[value].addEvent(text, event)
	}
	slices.SortStableFunc(kinds, func(a, b *kind) int { return b.Events - a.Events })
	return kinds, unrouted, nil
}

// valueAt returns the first scalar at one of some paths of keys.
func valueAt(text []byte, event jsonscan.Value, paths []contract.Path) (string, bool) {
	for _, path := range paths {
		v := event
		for _, step := range path {
			v = memberOf(text, v, step.Key)
		}
		switch v.Kind {
		case jsonscan.String:
			value, isText := v.Text(text, new([]byte))
			return string(value), isText
		case jsonscan.Number, jsonscan.Bool:
			return string(v.In(text)), true
		default:
		}
	}
	return "", false
}

func memberOf(text []byte, object jsonscan.Value, key string) jsonscan.Value {
	if object.Kind == jsonscan.Object {
		for quoted, member := range jsonscan.Members(text, object) {
			if own, _ := quoted.Text(text, new([]byte)); string(own) == key {
				return member
			}
		}
	}
	return jsonscan.Value{}
}

// RoutedContract is Contract with a route for each value at some paths. Those values are the only ones that it quotes.
func (m *Mixed) RoutedContract(o Options, by []contract.Path) (string, error) {
	kinds, unrouted, err := m.sort(by)
	if err != nil {
		return "", err
	} else if len(kinds) == 0 {
		return "", fmt.Errorf("no event of the sample has a value at %s", by[0])
	}
	var out strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&out, format+"\n", args...) }
	m.writeHead(&out)
	if unrouted > 0 {
		line("# Events that have no type, and will be dead letters: %s.", humanize.Comma(int64(unrouted)))
	}
	o.isRouted = true
	o.write(&out)
	m.writeRecordKeys(&out)
	shared := m.sharedFields(kinds)
	writeFields(&out, shared, m.root.hasMoreKeys)
	var paths []string
	for _, path := range by {
		paths = append(paths, contract.Scalar(path.Spelling()))
	}
	line("route:  # for one table of all events, give init --route none\n  by: [%s]", strings.Join(paths, ", "))
	line("  # others: \"events.%s_{route}\"  # without it, the events of a new type wait as dead letters\n  to:", o.Name)
	taken := []string{"dlq", "ledger"}
	for _, k := range kinds {
		name := contract.NameFor(cmp.Or(fmt.Sprintf("%.*s", contract.MaxRouteName, contract.RouteName(k.value)), "other"), taken)
		taken = append(taken, name)
		line("    %s:  # %s", contract.Scalar(k.value), english.Plural(k.Events, "event", ""))
		line("      table: events.%s_%s", o.Name, name)
		if len(k.fields) > 0 {
			line("      fields:")
		}
		for _, f := range k.fields {
			f.write(&out, "        ")
		}
	}
	return out.String(), nil
}

// sharedFields returns those that all types have alike, and gives each type the rest.
func (m *Mixed) sharedFields(kinds []*kind) []*field {
	for _, k := range kinds {
		k.fields = k.fieldsOf(&k.root, contract.ReservedNames())
	}
	readsKeyOf := func(f *field) func(*field) bool {
		return func(other *field) bool { return slices.Equal(f.From[0], other.From[0]) }
	}
	all := m.fieldsOf(&m.root, contract.ReservedNames())
	shared := slices.DeleteFunc(slices.Clone(all), func(f *field) bool {
		return slices.ContainsFunc(kinds, func(k *kind) bool {
			i := slices.IndexFunc(k.fields, readsKeyOf(f))
			return i < 0 || !f.isLike(k.fields[i])
		})
	})
	for _, k := range kinds {
		k.fields = slices.DeleteFunc(k.fields, func(own *field) bool { return slices.ContainsFunc(shared, readsKeyOf(own)) })
		taken := contract.ReservedNames()
		for _, f := range shared {
			taken = append(taken, f.Name)
		}
		for _, own := range k.fields {
			own.Name = contract.NameFor(own.Name, taken)
			taken = append(taken, own.Name)
		}
	}
	return shared
}

// isLike reports whether a field for all types suits one of them as well as its own.
func (f *field) isLike(own *field) bool {
	if f.Type != own.Type || f.of != nil && !f.of.isLike(own.of) {
		return false
	}
	return len(f.inner) == len(own.inner) && !slices.ContainsFunc(f.inner, func(part *field) bool {
		return !slices.ContainsFunc(own.inner, func(other *field) bool { return part.Name == other.Name && part.isLike(other) })
	})
}
