// Package debezium reads Debezium's change events. It gives the row as plain JSON, and the columns that the event's schema declares.
package debezium

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/avro"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

// Change is one event. It is good until the next is read.
type Change struct {
	// Op is c, u, d, r or t. It is empty for a message that changes no row, such as a heartbeat.
	Op   []byte
	Time time.Time
	// Position is that in the database's log, as text that sorts. It is empty if there is none.
	Position []byte
	// Row is an object. That of a delete has only the key, and that of a truncate nothing.
	Row []byte
	// Unavailable is a JSON array of the keys whose values PostgreSQL has left out, or empty.
	Unavailable []byte
	Table       *Table
}

// Table is a table of the database as one schema has it. Changes of one schema have the same address here.
type Table struct {
	DB, Schema, Name string
	// Key is sorted. It is empty if the change has none, as a truncate does not.
	Key []string
	// Columns is nil if the change has no schema.
	Columns []contract.Addition

	row *kind
}

// Origin is the table's full name.
func (t *Table) Origin() string { return t.DB + "." + t.Schema + "." + t.Name }

// Record is a change as a topic has it.
type Record struct {
	// Value and Key are JSON. Key is nil if there is none.
	Value, Key []byte
	// Writer is the value's schema if it was Avro.
	Writer *avro.Type
}

// Reader reads changes. It is not safe for concurrent use.
type Reader struct {
	change Change
	finder *jsonscan.Finder
	places map[string]*jsonscan.Place
	// rows has the kind of `after` for each schema, by its text or its avro.Type. lastSchema spares most events a look-up, and a scan.
	rows       map[any]*kind
	lastSchema []byte
	lastRow    *kind
	// lastKey is the start of the last key, up to its payload, and keyNames has that one's names.
	lastKey, keyNames []byte
	tables            map[*kind]map[string]*Table
	name, scratch     []byte
}

// maxCached bounds the schemas and tables that are remembered.
const maxCached = 2000

// NewReader returns a Reader.
func NewReader() *Reader {
	r := &Reader{
		finder: jsonscan.NewFinder(), places: map[string]*jsonscan.Place{}, rows: map[any]*kind{}, tables: map[*kind]map[string]*Table{},
	}
	for _, key := range []string{"before", "after", "op", "ts_ms", "source", "schema", "payload", "ddl", "status"} {
		r.places[key] = r.finder.Root.Key(key)
	}
	for _, key := range []string{"db", "schema", "table", "ts_ms", "ts_us", "lsn", "sequence", "file", "pos"} {
		r.places["source."+key] = r.places["source"].Key(key)
	}
	return r
}

// Syntax is the fault of a value that is not JSON.
type Syntax struct {
	Fault    jsonscan.Fault
	Position int
}

// Read returns a change, or one of the two reasons why there is none.
func (r *Reader) Read(record Record) (*Change, *Syntax, *failure.Problem) {
	data, row, syntax := r.open(record)
	if syntax != nil {
		return nil, syntax, nil
	}
	c, at := &r.change, func(key string) jsonscan.Value { return r.places[key].Value }
	c.Op = append(c.Op[:0], r.text(data, "op")...)
	switch {
	case r.finder.Root.Value.Kind == jsonscan.Null, string(c.Op) == "m", len(c.Op) == 0 && r.isNotice(data):
		c.Op = c.Op[:0]
		return c, nil, nil
	case len(c.Op) != 1 || !bytes.ContainsAny(c.Op, "cudrt"):
		return nil, nil, problem("$.op", failure.CodeFormat, "expected a change of Debezium's, whose op is c, u, d, r or t; "+
			"if the connector has the transform ExtractNewRecordState, remove that")
	case at("source.table").Kind != jsonscan.String:
		return nil, nil, problem("$.source.table", failure.CodeMissing, "a change must name its table")
	}
	micros, hasTime := wholeOf(data, at("source.ts_us"))
	if millis, hasMillis := wholeOf(data, at("source.ts_ms")); !hasTime {
		micros, hasTime = millis*1000, hasMillis
	}
	if !hasTime {
		return nil, nil, problem("$.source.ts_ms", failure.CodeMissing, "a change must have its time")
	}
	c.Time, c.Position, c.Table = time.UnixMicro(micros).UTC(), r.appendPosition(c.Position[:0], data), r.tableOf(data, row, record.Key)
	return c, nil, r.spellRow(data)
}

