package pacer

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestOnlyALargeHeapOfBuffersIsCollectedSooner(t *testing.T) {
	for _, c := range []struct {
		live, withPointers uint64
		want               int
	}{{0, 0, 100}, {40, 10, 100}, {96, 10, 50}, {96, 60, 100}, {400, 80, 40}, {4000, 10, 25}} {
		if got := percentFor(c.live<<20, c.withPointers<<20); got != c.want {
			t.Errorf("%+v MiB gives %d", c, got)
		}
	}
}

func TestThePaceFollowsTheHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	Start()
	await := func(want uint64) {
		percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for range 1000 {
			runtime.GC()
			if metrics.Read(percent); percent[0].Value.Uint64() == want {
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
		t.Fatalf("the pace is %d, and not %d", percent[0].Value.Uint64(), want)
	}
	buffer := make([]byte, 8*leastRoom)
	await(leastPercent)
	runtime.KeepAlive(buffer)
	await(mostPercent)
}
