package erase

import (
	"bytes"
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/hint"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/parser/value"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/schemas"
)

// Subject says whose events to erase. An event is theirs if any part matches. No error or report quotes it.
type Subject struct {
	columns []wanted
	texts   [][]byte
}

// wanted is a column's value.
type wanted struct {
	field contract.Field
	// key is the value as column.Vector.AppendKey spells it.
	key []byte
	// hashed is the same for the column of a field with `hash`. Rows from before that have key.
	hashed []byte
	// value has it as its one row, and stored as its column does.
	value, stored *column.Vector
	// isDerived is set if only facts have it, since a lookup or `compute` gives it.
	isDerived bool
	text      string
	label
	// routes has those that read it so, by routeKey. isShared is set if all do.
	routes   []string
	isShared bool
}

// isOnlyForItsRoutes reports whether the same key and value on another route may well mean something else, as `"id": 17` does.
func (w *wanted) isOnlyForItsRoutes() bool {
	isPlainKey := func(path contract.Path) bool { return len(path) > 0 && oneWord.MatchString(path[len(path)-1].Key) }
	return !w.isShared && !w.isDistinct() && slices.ContainsFunc(w.field.From, isPlainKey)
}

// isDistinct reports whether the value is no short word or number.
func (w *wanted) isDistinct() bool {
	return len(w.text) >= shortestText && strings.ContainsFunc(w.text, unicode.IsLetter)
}

// shortestText keeps a slip from erasing everyone.
const shortestText = 4

