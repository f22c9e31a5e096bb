//go:build !purego

package jsonscan

import "golang.org/x/sys/cpu"

var hasVectors = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT

// markStops sets a bit for each quote that is not escaped, each control
// character, and each escaped character but a quote or a backslash.
// It also finds where the backslashes and the bytes beyond ASCII are.
//
//go:noescape
func markStops(text *byte, blocks int, stops *uint64, backslashes, highBytes *stretch)

// scanValue checks the value at text[i], all but its UTF-8. It returns where
// that ends, or -1, and if it is an object, how many members it has listed.
//
//go:noescape
func scanValue(text *byte, stops *uint64, i int, members *member, room int) (end, count int)

// dropBackslashes copies whole blocks, up to one with an escape that is more
// than a backslash too many. It may write 8 bytes beyond those that it counts.
//
//go:noescape
func dropBackslashes(out, content *byte, length int, kept *[256][8]byte) (read, written int)