func problem(path, code, message string) *failure.Problem {
	return &failure.Problem{Code: code, Path: path, Message: message}
}

// isNotice knows the messages of the connector's own topics: changes of schema, ends of transactions, and heartbeats.
func (r *Reader) isNotice(data []byte) bool {
	root, keys := r.finder.Root.Value, 0
	if root.Kind != jsonscan.Object {
		return false
	}
	for range jsonscan.Members(data, root) {
		keys++
	}
	status := string(r.text(data, "status"))
	return r.places["ddl"].Value.Kind != jsonscan.Absent && r.places["source"].Value.Kind == jsonscan.Object ||
		status == "BEGIN" || status == "END" || keys == 1 && r.places["ts_ms"].Value.Kind == jsonscan.Number
}

func (r *Reader) text(data []byte, key string) []byte {
	v := r.places[key].Value
	if v.Kind != jsonscan.String {
		return nil
	}
	text, _ := v.Text(data, &r.scratch)
	return text
}

// open scans a change, and returns its text without the schema around it. The kind is nil if it has none.
func (r *Reader) open(record Record) (data []byte, row *kind, syntax *Syntax) {
	data = record.Value
	// Nine tenths of such a message are its schema, which is most often the last one's.
	if n := len(r.lastSchema); n > 0 && len(data) > n && data[len(data)-1] == '}' && bytes.HasPrefix(data, r.lastSchema) {
		if flaw, _ := r.finder.Scan(data[n : len(data)-1]); flaw == jsonscan.None {
			return data[n : len(data)-1], r.lastRow, nil
		}
	}
	if flaw, position := r.finder.Scan(data); flaw != jsonscan.None {
		return nil, nil, &Syntax{flaw, position}
	}
	if record.Writer != nil {
		return data, r.rowOf(*record.Writer, func() *schema { return fromAvro(*record.Writer, 0).member("after") }), nil
	}
	described, payload := r.places["schema"].Value, r.places["payload"].Value
	if described.Kind == jsonscan.Absent || payload.Kind == jsonscan.Absent {
		return data, nil, nil
	}
	row = r.rowOf(string(described.In(data)), func() *schema { return rowSchemaOf(described.In(data)) })
	if described.End < payload.Start {
		r.lastSchema, r.lastRow = append(r.lastSchema[:0], data[:payload.Start]...), row
	}
	data = payload.In(data)
	r.finder.Scan(data)
	return data, row, nil
}

func (r *Reader) rowOf(id any, read func() *schema) *kind {
	row, isKnown := r.rows[id]
	if !isKnown {
		if len(r.rows) >= maxCached {
			clear(r.rows)
			clear(r.tables)
		}
		if row = kindOf(read(), 0); row.Type != contract.Struct {
			row = nil
		}
		r.rows[id] = row
	}
	return row
}

// appendPosition takes PostgreSQL's last commit before a change and the change's own place, since that alone does not rise
// across transactions. It takes MySQL's file and place, but not the row, which begins anew within a compressed transaction.
func (r *Reader) appendPosition(out, data []byte) []byte {
	if lsn, has := wholeOf(data, r.places["source.lsn"].Value); has {
		before, _, _ := bytes.Cut(r.text(data, "source.sequence"), []byte(","))
		commit, _ := strconv.ParseUint(string(bytes.Trim(before, `[" `)), 10, 64)
		return fmt.Appendf(out, "%016X:%016X", commit, uint64(lsn))
	}
	if place, has := wholeOf(data, r.places["source.pos"].Value); has {
		return fmt.Appendf(out, "%s:%012d", r.text(data, "source.file"), place)
	}
	return out
}

