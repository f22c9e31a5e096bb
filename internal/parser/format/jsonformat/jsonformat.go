// Package jsonformat is the format `json`. A record may be compressed, or have the prefix of a schema registry.
package jsonformat

import (
	"bytes"
	"context"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/source/framing"
)

// Framing returns the user's choice, since JSON comes in all framings.
func Framing(chosen framing.Framing) (framing.Framing, error) { return chosen, nil }

// New returns a contract's decoder. JSON needs no schema, so it asks no registry.
func New(c *contract.Contract, _ decode.Options) (decode.Decoder, error) {
	return &decoder{hasRegistry: c.Registry != "", joins: c.Envelope != nil, inflater: decode.Inflater{MaxBytes: c.MaxRecordBytes}}, nil
}

type decoder struct {
	hasRegistry bool
	// joins is set if several objects in a record stand for an array of them, as they do under an envelope.
	joins    bool
	inflater decode.Inflater
}

func (d *decoder) NeedsDecoding(record []byte) bool {
	return len(record) > 0 && record[0] != '{' && (decode.CompressionOf(record) != "" || d.hasPrefix(record))
}

func (d *decoder) IsEncoded(record []byte) bool {
	return d.NeedsDecoding(record) || d.joins && decode.HasSeveralObjects(record)
}

func (d *decoder) AppendJSON(_ context.Context, out, record []byte, _ string, _ *failure.Meta) ([]byte, *failure.Diagnosis, error) {
	var problem *failure.Diagnosis
	if decode.CompressionOf(record) != "" {
		record, problem = d.inflater.Inflate(record)
	}
	if problem == nil && d.hasPrefix(record) {
		record, problem = d.inflater.BodyOf(record)
	}
	switch {
	case problem != nil:
		return out, problem, nil
	case d.joins && decode.HasSeveralObjects(record):
		return decode.AppendAsArray(out, record), nil, nil
	}
	return append(out, record...), nil, nil
}

func (d *decoder) hasPrefix(record []byte) bool {
	if d.hasRegistry && len(record) >= decode.ConfluentHeader && record[0] == 0 {
		return true
	}
	prefix := decode.PrefixOf(record)
	if prefix == "" {
		return false
	}
	body := bytes.TrimLeft(record[decode.PrefixBytes(prefix):], " \t\r\n")
	return prefix == contract.Glue || len(body) > 0 && (body[0] == '{' || body[0] == '[')
}
