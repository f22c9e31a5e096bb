package contract

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Lookup is one step of `enrich`. Exactly one of File, MaxMind, SQL and HTTP is set.
type Lookup struct {
	Name string
	// Line is the line of the key that names the source.
	Line int `json:"-"`

	// File and MaxMind are paths as the contract spells them.
	File    string      `json:",omitempty"`
	MaxMind string      `json:",omitempty"`
	SQL     *SQLLookup  `json:",omitempty"`
	HTTP    *HTTPLookup `json:",omitempty"`
	// Local is the file of File, MaxMind or SQLite.
	Local LocalFile `json:"-"`

	// Key has the columns whose values are looked up, and Match their names in File.
	Key   []Field
	Match []string `json:",omitempty"`
	// Fields are read from the answer. They also stand at the end of the contract's.
	Fields []Field

	FailsOnMiss   bool          `json:",omitempty"`
	FailsOnOutage bool          `json:"-"`
	Timeout       time.Duration `json:"-"`
	CacheTTL      time.Duration `json:"-"`
	CacheBytes    int           `json:"-"`
}

// LocalFile is a file that a lookup reads.
type LocalFile struct {
	// Path is absolute.
	Path string
	// Copy is its content, if it is small and the contract came in a Bundle.
	Copy []byte `json:",omitempty"`
}

const (
	// maxCarriedBytes keeps a job's graph small: each of its steps holds the bundle.
	maxCarriedBytes = 256 << 10
	leastCacheBytes = 1 << 10
)

var (
	lookupSources = []string{"file", "sql", "http", "maxmind"}
	// keyTypes are those whose values have one spelling.
	keyTypes   = []Type{String, Int, Long, Boolean, Date}
	lookupName = regexp.MustCompile(`^[\pL\pN_-]+$`)
)

// EventFields returns the fields that are read from the event, and not from a lookup.
func (c *Contract) EventFields() []Field {
	own := len(c.Fields)
	for i := range c.Enrich {
		own -= len(c.Enrich[i].Fields)
	}
	return c.Fields[:own:own]
}

// ForComparing returns the contract by which to tell which row an event once became. Lookups may answer otherwise
// by now, so it has none, nor the rules that need them, unless they can decide on a repair or a duplicate.
func (c *Contract) ForComparing() *Contract {
	dedupesByLookup := func(own *Contract) bool { return c.dedupesByLookup(own.Dedupe) }
	if len(c.AllRepairs()) > 0 || slices.ContainsFunc(c.ByRoute(), dedupesByLookup) {
		return c.WaitingOutOutages()
	}
	return c.withoutLookups()
}

// withoutLookups returns a copy without lookups, their columns, and the rules and the `dedupe` that name those.
func (c *Contract) withoutLookups() *Contract {
	plain := c.Copy()
	plain.Enrich, plain.Fields = nil, c.EventFields()
	strip := func(rules *[]Expression, dedupe **Dedupe) {
		*rules = slices.DeleteFunc(slices.Clone(*rules), func(rule Expression) bool { return c.needsLookup(rule.Text) })
		if c.dedupesByLookup(*dedupe) {
			*dedupe = nil
		}
	}
	strip(&plain.Rules, &plain.Dedupe)
	for _, r := range plain.Routes() {
		strip(&r.Rules, &r.Dedupe)
	}
	return plain
}

func (c *Contract) needsLookup(text string) bool {
	return slices.ContainsFunc(c.Fields[len(c.EventFields()):], func(f Field) bool { return wholeWord(f.Name).MatchString(text) })
}

func (c *Contract) dedupesByLookup(d *Dedupe) bool {
	return d != nil && (c.needsLookup(d.Time) || slices.ContainsFunc(d.Key, c.needsLookup))
}

// isCarried reports whether a lookup's file is one that a Bundle takes along.
func (s *Lookup) isCarried() bool {
	info, err := os.Stat(s.Local.Path)
	return s.SQL == nil && err == nil && info.Mode().IsRegular() && info.Size() <= maxCarriedBytes
}

// SharedFiles returns the files of lookups that each worker must find under the same path.
func (c *Contract) SharedFiles() (paths []string) {
	for i := range c.Enrich {
		if s := &c.Enrich[i]; s.Local.Path != "" && !s.isCarried() {
			paths = append(paths, s.Local.Path)
		}
	}
	return paths
}

// lookupFiles returns each lookup's file, for a Bundle.
func (c *Contract) lookupFiles() (files []LocalFile) {
	for i := range c.Enrich {
		file := c.Enrich[i].Local
		if c.Enrich[i].isCarried() {
			file.Copy, _ = os.ReadFile(file.Path) // a worker that finds neither says so
		}
		files = append(files, file)
	}
	return files
}

// enrich reads the steps in order, so that each may take its key from the columns of those before it.
func (l *loader) enrich(e entry) {
	c := l.contract
	for _, named := range l.entries(e.value, "enrich") {
		if !lookupName.MatchString(named.key) {
			l.failf(named.line, "%q cannot be a lookup's name; use letters, digits, _ and -", named.key)
		}
		step := l.lookup(named)
		for _, f := range step.Fields {
			if slices.ContainsFunc(c.Fields, func(other Field) bool { return strings.EqualFold(f.Name, other.Name) }) {
				l.failf(f.Line, "there is a column %s already; give this one another name and `from: %s`", f.Name, f.Name)
			}
		}
		c.Enrich, c.Fields = append(c.Enrich, step), append(c.Fields, step.Fields...)
	}
}