// namesIn returns the quoted names of a key's columns, with commas between.
func (r *Reader) namesIn(key []byte) []byte {
	if len(r.lastKey) > 0 && bytes.HasPrefix(key, r.lastKey) {
		return r.keyNames
	}
	r.lastKey, r.keyNames = r.lastKey[:0], r.keyNames[:0]
	if !jsonscan.Valid(key) || jsonscan.ValueAt(key, 0).Kind != jsonscan.Object {
		return nil
	}
	object, members := jsonscan.ValueAt(key, 0), map[string]jsonscan.Value{}
	for quoted, member := range jsonscan.Members(key, object) {
		members[string(quoted.In(key))] = member
	}
	if described, payload := members[`"schema"`], members[`"payload"`]; described.Kind == jsonscan.Object &&
		payload.Kind == jsonscan.Object {
		if object = payload; described.End < payload.Start {
			r.lastKey = append(r.lastKey, key[:payload.Start]...)
		}
	}
	for quoted := range jsonscan.Members(key, object) {
		r.keyNames = append(append(r.keyNames, ","[:min(len(r.keyNames), 1)]...), quoted.In(key)...)
	}
	return r.keyNames
}

func (r *Reader) tableOf(data []byte, row *kind, key []byte) *Table {
	parts, keyNames := [...]string{"source.db", "source.schema", "source.table"}, r.namesIn(key)
	r.name = append(r.name[:0], keyNames...)
	for _, part := range parts {
		r.name = append(append(r.name, 0), r.places[part].Value.In(data)...)
	}
	if t := r.tables[row][string(r.name)]; t != nil {
		return t
	}
	t := &Table{DB: string(r.text(data, parts[0])), Name: string(r.text(data, parts[2])), row: row}
	t.Schema = cmp.Or(string(r.text(data, parts[1])), t.DB)                       // MySQL has none
	_ = json.Unmarshal(slices.Concat([]byte("["), keyNames, []byte("]")), &t.Key) // they are strings of JSON
	if slices.Sort(t.Key); row != nil {
		t.Columns = row.appendColumns(nil, "$")
		t.Key = slices.DeleteFunc(t.Key, func(name string) bool { return row.parts[name] == nil }) // one that a transform has added
	}
	if r.tables[row] == nil || len(r.tables[row]) >= maxCached {
		r.tables[row] = map[string]*Table{}
	}
	r.tables[row][string(r.name)] = t
	return t
}

func (r *Reader) spellRow(data []byte) *failure.Problem {
	c, side := &r.change, "after"
	c.Row, c.Unavailable = append(c.Row[:0], '{'), c.Unavailable[:0]
	op := c.Op[0]
	if op == 'd' {
		side = "before"
	}
	row := r.places[side].Value
	if op != 't' && row.Kind != jsonscan.Object {
		return problem("$."+side, failure.CodeMissing, "the change has no row")
	} else if op == 't' {
		c.Row = append(c.Row, '}')
		return nil
	}
	for quoted, v := range jsonscan.Members(data, row) {
		name, _ := quoted.Text(data, &r.scratch)
		k := untyped
		if c.Table.row != nil {
			k = cmp.Or(c.Table.row.parts[string(name)], k)
		}
		switch {
		// Unless the table's replica identity is full, the rest of a deleted row is made up.
		case op == 'd' && len(c.Table.Key) > 0 && !slices.ContainsFunc(c.Table.Key, func(own string) bool { return own == string(name) }):
		case op != 'r' && k.isUnavailable(v.In(data), v):
			c.Unavailable = append(append(c.Unavailable, "[,"[min(len(c.Unavailable), 1)]), quoted.In(data)...)
		default:
			c.Row = k.appendValue(appendKey(c.Row, quoted.In(data)), data, v)
		}
	}
	if c.Row = append(c.Row, '}'); len(c.Unavailable) > 0 {
		c.Unavailable = append(c.Unavailable, ']')
	}
	return nil
}
