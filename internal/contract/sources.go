package contract

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice/internal/base/textfile"
)

// Format is how a stream's records are encoded.
type Format string

// The formats.
const (
	JSONFormat        Format = "json"
	Avro              Format = "avro"
	Protobuf          Format = "protobuf"
	CSVFormat         Format = "csv"
	Text              Format = "text"
	CloudEventsFormat Format = "cloudevents"
	SnowplowFormat    Format = "snowplow"
)

// IsJSON reports whether the format's records are JSON as they are sent.
func (f Format) IsJSON() bool {
	return f != Avro && f != Protobuf && f != CSVFormat && f != Text
}

// TakesPlainJSON reports whether a record that does not decode is an event as it is, once a repair has made JSON of it.
func (f Format) TakesPlainJSON() bool { return f == JSONFormat || f == Avro || f == Protobuf }

// Attachment is a file that a contract names.
type Attachment struct {
	Path string `json:"-"`
	Line int    `json:"-"`
	Text string
}

// bundle is a contract with all that it takes to parse it on another machine.
type bundle struct {
	File  string
	Text  []byte
	Files map[string][]byte
	// Tables may differ from those of the text, in a rebuild.
	Tables Tables
	// Lookups has the file of each step of `enrich`.
	Lookups []LocalFile `json:",omitempty"`
	// Kept, with the stream's Name, stands for all the rest but Tables.
	Kept []byte `json:",omitempty"`
	Name string `json:",omitempty"`
}

// Bundle returns the contract and the files that it names as one string, for a DoFn to carry.
func (c *Contract) Bundle() string {
	b := bundle{File: c.File, Text: []byte(c.text), Files: map[string][]byte{}, Tables: c.Tables, Lookups: c.lookupFiles()}
	for _, a := range c.Schemas {
		b.Files[a.Path] = []byte(a.Text)
	}
	for _, f := range c.Protos {
		b.Files[f.Path] = f.Content
	}
	if a := c.ReaderSchema; a != nil {
		b.Files[a.Path] = []byte(a.Text)
	}
	schemas := c.JSONSchema.all()
	for _, r := range c.Routes() {
		schemas = append(schemas, r.JSONSchema.all()...)
	}
	for _, f := range schemas {
		b.Files[f.Path] = []byte(f.Text)
	}
	encoded, _ := json.Marshal(b) // it holds only strings and bytes
	return string(encoded)
}

// FromBundle returns the contract that Bundle was called on.
func FromBundle(text string) (*Contract, error) {
	var b bundle
	if err := json.Unmarshal([]byte(text), &b); err != nil {
		return nil, err
	}
	if b.Kept != nil {
		kept, err := DecodeKept(b.Kept, b.Name, b.Tables)
		return kept.Contract, err
	}
	c, err := parse(b.File, string(b.Text), func(path string) ([]byte, error) { return b.Files[path], nil }, b.schemas)
	if err == nil {
		c.Tables = b.Tables
		for i, file := range b.Lookups {
			c.Enrich[i].Local = file
		}
	}
	return c, err
}

// besideContract reads files whose relative paths begin at a contract's folder.
func besideContract(file string) func(path string) ([]byte, error) {
	return func(path string) ([]byte, error) { return os.ReadFile(beside(file, path)) }
}

func beside(file, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}

func (l *loader) readText(path string) (string, error) {
	data, err := l.readFile(path)
	return string(textfile.Decode(data)), err
}

func (l *loader) attachments(e entry) (all []Attachment) {
	for _, item := range l.list(e.value) {
		path := l.text(item, e.key)
		text, err := l.readText(path)
		if err != nil {
			l.failf(item.Line, "cannot read the %s: %v", e.key, err)
		}
		all = append(all, Attachment{Path: path, Line: item.Line, Text: text})
	}
	return all
}

var (
	kafkaURL       = regexp.MustCompile(`^kafka://([^/?#@\s]+)/([A-Za-z0-9._*?\[\]{},!^-]+)$`)
	errKafkaURL    = errors.New("a topic is named as kafka://HOST:PORT/TOPIC, with commas between several brokers")
	errTopicGlob   = errors.New("cannot read the topic's name; several topics are named by a glob, such as app.* or {orders,refunds}")
	errKafkaSecret = errors.New(
		"a kafka:// URL takes no credentials or options; put them in the file of --kafka-config, or in SLUICE_KAFKA_* variables")
)

// ParseKafkaURL reads kafka://HOST:PORT/TOPIC. Its errors do not quote the URL, which may hold a password.
func ParseKafkaURL(address string) (brokers []string, topic string, err error) {
	match := kafkaURL.FindStringSubmatch(address)
	switch {
	case strings.ContainsAny(address, "@="):
		return nil, "", errKafkaSecret
	case match == nil || strings.Contains(","+match[1]+",", ",,"):
		return nil, "", errKafkaURL
	case !doublestar.ValidatePattern(match[2]) || !IsGlob(match[2]) && strings.ContainsAny(match[2], ",!^]}"):
		return nil, "", errTopicGlob
	}
	return strings.Split(match[1], ","), match[2], nil
}

// IsGlob reports whether a topic's name stands for several topics.
func IsGlob(topic string) bool { return strings.ContainsAny(topic, "*?[{") }

// TopicOf returns the topic in the URI of a partition, kafka://TOPIC/PARTITION.
func TopicOf(uri string) (topic string, isTopic bool) {
	partition, isTopic := strings.CutPrefix(uri, "kafka://")
	topic, _, _ = strings.Cut(partition, "/")
	return topic, isTopic
}

func (l *loader) topic(n *yaml.Node) string {
	if _, _, err := ParseKafkaURL(l.text(n, "a topic")); err != nil {
		l.failf(n.Line, "%v", err)
	}
	return n.Value
}

// A project's id may have a domain and a colon before it.
var pubsubURL = regexp.MustCompile(`^pubsub://([A-Za-z0-9][A-Za-z0-9._:-]*)/([A-Za-z][A-Za-z0-9._~+%-]*)$`)

// ParsePubSubURL reads pubsub://PROJECT/SUBSCRIPTION. Its error does not quote the URL, which may hold a password.
func ParsePubSubURL(address string) (project, subscription string, err error) {
	match := pubsubURL.FindStringSubmatch(address)
	if match == nil {
		return "", "", errors.New("a subscription is named as pubsub://PROJECT/SUBSCRIPTION, with the two ids and nothing else")
	}
	return match[1], match[2], nil
}

func (l *loader) subscription(n *yaml.Node) {
	if _, _, err := ParsePubSubURL(n.Value); err != nil {
		l.failf(n.Line, "%v", err)
	}
}
