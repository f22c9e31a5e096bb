// Package contract reads the YAML file that describes one stream: its tables,
// its columns, and what makes an event good.
package contract

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
)

// DefaultMaxRecordBytes is the size limit of a contract that sets none.
const DefaultMaxRecordBytes = 16 << 20

// Contract is a checked contract. Treat it as read-only.
type Contract struct {
	// File is what it was read from.
	File string `json:"-"`
	text string
	// keptAs is the version of a contract that a warehouse has kept, which may lack some parts.
	keptAs string

	Name   string `json:"-"`
	Tables Tables `json:"-"`
	// Sources are used when a command names none.
	Sources []string `json:"-"`
	// Partition is nil if the contract leaves partitioning to the table.
	Partition []Partition `json:"-"`
	Lineage   bool        `json:"-"`

	// Registry is the URL of a schema registry, and DeadLetterTopic that of a Kafka topic. Either may be empty.
	Registry        string `json:"-"`
	DeadLetterTopic string `json:"-"`

	// Entity is nil if a replay may land events in any order.
	Entity *Entity `json:"-"`
	// Current is nil if the facts have no current state. With routes, only the routes have it.
	Current *Current `json:"-"`
	// Archive keeps a copy of what is read from Kafka.
	Archive   bool      `json:"-"`
	Listen    Listen    `json:"-"`
	Alerts    *Alerts   `json:"-"`
	Retention Retention `json:"-"`

	// What follows decides verdicts, and so makes up Version.
	// Format is checked by the parser, which knows the formats.
	Format     Format
	FormatLine int `json:"-"`
	// Schemas are Avro schemas. The last is the schema of a bare datum.
	Schemas        []Attachment `json:",omitempty"`
	JSONSchema     *JSONSchema  `json:",omitempty"`
	Fields         []Field
	Enrich         []Lookup     `json:",omitempty"`
	Rules          []Expression `json:",omitempty"`
	Skips          []Expression `json:",omitempty"`
	Repairs        []Expression `json:",omitempty"`
	Dedupe         *Dedupe      `json:",omitempty"`
	Unknown        Unknown      `json:",omitempty"`
	Envelope       *Path        `json:",omitempty"`
	MaxRecordBytes int
	// MaxColumns is 0 for DefaultMaxColumns.
	MaxColumns int `json:",omitempty"`
	// Routing is nil if all facts go to Tables.Facts.
	Routing *Routing `json:",omitempty"`
	// Mirror is nil unless the events are Debezium's.
	Mirror *Mirror `json:",omitempty"`
	AvroOptions
	// Protos and Message are for Protobuf, and Pattern for text.
	Protos  []ProtoFile `json:",omitempty"`
	Message string      `json:",omitempty"`
	CSV     *CSV        `json:",omitempty"`
	Pattern string      `json:",omitempty"`

	// Added and Overflows are set by With.
	Added     []Field `json:"-"`
	Overflows bool    `json:"-"`
}

// Tables names a stream's tables, each as namespace.table.
type Tables struct {
	// Facts is empty if the contract has routes.
	Facts       string
	DeadLetters string
	// Suffix ends the name of each route's table and each current state, as after a rebuild.
	Suffix string
	// Ledger is set only if it does not have its usual name, as after a rebuild.
	Ledger string
	Line   int
}

// Unknown says what becomes of keys that no field reads.
type Unknown string

// The choices for unknown keys.
const (
	Ignore Unknown = "ignore"
	Reject Unknown = "reject"
	Keep   Unknown = "keep"
	Add    Unknown = "add"
)

// Entity names the columns by which a replay tells that an event has been overtaken.
type Entity struct {
	Key   []string
	Order string
}

// Dedupe names the columns by which an event is known to have landed before.
type Dedupe struct {
	Key    []string
	Time   string
	Within time.Duration
}

// Expression is a named piece of CEL or, for a repair, of jq.
type Expression struct {
	Name string
	Text string
	Line int `json:"-"`
}

// Partition is one Iceberg partition transform.
type Partition struct {
	// Transform is in Iceberg's spelling: identity, day, bucket[16].
	Transform string
	Column    string
}

// Type is the type of a field.
type Type string

