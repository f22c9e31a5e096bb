package terminal

import (
	"testing"
	"time"
)

func TestProgressHasRateAndTimeLeft(t *testing.T) {
	const want = "██████░░░░░░░░░░░░░░░░░░  25%  3,000,000 records  1.5M/s  7s left"
	if got := progressLine(3_000_000, 250, 1000, 2*time.Second); got != want {
		t.Errorf("the line is %s", got)
	}
}
