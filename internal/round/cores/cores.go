// Package cores counts the pipelines that the direct runner has running in this process, so that a step can use the cores that are left.
package cores

import (
	"runtime"
	"sync/atomic"
)

var taken atomic.Int64

// Take counts a pipeline until release is called.
func Take() (release func()) {
	taken.Add(1)
	return func() { taken.Add(-1) }
}

// Spare returns how many cores have no pipeline. A cluster's worker has none to spare, since the cluster shares them out.
func Spare() int {
	if n := int(taken.Load()); n > 0 {
		return max(0, runtime.GOMAXPROCS(0)-n)
	}
	return 0
}
