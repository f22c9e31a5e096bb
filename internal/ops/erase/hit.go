package erase

import (
	"slices"

	"github.com/sluice/sluice/internal/batch/failure"
)

// hit is the subject's part of a record: all of it, or some events of its envelope's array.
type hit struct {
	isWhole bool
	indexes []int
	// traced has the indexes of the events that their facts led to.
	traced []int
	// near has the indexes of the events that only mention the subject, and failure.NoIndex if the rest of the record does.
	near []int
	opening
	// isShut is set for a wrapper that matches and does not open, and isSpared if it is not to go whole for that.
	isShut, isSpared bool
}

func (h hit) has(index int) bool { return h.isWhole || slices.Contains(h.indexes, index) }

func (h *hit) add(index int) {
	h.isWhole = h.isWhole || index == failure.NoIndex
	if !h.has(index) {
		h.indexes = append(h.indexes, index)
	}
}

func (h *hit) addTraced(index int) {
	h.add(index)
	h.traced = append(h.traced, index)
}

func (h hit) events() []int {
	if h.isWhole {
		return []int{failure.NoIndex}
	}
	return h.indexes
}

func (h hit) isAny() bool { return h.isWhole || h.indexes != nil }

// opening says how a wrapper gave its events, if the contract as it is now does not open it.
type opening struct {
	// reopened is what a repair got out of it, and by has the version of the contract with its envelope.
	reopened []byte
	by       *finder
}
