package debezium

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/avro"
)

// schema is Kafka Connect's, with the keys of its JSON.
type schema struct {
	Type       string            `json:"type"`
	Name       string            `json:"name"`
	Field      string            `json:"field"`
	Parameters map[string]string `json:"parameters"`
	Fields     []*schema         `json:"fields"`
	Items      *schema           `json:"items"`
	Keys       *schema           `json:"keys"`
	Values     *schema           `json:"values"`
}

const (
	precisionKey = "connect.decimal.precision"
	decimalName  = "org.apache.kafka.connect.data.Decimal"
	// maxDepth is deeper than any database's types go. What is below it is json.
	maxDepth = 8
)

func (s *schema) member(name string) *schema {
	if i := slices.IndexFunc(s.Fields, func(f *schema) bool { return f != nil && f.Field == name }); i >= 0 {
		return s.Fields[i]
	}
	return nil
}

// rowSchemaOf returns that of `after` in the JSON of a change's schema, or nil.
func rowSchemaOf(text []byte) *schema {
	var whole schema
	if json.Unmarshal(text, &whole) != nil {
		return nil
	}
	return whole.member("after")
}

var connectTypes = map[string]string{
	"int": "int32", "long": "int64", "float": "float", "double": "double", "boolean": "boolean",
	"string": "string", "enum": "string", "bytes": "bytes", "fixed": "bytes", "record": "struct", "array": "array", "map": "map",
}

// fromAvro undoes what Confluent's and Apicurio's converters do to a schema.
func fromAvro(t avro.Type, depth int) *schema {
	if branches, _ := t.Branches(); len(branches) == 1 {
		t = branches[0]
	}
	s := &schema{Type: connectTypes[t.Kind()], Name: t.ConnectName()}
	if precision, scale := t.Digits(); t.Logical() == "decimal" {
		s.Name, s.Parameters = decimalName, map[string]string{precisionKey: strconv.Itoa(precision), "scale": strconv.Itoa(scale)}
	}
	for i, part := range t.Parts() {
		if depth == maxDepth {
			return &schema{}
		}
		switch inner := fromAvro(part, depth+1); s.Type {
		case "struct":
			inner.Field, s.Fields = t.FieldName(i), append(s.Fields, inner)
		case "array":
			s.Items = inner
		case "map":
			s.Keys, s.Values = &schema{Type: "string"}, inner
		}
	}
	return s
}
