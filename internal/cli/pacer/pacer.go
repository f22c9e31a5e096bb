// Package pacer has the garbage collector run before a large heap has doubled.
//
// A collection costs by the memory that has pointers, and most of sluice's is buffers without any.
// With 20 tables the peak is a fifth lower, in the same time.
package pacer

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// leastRoom is the least that may be allocated between two collections. A smaller heap keeps Go's default.
	leastRoom = 48 << 20
	// leastPercent and mostPercent bound the setting, which means what GOGC does.
	leastPercent, mostPercent = 25, 100
)

// Start sets the pace anew after each collection. It leaves a GOGC of the user's alone.
func Start() {
	if os.Getenv("GOGC") == "" {
		afterNextCollection()
	}
}

func afterNextCollection() {
	runtime.AddCleanup(new(*int), func(struct{}) {
		heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
		metrics.Read(heap)
		debug.SetGCPercent(percentFor(heap[0].Value.Uint64(), heap[1].Value.Uint64()))
		afterNextCollection()
	}, struct{}{})
}

// percentFor lets the heap grow by twice the memory that must be scanned, and by at least leastRoom.
func percentFor(live, withPointers uint64) int {
	room := max(leastRoom, 2*withPointers)
	return int(min(max(100*room/max(live, 1), leastPercent), mostPercent))
}
