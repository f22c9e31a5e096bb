//go:build !amd64 || purego

package jsonscan

// hasVectors is false, so the functions below are never called.
var hasVectors = false

func markStops(*byte, int, *uint64, *stretch, *stretch)             {}
func scanValue(*byte, *uint64, int, *member, int) (end, count int)  { return -1, 0 }
func dropBackslashes(_, _ *byte, _ int, _ *[256][8]byte) (_, _ int) { return 0, 0 }
