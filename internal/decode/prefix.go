package decode

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/schemas/contract"
	"github.com/sluice/sluice/internal/schemas/failure"
)

// This file knows what the serializers of schema registries put before a record.

const (
	// Apicurio's prefix is a zero byte and an id of eight bytes.
	apicurioHeader = 9
	// Glue's prefix is its version, a byte that says whether zlib follows, and a UUID.
	glueHeader, glueVersion, glueZlib = 18, 3, 5
)

// PrefixOf names the registry whose prefix a record begins like, or returns "".
func PrefixOf(record []byte) contract.Prefix {
	switch {
	case len(record) > glueHeader && record[0] == glueVersion && (record[1] == 0 || record[1] == glueZlib):
		return contract.Glue
	case len(record) <= registryHeader || record[0] != 0:
		return ""
	case binary.BigEndian.Uint32(record[1:]) != 0:
		return contract.Confluent
	case len(record) > apicurioHeader && record[registryHeader] == 0 && binary.BigEndian.Uint32(record[registryHeader:]) != 0:
		return contract.Apicurio
	}
	return ""
}

var prefixBytes = map[contract.Prefix]int{contract.Confluent: registryHeader, contract.Apicurio: apicurioHeader, contract.Glue: glueHeader}

// hasJSONPrefix reports whether a record of a JSON stream has a prefix. JSON needs no schema, so no registry is asked.
func (d *Decoder) hasJSONPrefix(record []byte) bool {
	if d.registry != nil && len(record) >= registryHeader && record[0] == 0 {
		return true
	}
	prefix := PrefixOf(record)
	if prefix == "" {
		return false
	}
	body := record[prefixBytes[prefix]:]
	start := jsonscan.SkipSpace(body, 0)
	return prefix == contract.Glue || start < len(body) && bytes.IndexByte([]byte("{["), body[start]) >= 0
}

// bodyOf returns what follows the prefix of a record that has one.
func (d *Decoder) bodyOf(record []byte) ([]byte, *failure.Diagnosis) {
	prefix := PrefixOf(record)
	body := record[max(prefixBytes[prefix], registryHeader):]
	if prefix == contract.Glue && record[1] == glueZlib && compressionOf(body) != "" {
		return d.inflater.inflate(body)
	}
	return body, nil
}

// fromPrefixed decodes a record that has the contract's `prefix`.
func (d *Decoder) fromPrefixed(ctx context.Context, out, record []byte) ([]byte, *failure.Diagnosis, error) {
	body, problem := d.bodyOf(record)
	switch {
	case problem != nil:
		return out, problem, nil
	case d.registry != nil && d.prefix != contract.Glue:
		id := binary.BigEndian.Uint32(record[prefixBytes[d.prefix]-4:])
		return d.fromRegistry(ctx, out, id, body)
	}
	out, problem = d.datum(d.files[len(d.files)-1], out, body)
	return out, problem, nil
}

var prefixAdvice = map[contract.Prefix]string{
	contract.Confluent: "it looks like a registry's format, which needs `registry`, or `prefix: confluent`",
	contract.Apicurio:  "it looks like Apicurio's format with an id of eight bytes, which needs `prefix: apicurio`",
	contract.Glue:      "it looks like the format of AWS Glue's schema registry, which needs `prefix: glue` and `schema`",
}

// withPrefixAdvice names a prefix that the contract does not expect as the cause of a failure.
func (d *Decoder) withPrefixAdvice(problem *failure.Diagnosis, record []byte) *failure.Diagnosis {
	prefix := PrefixOf(record)
	// A bare datum often begins with a zero. Ids are small, so they begin with a second one.
	if prefix == "" || prefix == d.prefix || prefix == contract.Confluent && (d.registry != nil || record[1] != 0) {
		return problem
	}
	first := problem.Problems[0]
	first.Message, first.Shape = first.Message+"; "+prefixAdvice[prefix], "$ "+string(prefix)
	return failure.Diagnose(problem.Type, first)
}