// NewSubject takes values as COLUMN=VALUE, and texts. The snapshot tells which columns were added.
func NewSubject(c *contract.Contract, m stream.Snapshot, values, texts []string) (*Subject, error) {
	s := &Subject{}
	for _, text := range texts {
		s.texts = append(s.texts, []byte(text))
		if len(strings.TrimSpace(text)) < shortestText {
			return nil, fault.Usagef("a --text of fewer than %d characters would match other people's events", shortestText)
		}
	}
	for _, pair := range values {
		name, text, _ := strings.Cut(pair, "=")
		columns, err := wantedIn(contractsOf(c, m), name, text)
		s.columns = append(s.columns, columns...)
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// reading is the contract of some routes' events.
type reading struct {
	*contract.Contract
	routes []string
	// shared has the fields of all routes.
	shared []contract.Field
}

// routeKey tells `others` from the listed routes.
func routeKey(c *contract.Contract, r *contract.Route) string {
	if r == c.Routing.Others {
		return "others"
	}
	return "to." + r.Value
}

// contractsOf returns the contract of each route, and of each table with added columns, also if it adds no more.
func contractsOf(c *contract.Contract, m stream.Snapshot) (all []reading) {
	if c.Routing == nil {
		all = append(all, reading{c, nil, c.Fields})
	}
	adding := c.Copy()
	adding.Unknown = contract.Add
	for _, r := range adding.Routes() {
		r.Unknown = contract.Add
	}
	for _, r := range c.Routes() {
		if !r.Skips() {
			all = append(all, reading{c.ForRoute(r, r.Table+c.Tables.Suffix), []string{routeKey(c, r)}, c.Fields})
		}
	}
	for table, added := range m.AddedBy(adding) {
		if added == nil {
			continue
		}
		own := reading{Contract: adding.ForTable(table).With(added)}
		own.Fields = nil
		for _, r := range c.RoutesTo(table) {
			own.routes = append(own.routes, routeKey(c, r))
		}
		all = append(all, own)
	}
	return all
}

// wantedIn has one for each way in which some contracts read a column, and that can give the value.
func wantedIn(contracts []reading, name, text string) (all []wanted, err error) {
	if text == "" {
		return nil, fault.Usagef("--where takes COLUMN=VALUE, such as user_id=u-17")
	}
	var names []string
	var refusal error
	for _, c := range contracts {
		for i, f := range slices.Concat(c.Fields, c.Added) {
			if names = append(names, f.Name); f.Name != name || f.IsAbsent {
				continue
			}
			w, err := newWanted(c.Contract, f, text)
			w.routes, w.isShared = slices.Clone(c.routes), c.routes == nil || contract.IndexOf(c.shared, name) >= 0
			w.isDerived = i < len(c.Fields) && i >= len(c.EventFields()) || f.Compute != ""
			switch known := slices.IndexFunc(all, func(other wanted) bool { return other.field.YAML() == f.YAML() }); {
			case err != nil:
				refusal = err
			case known < 0:
				all = append(all, w)
			default:
				all[known].routes = append(all[known].routes, w.routes...)
			}
		}
	}
	if all != nil {
		return all, nil
	}
	slices.Sort(names)
	return nil, cmp.Or(refusal, fault.Usagef("--where names no column %q; %s", name, hint.For(name, slices.Compact(names))))
}

func newWanted(c *contract.Contract, f contract.Field, text string) (w wanted, err error) {
	name := f.Name
	w.field = f
	if f.Type == contract.JSON || len(f.Parts()) > 0 {
		return w, w.namesNoPerson()
	}
	convert, err := value.For(&w.field)
	if err != nil {
		return w, err
	}
	v := column.For(schemas.TypeOf(w.field.Clear()))
	if mismatch := convert(v, jsonscan.String, []byte(text)); mismatch != nil {
		return w, fault.Usagef("the value for %s does not fit: %s", name, mismatch.Message)
	}
	w.key, w.text = v.AppendKey(nil, 0), text
	w.label, w.value, w.stored = labelOf(c, &w.field), v, v
	if f.HashWith == "" {
		return w, nil
	}
	hasher, err := parser.NewHasher(&f)
	if err == nil {
		w.stored = column.For(schemas.TypeOf(&f))
		hasher.Append(w.stored, v, 0)
		w.hashed = w.stored.AppendKey(nil, 0)
	}
	return w, err
}

func (w *wanted) namesNoPerson() error {
	return fault.Usagef("%s is a %s, which names no person; use --text for what is within a value", w.field.Name, w.field.Type)
}

// CheckErasable refuses a column by which a person cannot be erased from all copies.
func (s *Subject) CheckErasable() error {
	for _, w := range s.columns {
		// An added column of whole numbers is most often a double.
		if !slices.Contains([]contract.Type{contract.String, contract.Int, contract.Long, contract.Decimal, contract.Binary},
			w.field.Type) &&
			!w.field.Exact {
			return w.namesNoPerson()
		} else if w.isDerived {
			return fault.Usagef("%s comes from a lookup or compute, so dead letters and the archive do not have it; "+
				"name a column of the event, such as the lookup's key", w.field.Name)
		}
	}
	if s.isEmpty() {
		return fault.Usagef("say whose events to erase: --where COLUMN=VALUE, or --text TEXT")
	}
	return nil
}

func (s *Subject) isEmpty() bool { return len(s.texts)+len(s.columns) == 0 }

// in returns the subject as another contract reads it. A column that this lacks is left out, unless it is of the same stream.
// The snapshot tells under which names an earlier version had a column.
func (s *Subject) in(c *contract.Contract, m stream.Snapshot, isSameStream bool) *Subject {
	other, contracts, isDone := &Subject{texts: s.texts}, contractsOf(c, m), map[[2]string]bool{}
	for _, w := range s.columns {
		own, _ := wantedIn(contracts, w.field.Name, w.text)
		if own = slices.DeleteFunc(own, func(w wanted) bool { return w.isDerived }); len(own) == 0 {
			own = nil
		}
		if own == nil {
			own, _ = wantedIn(contracts, formerName(c, m, w.field.Name), w.text)
		}
		if key := [2]string{w.field.Name, w.text}; own != nil && !isDone[key] {
			other.columns, isDone[key] = append(other.columns, own...), true
		} else if own == nil && isSameStream && !w.isDerived {
			other.columns = append(other.columns, w)
		}
	}
	return other
}

// formerName returns the name under which a contract has a column that has since been renamed, or "".
func formerName(c *contract.Contract, m stream.Snapshot, name string) string {
	for _, t := range m.Facts {
		for _, f := range cmp.Or(c.ForTable(t.Name), &contract.Contract{}).Fields {
			if t.RenamedTo(f.Name) == name {
				return f.Name
			}
		}
	}
	return ""
}

func (s *Subject) hasText(text []byte) bool {
	for _, wanted := range s.texts {
		for spelling := range spellings(text, wanted) {
			if bytes.Contains(spelling, wanted) {
				return true
			}
		}
	}
	return false
}

// mentionIn returns the strongest mention of any wanted value.
func (s *Subject) mentionIn(text []byte) (strongest mention) {
	for i := range s.columns {
		strongest = max(strongest, s.columns[i].mentionIn(text))
	}
	return strongest
}

// IsIn reports whether a person's own words give the subject away.
func (s *Subject) IsIn(words string) bool {
	return s.isInBytes([]byte(words)) || slices.ContainsFunc(s.columns, func(w wanted) bool {
		return len(w.text) >= shortestText && strings.Contains(words, w.text)
	})
}

// isInBytes is for what cannot be parsed.
func (s *Subject) isInBytes(text []byte) bool {
	return s.hasText(text) || s.mentionIn(text) == labelled
}

// truncation is what engines add to the name of a truncated column, whose short values stay whole.
var truncation = regexp.MustCompile(`_trunc(ate)?(_\d+)?$`)

// namesFolder reports whether a path leads through a partition's folder that has a wanted value in its name.
func (s *Subject) namesFolder(facts *lake.Table, path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		name, escaped, _ := strings.Cut(segment, "=")
		value, err := url.QueryUnescape(escaped)
		if err != nil {
			value = escaped
		}
		name = truncation.ReplaceAllString(name, "")
		isWanted := func(w wanted) bool {
			return (w.text == value || w.hashed != nil && string(w.stored.Bytes(0)) == value) &&
				(strings.EqualFold(name, w.field.Name) || strings.EqualFold(facts.RenamedTo(name), w.field.Name))
		}
		if s.hasText([]byte(value)) || slices.ContainsFunc(s.columns, isWanted) {
			return true
		}
	}
	return false
}

func (s *Subject) isInMeta(meta *failure.Meta) bool {
	return s.hasText(meta.Key) || slices.ContainsFunc(meta.Headers, func(h failure.Header) bool { return s.hasText(h.Value) })
}
