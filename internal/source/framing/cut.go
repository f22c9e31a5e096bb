package framing

import (
	"bytes"

	"github.com/sluice/sluice/internal/base/jsonscan"
)

// cutter finds where records begin and end, in an input that it is shown piece
// by piece. It judges nothing: a broken record is cut out like any other.
type cutter interface {
	// begin passes over what lies between records. It reports whether one begins at data[n].
	begin(data []byte) (n int, found bool)
	// end passes over a record, or the next piece of one. It reports whether that ends at data[n].
	end(data []byte) (n int, found bool)
	// trim removes the line end that end took in.
	trim(record []byte) []byte
}

type lineCutter struct{}

func (lineCutter) begin(data []byte) (int, bool) { return 0, len(data) > 0 }

func (lineCutter) end(data []byte) (int, bool) {
	if i := bytes.IndexByte(data, '\n'); i >= 0 {
		return i + 1, true
	}
	return len(data), false
}

func (lineCutter) trim(record []byte) []byte {
	for _, c := range [...]byte{'\n', '\r'} {
		if n := len(record); n > 0 && record[n-1] == c {
			record = record[:n-1]
		}
	}
	return record
}

type wholeCutter struct{}

func (wholeCutter) begin([]byte) (int, bool)    { return 0, true }
func (wholeCutter) end(data []byte) (int, bool) { return len(data), false }
func (wholeCutter) trim(record []byte) []byte   { return record }

// valueCutter cuts JSON values apart by their brackets. So that a broken value
// does not swallow the rest, a string ends at a line end, and a record ends
// where a line begins an object that is no further indented and cannot be a part of it.
type valueCutter struct {
	// unwraps is set if the elements of a top-level array are the records.
	unwraps, inArray bool

	// column counts the white space that begins the line, and is -1 after that.
	column, recordColumn int
	depth                int
	// objects has a bit for each open bracket, innermost lowest, that is set for an object.
	objects           uint64
	inString, escaped bool
	// first is the record's first byte, and last its latest outside white space.
	first, last byte
}

func (c *valueCutter) begin(data []byte) (int, bool) {
	for i := 0; i < len(data); i++ {
		switch b := data[i]; {
		case jsonscan.IsSpace(b):
			c.space(b)
			continue
		case b == ',':
		case b == '[' && c.unwraps && !c.inArray, b == ']' && c.inArray:
			c.inArray = !c.inArray
		case b == jsonscan.BOM[0] && bytes.HasPrefix([]byte(jsonscan.BOM), data[i:min(i+3, len(data))]):
			if i+3 > len(data) {
				return i, false
			}
			i += 2
			continue
		default:
			*c = valueCutter{unwraps: c.unwraps, inArray: c.inArray, column: -1, recordColumn: c.column, first: b}
			return i, true
		}
		c.column = -1
	}
	return len(data), false
}

func (c *valueCutter) space(b byte) {
	if b == '\n' {
		c.column = 0
	} else if c.column >= 0 {
		c.column++
	}
}

func (c *valueCutter) end(data []byte) (int, bool) {
	if c.first != '{' && c.first != '[' && c.first != '"' {
		return c.endOfWord(data)
	}
	for i := 0; i < len(data); i++ {
		b := data[i]
		switch {
		case c.inString:
			i = c.passString(data, i)
			if !c.inString && c.depth == 0 {
				return i + 1, true
			}
			continue
		case jsonscan.IsSpace(b):
			c.space(b)
			continue
		case b == '{' && c.depth > 0 && c.column >= 0 && c.column <= max(c.recordColumn, 0) && !c.expectsValue():
			return i, true
		case b == ']' && c.inArray && c.objects&1 == 1 && c.column == 0: // the array ends, and its last element did not
			return i, true
		case b == '{':
			c.depth, c.objects = c.depth+1, c.objects<<1|1
		case b == '[':
			c.depth, c.objects = c.depth+1, c.objects<<1
		case b == '}' || b == ']':
			c.depth, c.objects = c.depth-1, c.objects>>1
		case b == '"':
			c.inString = true
		}
		c.last, c.column = b, -1
		if c.depth == 0 && !c.inString {
			return i + 1, true
		}
	}
	return len(data), false
}

// passString returns the position of the string's last byte, or of data's.
func (c *valueCutter) passString(data []byte, i int) int {
	for ; i < len(data); i++ {
		switch b := data[i]; {
		case b == '\n':
			c.inString, c.escaped, c.column = false, false, 0
			return i
		case c.escaped:
			c.escaped = false
		case b == '\\':
			c.escaped = true
		case b == '"':
			c.inString = false
			return i
		}
	}
	return len(data) - 1
}

func (c *valueCutter) expectsValue() bool {
	return c.last == ':' || c.objects&1 == 0 && (c.last == '[' || c.last == ',')
}

// endOfWord ends a number or literal at white space, and other text at the end of its line.
func (c *valueCutter) endOfWord(data []byte) (int, bool) {
	isScalar := bytes.IndexByte([]byte("-0123456789tfn"), c.first) >= 0
	for i, b := range data {
		if c.last != 0 && (b == '\n' || isScalar && (jsonscan.IsSpace(b) || b == '{') || c.inArray && (b == ',' || b == ']')) {
			return i, true
		}
		c.last = 1
	}
	return len(data), false
}

func (*valueCutter) trim(record []byte) []byte {
	for len(record) > 0 && jsonscan.IsSpace(record[len(record)-1]) {
		record = record[:len(record)-1]
	}
	return record
}
