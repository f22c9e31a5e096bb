package jsonscan

import "iter"

// The functions in this file are for text that a scan has found valid.

// ValueAt returns the value that begins at data[i], after any white space.
func ValueAt(data []byte, i int) Value {
	i = SkipSpace(data, i)
	v := Value{Start: int32(i), Kind: kindByFirstByte[data[i]]}
	end := 0
	if v.Kind == String {
		end, v.Escaped = skipString(data, i)
	} else {
		end = skipValue(data, i, 0)
	}
	v.End = int32(end)
	return v
}

// NextItem returns where the next element or member begins, given the position
// after the opening bracket or after the previous one. It returns -1 at the end.
func NextItem(data []byte, i int) int {
	i = SkipSpace(data, i)
	switch data[i] {
	case ']', '}':
		return -1
	case ',':
		return SkipSpace(data, i+1)
	}
	return i
}

// KeyAt returns the key of the member that begins at data[i], and where its value begins.
func KeyAt(data []byte, i int) (key Value, valueStart int) {
	key = ValueAt(data, i)
	return key, SkipSpace(data, SkipSpace(data, int(key.End))+1)
}

// Elements yields the positions and elements of an array.
func Elements(data []byte, array Value) iter.Seq2[int, Value] {
	return func(yield func(int, Value) bool) {
		for index, i := 0, NextItem(data, int(array.Start)+1); i >= 0; index++ {
			element := ValueAt(data, i)
			if !yield(index, element) {
				return
			}
			i = NextItem(data, int(element.End))
		}
	}
}

// Members yields the keys and values of an object.
func Members(data []byte, object Value) iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		for i := NextItem(data, int(object.Start)+1); i >= 0; {
			key, start := KeyAt(data, i)
			value := ValueAt(data, start)
			if !yield(key, value) {
				return
			}
			i = NextItem(data, int(value.End))
		}
	}
}

// AppendCompact appends text without the white space between its tokens.
func AppendCompact(out, text []byte) []byte {
	start := 0
	for i := 0; i < len(text); {
		switch c := text[i]; {
		case c == '"':
			i, _ = skipString(text, i)
		case IsSpace(c):
			out = append(out, text[start:i]...)
			i = SkipSpace(text, i)
			start = i
		default:
			i++
		}
	}
	return append(out, text[start:]...)
}

// IsHollow reports whether a value is null, or an array or object of nothing but such values.
func IsHollow(data []byte, v Value) bool {
	for i := int(v.Start); i < int(v.End); i++ {
		switch c := data[i]; {
		case c == '"':
			end, _ := skipString(data, i)
			if i = SkipSpace(data, end); i >= int(v.End) || data[i] != ':' {
				return false
			}
		case c == 'n':
			i += len("ull")
		case kindByFirstByte[c] == Number || kindByFirstByte[c] == Bool:
			return false
		}
	}
	return true
}
