package debezium

import (
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/contract"
)

// kind is what a schema means to sluice: a column's type, and how to spell a value so that a field of that type reads it.
type kind struct {
	contract.Addition
	// spell is nil if a value is read as it is.
	spell speller
	// parts are a struct's by key, and item is a list's or a map's.
	keys  []string
	parts map[string]*kind
	item  *kind
	// placeholders are the spellings of a value that PostgreSQL has left out.
	placeholders []string
}

type logical struct {
	t     contract.Type
	spell speller
}

const milli, micro, nano = 1e6, 1e3, 1

// logicals go by the last part of a schema's name, in the packages of Debezium and Kafka Connect. All others are as their plain types.
var logicals = map[string]logical{
	"Date": {contract.Date, spellDate}, "IsoDate": {contract.Date, spellWithoutZ},
	// Spark cannot read a table with a column of Iceberg's time, which also ends before PostgreSQL's and MySQL's do.
	"Time": {contract.String, spellTime(milli)}, "MicroTime": {contract.String, spellTime(micro)},
	"NanoTime": {contract.String, spellTime(nano)}, "IsoTime": {contract.String, spellWithoutZ},
	"Timestamp": {contract.LocalTimestamp, spellTimestamp(milli)}, "MicroTimestamp": {contract.LocalTimestamp, spellTimestamp(micro)},
	"NanoTimestamp": {contract.LocalTimestamp, spellTimestamp(nano)}, "IsoTimestamp": {contract.LocalTimestamp, spellWithoutZ},
	"ZonedTimestamp": {contract.Timestamp, spellZoned},
	// No decimal holds numbers of any scale, and text holds each exactly.
	"VariableScaleDecimal": {contract.String, spellVariableScale},
}

var plainTypes = map[string]contract.Type{
	"int8": contract.Int, "int16": contract.Int, "int32": contract.Int, "int64": contract.Long, "float": contract.Double,
	"double": contract.Double, "boolean": contract.Boolean, "string": contract.String, "bytes": contract.Binary,
}

func kindOf(s *schema, depth int) *kind {
	k := &kind{Addition: contract.Addition{Type: contract.JSON}}
	if s == nil || depth > maxDepth {
		return k
	}
	isKnown := strings.HasPrefix(s.Name, "io.debezium.") || strings.HasPrefix(s.Name, "org.apache.kafka.connect.data.")
	switch known := logicals[s.Name[strings.LastIndexByte(s.Name, '.')+1:]]; {
	case s.Name == decimalName:
		k.setDecimal(s.Parameters)
	case isKnown && known.spell != nil:
		k.Type, k.spell = known.t, known.spell
	case plainTypes[s.Type] != "":
		k.Type, k.TakesNaN = plainTypes[s.Type], plainTypes[s.Type] == contract.Double
	case s.Type == "array":
		k.Type, k.item = contract.List, kindOf(s.Items, depth+1)
	case s.Type == "map" && s.Keys != nil && s.Keys.Type == "string":
		k.Type, k.item = contract.Map, kindOf(s.Values, depth+1)
	case s.Type == "struct" && len(s.Fields) > 0:
		k.Type, k.parts = contract.Struct, map[string]*kind{}
		for _, f := range s.Fields {
			if f != nil && k.parts[f.Field] == nil {
				k.keys, k.parts[f.Field] = append(k.keys, f.Field), kindOf(f, depth+1)
			}
		}
	}
	k.placeholders = placeholders[k.Type]
	return k
}

func (k *kind) setDecimal(parameters map[string]string) {
	const mostDigits = 38
	scale, _ := strconv.Atoi(parameters["scale"])
	precision, err := strconv.Atoi(parameters[precisionKey])
	if err != nil {
		precision = mostDigits
	}
	k.Type, k.spell = contract.String, spellDecimal(scale)
	// Debezium takes the 11 bits of PostgreSQL's negative scale, which is at least -1000, to have no sign.
	if scale >= 2048-1000 && scale < 2048 {
		scale -= 2048
	}
	// PostgreSQL's numeric(2,-3) has five whole digits, and numeric(3,5) five after the point.
	if precision = max(precision-min(scale, 0), scale); precision >= 1 && precision <= mostDigits {
		k.Type, k.Precision, k.Scale = contract.Decimal, precision, max(scale, 0)
	}
}

// appendColumns appends those of the parts of a value at a path, each after the one that holds it.
func (k *kind) appendColumns(columns []contract.Addition, path string) []contract.Addition {
	add := func(part *kind, key string, isItem bool) {
		a := part.Addition
		a.In, a.Key, a.IsItem = path, key, isItem
		columns = part.appendColumns(append(columns, a), a.Path())
	}
	for _, key := range k.keys {
		add(k.parts[key], key, false)
	}
	if k.item != nil {
		add(k.item, "", true)
	}
	return columns
}
