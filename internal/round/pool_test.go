package round

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/round/progress"
)

func TestAPoolKeepsWorkersForEachStreamAndTakesStalledOnesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, ctx := &Pool{shared: make(chan struct{}, 1), reserve: make(chan struct{}, 1)}, progress.With(t.Context(), &progress.Run{})
		began := time.Now()
		defer pool.await(ctx, false, nil)()
		defer pool.await(ctx, true, nil)()
		if waited := time.Since(began); waited != 0 {
			t.Errorf("a stream's first unit waited %s behind another stream's", waited)
		}
		defer pool.await(ctx, true, nil)()
		if waited := time.Since(began); waited != stalledAfter {
			t.Errorf("a unit waited %s for a stalled one", waited)
		}
	})
}
