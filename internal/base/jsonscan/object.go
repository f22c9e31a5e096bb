package jsonscan

// AppendKey begins a member of the object that out ends within.
func AppendKey(out []byte, key string) []byte {
	return append(AppendQuoted(AppendComma(out), []byte(key)), ':')
}

// AppendMember copies a member, as Members gave it, into the object that out ends within.
func AppendMember(out, data []byte, key, value Value) []byte {
	return append(append(append(AppendComma(out), key.In(data)...), ':'), value.In(data)...)
}

// AppendComma comes before each part of the object or array that out ends within.
func AppendComma(out []byte) []byte {
	if last := out[len(out)-1]; last != '{' && last != '[' {
		return append(out, ',')
	}
	return out
}

// ObjectOf returns the object that a text is. It reports false for another value, and for what is not JSON.
func ObjectOf(data []byte) (Value, bool) {
	start := SkipSpace(data, 0)
	end, ok := Skip(data, start)
	if !ok || data[start] != '{' || SkipSpace(data, end) < len(data) {
		return Value{}, false
	}
	return Value{Start: int32(start), End: int32(end), Kind: Object}, true
}

// Member returns the last value of a key in an object, which is absent if it has none or is no object.
func Member(data []byte, object Value, key string) (found Value) {
	if object.Kind != Object {
		return found
	}
	var scratch []byte
	for quoted, value := range Members(data, object) {
		if text, _ := quoted.Text(data, &scratch); string(text) == key {
			found = value
		}
	}
	return found
}

// Content returns that of a string, the spelling of a number, and else "".
func (v Value) Content(data []byte) string {
	switch v.Kind {
	case String:
		text, _ := v.Text(data, new([]byte))
		return string(text)
	case Number:
		return string(v.In(data))
	default:
		return ""
	}
}