// The types of a field.
const (
	String    Type = "string"
	Int       Type = "int"
	Long      Type = "long"
	Decimal   Type = "decimal"
	Double    Type = "double"
	Boolean   Type = "boolean"
	Timestamp Type = "timestamp"
	Date      Type = "date"
	Binary    Type = "binary"
	JSON      Type = "json"
	List      Type = "list"
	Map       Type = "map"
	Struct    Type = "struct"
)

// LocalTimestamp has no zone. Only a database's schema gives it.
const LocalTimestamp Type = "timestamp without zone"

// Field is a column, or a part of one.
type Field struct {
	Name string
	Type Type
	Line int `json:"-"`

	// RenamedFrom is the column's earlier name. It decides no verdict.
	RenamedFrom string `json:"-"`

	// From lists where the value may be; the first path with a value counts.
	From []Path `json:",omitempty"`
	// Meta, set instead of From, is key, source_time, topic, headers.NAME or wrapper.PATH.
	Meta     string `json:",omitempty"`
	Optional bool   `json:",omitempty"`
	// Compute is the CEL that gives the value, if Meta is MetaCompute.
	Compute string `json:",omitempty"`
	// HashWith names the variable with the secret, if the column has the value's HMAC. Type is then that of the value.
	HashWith string `json:",omitempty"`
	// Private keeps the value out of statistics, and of all that is shown.
	Private bool `json:",omitempty"`
	// Default is JSON text, or empty.
	Default string `json:",omitempty"`
	// IsAbsent marks the column of another route of the same table, which is null. IsAdded marks one that `unknown: add` made.
	IsAbsent, IsAdded bool `json:"-"`

	Precision int    `json:",omitempty"`
	Scale     int    `json:",omitempty"`
	Round     string `json:",omitempty"`
	Encoding  string `json:",omitempty"`
	// Exact refuses a whole number that a double cannot hold.
	Exact bool `json:",omitempty"`
	// TakesNaN lets a double be NaN or infinite, as a database's can.
	TakesNaN bool `json:",omitempty"`

	Unit   string     `json:",omitempty"`
	Layout string     `json:",omitempty"`
	Zone   string     `json:",omitempty"`
	Min    *time.Time `json:",omitempty"`
	Max    *time.Time `json:",omitempty"`

	// Of describes the elements of a list or the values of a map.
	Of *Field `json:",omitempty"`
	// Fields are set for a struct.
	Fields []Field `json:",omitempty"`
}

// TypeName is the field's type as a contract spells it.
func (f *Field) TypeName() string {
	if f.Type == Decimal {
		return fmt.Sprintf("decimal(%d,%d)", f.Precision, f.Scale)
	}
	return string(f.Type)
}

// Version is a hash of all that decides an event's verdict. Comments, layout
// and the names under `tables` do not change it.
func (c *Contract) Version() string {
	if c.IsKept() {
		return c.keptAs
	}
	text, err := json.Marshal(c)
	if err != nil {
		panic(err) // a Contract holds only strings, numbers and checked times
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:6])
}

// WhyHeld says what `entity` holds an event back for.
func (c *Contract) WhyHeld() string {
	if c.Routing != nil {
		return "the table has a fact of the same entity whose order is the same or later"
	}
	return fmt.Sprintf("%s has a fact of the same %s whose %s is the same or later",
		c.Tables.Facts, strings.Join(c.Entity.Key, " and "), c.Entity.Order)
}

// Ledger names the table that holds the stream's progress.
func (c *Contract) Ledger() string { return cmp.Or(c.Tables.Ledger, c.QualifiedName()+"_ledger") }

// QualifiedName is the stream's name within the namespace of its dead letters.
func (c *Contract) QualifiedName() string {
	return c.Tables.DeadLetters[:strings.LastIndexByte(c.Tables.DeadLetters, '.')+1] + c.Name
}

// Error is a mistake in a contract.
type Error struct {
	File    string
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Message) }

// Unwrap tells those who retry that this is no outage.
func (e *Error) Unwrap() error { return &fault.Error{Class: fault.Usage, Message: e.Message} }

// Errorf reports a mistake on a line of the contract.
func (c *Contract) Errorf(line int, format string, args ...any) error {
	return &Error{File: c.File, Line: max(line, 1), Message: fmt.Sprintf(format, args...)}
}