func (l *loader) lookup(named entry) Lookup {
	s := Lookup{Name: named.key, Timeout: 5 * time.Second, CacheTTL: 5 * time.Minute, CacheBytes: 64 << 20}
	what := "the lookup " + named.key
	entries := l.options(named.value, what, "lookup")
	sources := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return !slices.Contains(lookupSources, e.key) })
	if len(sources) != 1 {
		l.failf(named.line, "%s needs exactly one of %s", what, strings.Join(lookupSources, ", "))
	}
	l.require(entries, named.line, what, "key: sku", "fields: {category: string}")
	if l.err != nil {
		return s
	}
	l.lookupKey(&s, *find(entries, "key"))
	if l.err != nil {
		return s
	}
	l.lookupSource(&s, sources[0])
	for _, e := range entries {
		l.lookupOption(&s, e)
	}
	for i := range s.Fields {
		f := &s.Fields[i]
		f.Optional = f.Optional || !s.FailsOnMiss
		if f.Meta != "" {
			l.failf(f.Line, "a lookup's field is read from its answer; move %s to the contract's fields", f.Name)
		}
	}
	return s
}

func (l *loader) lookupKey(s *Lookup, e entry) {
	for _, item := range l.list(e.value) {
		name := l.column(item, "key", keyTypes)
		if i := slices.IndexFunc(l.contract.Fields, func(f Field) bool { return f.Name == name }); i >= 0 {
			s.Key = append(s.Key, Field{Name: name, Type: l.contract.Fields[i].Type})
		}
	}
	if s.Key == nil {
		l.failf(e.line, "key is empty; name a column")
	}
}

func (l *loader) lookupSource(s *Lookup, e entry) {
	s.Line = e.line
	switch e.key {
	case "file":
		s.File, s.Match = l.localFile(s, e), s.keyNames()
		if !slices.Contains([]string{".csv", ".tsv", ".jsonl", ".ndjson"}, strings.ToLower(filepath.Ext(s.File))) {
			l.failf(e.line, "the file's name must tell its format: .csv, .tsv, .jsonl or .ndjson")
		}
	case "maxmind":
		s.MaxMind = l.localFile(s, e)
		if len(s.Key) != 1 || s.Key[0].Type != String {
			l.failf(e.line, "the key of maxmind is one string column, with an IP address")
		}
	case "sql":
		l.sqlLookup(s, e)
	default:
		l.httpLookup(s, e)
	}
}

func (s *Lookup) keyNames() (names []string) {
	for i := range s.Key {
		names = append(names, s.Key[i].Name)
	}
	return names
}

func (l *loader) localFile(s *Lookup, e entry) string {
	path := l.text(e.value, e.key)
	if strings.Contains(path, "://") {
		l.failf(e.line, "%s takes the path of a local file", e.key)
	}
	s.Local.Path = path
	if !filepath.IsAbs(path) {
		var err error
		if s.Local.Path, err = filepath.Abs(filepath.Join(filepath.Dir(l.contract.File), path)); err != nil {
			l.failf(e.line, "cannot find %s: %v", path, err)
		}
	}
	return path
}

func (l *loader) lookupOption(s *Lookup, e entry) {
	if s.SQL == nil && s.HTTP == nil && slices.Contains([]string{"on_outage", "timeout", "cache"}, e.key) {
		l.failf(e.line, "%s is for sql and http; a file is held in memory", e.key)
	}
	switch e.key {
	case "match":
		s.Match = nil
		for _, item := range l.list(e.value) {
			s.Match = append(s.Match, l.text(item, e.key))
		}
		if s.File == "" || len(s.Match) != len(s.Key) {
			l.failf(e.line, "match is for a file, and names one of its columns for each of key")
		}
	case "fields":
		s.Fields = l.fields(e, 0)
	case "on_miss":
		s.FailsOnMiss = !isNull(e.value) && l.choice(e, "null", "dead_letter") == "dead_letter"
	case "on_outage":
		s.FailsOnOutage = l.choice(e, "retry", "dead_letter") == "dead_letter"
	case "timeout":
		s.Timeout = l.duration(e)
	case "cache":
		for _, option := range l.options(e.value, "cache", "cache") {
			if option.key == "ttl" {
				s.CacheTTL = l.duration(option)
			} else if s.CacheBytes = l.size(option); s.CacheBytes < leastCacheBytes {
				l.failf(option.line, "max_bytes counts bytes, not entries; give at least 1KiB")
			}
		}
	}
}

// WaitingOutOutages returns the contract without `on_outage: dead_letter`, for a look whose result an outage must not change.
func (c *Contract) WaitingOutOutages() *Contract {
	patient := *c
	patient.Enrich = slices.Clone(c.Enrich)
	for i := range patient.Enrich {
		patient.Enrich[i].FailsOnOutage = false
	}
	return &patient
}
