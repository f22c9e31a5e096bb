package contract

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

type object = map[string]any

// restOfDecimal is a key that YAML makes of decimal(18,2) within {}, which it cuts at the comma.
var restOfDecimal = object{`^[0-9]+\)$`: true}

// EditorSchema returns a JSON Schema of contracts. It takes all that the loader does, which knows more of what is wrong.
func EditorSchema(formats []string) []byte {
	scalar := []string{"string", "number", "boolean"}
	definitions := object{
		"any": object{}, "text": object{"type": scalar}, "flag": object{"type": "boolean"},
		"count": object{"type": []string{"integer", "string"}}, "size": object{"type": []string{"number", "string"}},
		"share":    object{"type": []string{"number", "string"}},
		"format":   object{"enum": formats},
		"duration": object{"type": "string", "pattern": `^([0-9.]+(ns|us|µs|ms|s|m|h|d|w))+$`},
		"type": object{"anyOf": []object{
			{"enum": slices.DeleteFunc(slices.Clone(typeNames), func(name string) bool { return name == string(Decimal) })},
			{"type": "string", "pattern": `^decimal\s*\(`, "examples": []string{"decimal(18,2)"}},
		}},
	}
	for name, keys := range sections {
		properties := object{}
		for _, k := range keys {
			property := schemaOf(k.value)
			property["description"], properties[k.name] = k.meaning, property
		}
		definitions[name] = object{
			"type": "object", "properties": properties, "patternProperties": restOfDecimal, "additionalProperties": false,
		}
	}
	for name, short := range map[string]string{
		"field": "type", "json_schema": "text", "iglu": "text", "by": "[]text", "destination": "text",
	} {
		definitions[name] = object{"anyOf": []any{schemaOf(short), definitions[name]}}
	}
	root := definitions["contract"].(object)
	delete(definitions, "contract")
	root["$schema"], root["title"], root["definitions"] = "http://json-schema.org/draft-07/schema#", "sluice contract", definitions
	root["required"], root["anyOf"] = []string{"name", "tables"}, []object{
		{"required": []string{"fields"}}, {"required": []string{"route"}}, {"required": []string{"debezium"}},
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(root) // it holds only maps, lists and texts
	return text.Bytes()
}

func schemaOf(value string) object {
	switch item := value[2:]; {
	case value[:2] == "[]":
		return object{"anyOf": []object{schemaOf(item), {"type": []string{"array", "null"}, "items": schemaOf(item)}}}
	case value[:2] == "{}":
		return object{"type": []string{"object", "null"}, "patternProperties": restOfDecimal, "additionalProperties": schemaOf(item)}
	case !strings.Contains(value, "|"):
		return object{"allOf": []object{{"$ref": "#/definitions/" + value}}}
	}
	var words []any
	for word := range strings.SplitSeq(strings.TrimSuffix(value, "|"), "|") {
		words = append(words, word)
		if word == "null" {
			words = append(words, nil)
		}
	}
	return object{"enum": words}
}
