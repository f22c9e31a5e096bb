package decode

import (
	"encoding/binary"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

// This file knows what the serializers of schema registries put before a record.

const (
	// ConfluentHeader is the length of a zero byte and an id of four bytes.
	ConfluentHeader = 5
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
	case len(record) <= ConfluentHeader || record[0] != 0:
		return ""
	case binary.BigEndian.Uint32(record[1:]) != 0:
		return contract.Confluent
	case len(record) > apicurioHeader && record[ConfluentHeader] == 0 && binary.BigEndian.Uint32(record[ConfluentHeader:]) != 0:
		return contract.Apicurio
	}
	return ""
}

var prefixBytes = map[contract.Prefix]int{contract.Confluent: ConfluentHeader, contract.Apicurio: apicurioHeader, contract.Glue: glueHeader}

// PrefixBytes returns the length of a registry's prefix.
func PrefixBytes(prefix contract.Prefix) int { return prefixBytes[prefix] }

// BodyOf returns what follows the prefix of a record that has one.
func (f *Inflater) BodyOf(record []byte) ([]byte, *failure.Diagnosis) {
	prefix := PrefixOf(record)
	body := record[max(prefixBytes[prefix], ConfluentHeader):]
	if prefix == contract.Glue && record[1] == glueZlib && CompressionOf(body) != "" {
		return f.Inflate(body)
	}
	return body, nil
}
