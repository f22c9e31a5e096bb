// Package sluice gives a Beam pipeline in Go three transforms: a native Kafka
// source, a parser with an output for dead letters, and an Iceberg sink.
//
// They use only what every runner has, and need no expansion service. The tables are those
// of the sluice command, so that can triage, replay, audit and maintain them.
// This package is all of the module's API, and what it exports is kept for good.
package sluice

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/parser/enrich"
)

func init() {
	beam.RegisterCoder(reflect.TypeFor[Message](), encodeMessage, decodeMessage)
	register.Function1x1(messageOfBytes)
	register.Function1x1(messageOfText)
}

// Contract describes a stream: its tables, its columns, and what makes an event good.
type Contract struct{ checked *contract.Contract }

// LoadContract reads and checks a contract's file. An error names the line.
func LoadContract(file string) (*Contract, error) { return checked(contract.Load(file)) }

// ParseContract is LoadContract for a text. Paths in it begin at the working folder.
func ParseContract(text string) (*Contract, error) { return checked(contract.Parse("contract", text)) }

func checked(c *contract.Contract, err error) (*Contract, error) {
	if err == nil {
		err = parser.Check(c, decode.Options{})
	}
	if err == nil {
		err = enrich.Check(context.Background(), c)
	}
	if err != nil {
		return nil, err
	}
	return &Contract{c}, nil
}

// Message is a record with what its source tells of it. Only Payload must be set.
type Message struct {
	Payload []byte
	// IsTombstone marks a Kafka record without a value, which Parse and Write count as skipped.
	IsTombstone bool
	// Key is nil if there is none.
	Key     []byte
	Headers []Header
	Time    time.Time
	// Source and Offset say where ReadKafka found it, as in kafka://TOPIC/PARTITION.
	Source string
	Offset int64
}

// Header is one of a Message's. Its Value may be nil.
type Header struct {
	Key   string
	Value []byte
}

// wireMessage is a Message on its way, since Beam's own coder would not tell an empty key or value from none.
// It has only bytes and numbers: JSON changes text that is not UTF-8, and refuses a year after 9999.
type wireMessage struct {
	Payload, Key, Source   []byte
	Headers                [][2][]byte
	Seconds, Nanos, Offset int64
	IsTombstone            bool
}

func encodeMessage(m Message) ([]byte, error) {
	w := wireMessage{m.Payload, m.Key, []byte(m.Source), nil, m.Time.Unix(), int64(m.Time.Nanosecond()), m.Offset, m.IsTombstone}
	for _, h := range m.Headers {
		w.Headers = append(w.Headers, [2][]byte{[]byte(h.Key), h.Value})
	}
	return json.Marshal(w)
}

func decodeMessage(encoded []byte) (Message, error) {
	var w wireMessage
	err := json.Unmarshal(encoded, &w)
	m := Message{
		Payload: w.Payload, IsTombstone: w.IsTombstone, Key: w.Key,
		Time: time.Unix(w.Seconds, w.Nanos).UTC(), Source: string(w.Source), Offset: w.Offset,
	}
	for _, h := range w.Headers {
		m.Headers = append(m.Headers, Header{string(h[0]), h[1]})
	}
	return m, err
}

func messageOfBytes(payload []byte) Message { return Message{Payload: payload} }
func messageOfText(payload string) Message  { return Message{Payload: []byte(payload)} }

// asMessages takes a PCollection of Message, []byte or string. Like Beam's own transforms, it panics on another.
func asMessages(s beam.Scope, payloads beam.PCollection) beam.PCollection {
	switch t := payloads.Type().Type(); t {
	case reflect.TypeFor[Message]():
		return payloads
	case reflect.TypeFor[[]byte]():
		return beam.ParDo(s, messageOfBytes, payloads)
	case reflect.TypeFor[string]():
		return beam.ParDo(s, messageOfText, payloads)
	default:
		panic(fmt.Sprintf("sluice takes a PCollection of sluice.Message, []byte or string, and not of %v", t))
	}
}

func (m *Message) detail() *batch.Detail {
	d := &batch.Detail{Skip: m.IsTombstone, Meta: failure.Meta{SourceTime: m.Time, HasKey: m.Key != nil, Key: m.Key}}
	for _, h := range m.Headers {
		d.Headers = append(d.Headers, failure.Header{Key: h.Key, Value: h.Value, IsNull: h.Value == nil})
	}
	return d
}

// messageAt returns a copy of a record, since its batch's memory is used again.
func messageAt(b *batch.Records, r batch.Record) Message {
	d := cmp.Or(b.DetailOf(r), &batch.Detail{})
	m := Message{
		Payload: bytes.Clone(b.Payload(r)), IsTombstone: d.Skip, Key: bytes.Clone(d.Key),
		Time: d.SourceTime, Source: b.Origins[r.Origin].URI, Offset: r.Offset,
	}
	for _, h := range d.Headers {
		m.Headers = append(m.Headers, Header{h.Key, bytes.Clone(h.Value)})
	}
	return m
}

// retryFor is how long a transform retries an outage, before it fails its bundle and leaves that to the runner.
const retryFor = 2 * time.Minute
