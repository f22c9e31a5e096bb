package batch

import (
	"bytes"
	"encoding/gob"
	"reflect"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
)

// Runners fuse read, Parse and write, so these coders are off the hot path.
func init() {
	beam.RegisterCoder(reflect.TypeFor[Unit](), encodeUnit, decodeUnit)
	beam.RegisterCoder(reflect.TypeFor[Records](), encodeRecords, decodeRecords)
	beam.RegisterCoder(reflect.TypeFor[Facts](), encodeFacts, decodeFacts)
	beam.RegisterCoder(reflect.TypeFor[DeadLetters](), encodeDeadLetters, decodeDeadLetters)
	beam.RegisterCoder(reflect.TypeFor[Tally](), encodeTally, decodeTally)
	beam.RegisterCoder(reflect.TypeFor[Amendments](), encodeAmendments, decodeAmendments)
	beam.RegisterCoder(reflect.TypeFor[Report](), encodeReport, decodeReport)
}

// Beam finds a coder by its function's name, which instances of a generic function share.
func encodeUnit(v Unit) ([]byte, error)               { return encode(v) }
func encodeRecords(v Records) ([]byte, error)         { return encode(v) }
func encodeFacts(v Facts) ([]byte, error)             { return encode(v) }
func encodeDeadLetters(v DeadLetters) ([]byte, error) { return encode(v) }
func encodeTally(v Tally) ([]byte, error)             { return encode(v) }
func encodeAmendments(v Amendments) ([]byte, error)   { return encode(v) }
func encodeReport(v Report) ([]byte, error)           { return encode(v) }
func decodeTally(b []byte) (Tally, error)             { return decode[Tally](b) }
func decodeAmendments(b []byte) (Amendments, error)   { return decode[Amendments](b) }
func decodeReport(b []byte) (Report, error)           { return decode[Report](b) }
func decodeUnit(b []byte) (Unit, error)               { return decode[Unit](b) }
func decodeRecords(b []byte) (Records, error)         { return decode[Records](b) }
func decodeFacts(b []byte) (Facts, error)             { return decode[Facts](b) }
func decodeDeadLetters(b []byte) (DeadLetters, error) { return decode[DeadLetters](b) }

func encode(v any) ([]byte, error) {
	var out bytes.Buffer
	err := gob.NewEncoder(&out).Encode(v)
	return out.Bytes(), err
}

func decode[T any](b []byte) (v T, err error) {
	err = gob.NewDecoder(bytes.NewReader(b)).Decode(&v)
	return v, err
}
