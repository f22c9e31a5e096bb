package framing

import (
	"encoding/binary"
	"math"
)

// Delimited is the framing of Protobuf's files: each message after its length, as a varint. A contract's format chooses it, not a flag.
const Delimited Framing = "delimited"

// CutShort is the writer's schema of a message that its file ends within. Such bytes may well decode, to other values than were meant.
const CutShort = "cut short"

type lengthCutter struct{ left uint64 }

func (c *lengthCutter) begin(data []byte) (int, bool) {
	length, n := binary.Uvarint(data)
	if c.left = length; n < 0 { // that is no length, so nothing after it can be told apart
		c.left = math.MaxUint64
	}
	return max(n, 0), n != 0
}

func (c *lengthCutter) end(data []byte) (int, bool) {
	n := min(c.left, uint64(len(data)))
	c.left -= n
	return int(n), c.left == 0
}

func (*lengthCutter) trim(record []byte) []byte { return record }
