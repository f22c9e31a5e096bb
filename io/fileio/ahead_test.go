package fileio

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/batch"
)

// count sends a batch for each number below n, and leaves n in the batch in hand.
func (fn *readFn) count(n int, send sender) error {
	for i := 0; ; i++ {
		if fn.out.Add(fmt.Append(nil, i), batch.Origin{}, 0, nil); i == n {
			return nil
		}
		if err := send(); err != nil {
			return err
		}
	}
}

func TestBatchesThatAreReadAheadKeepTheirOrderAndStamp(t *testing.T) {
	var got, want []string
	fn := &readFn{emit: func(b batch.Records) { got = append(got, fmt.Sprint(b.Attempt, b.Seq, " ", string(b.Data))) }}
	for _, attempt := range []string{"first", "second"} {
		fn.out.Next()
		fn.out.Stamp = batch.Stamp{Attempt: attempt}
		if err := fn.readAhead(func(send sender) error { return fn.count(20, send) }); err != nil {
			t.Fatal(err)
		}
		fn.emit(fn.out)
		for i := range 21 {
			want = append(want, fmt.Sprint(attempt, i, " ", i))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAPanicOfALaterStepEndsTheReadingAhead(t *testing.T) {
	fn, ended := &readFn{emit: func(batch.Records) { panic("failed") }}, error(nil)
	defer func() {
		if recover() == nil || !errors.Is(ended, errAbandoned) {
			t.Errorf("the reading ended with %v", ended)
		}
	}()
	_ = fn.readAhead(func(send sender) error {
		ended = fn.count(1000, send)
		return ended
	})
}

func TestAPanicOfTheReadingAheadReachesTheDoFn(t *testing.T) {
	defer func() {
		if cause := recover(); cause != "failed" {
			t.Errorf("got %v", cause)
		}
	}()
	_ = new(readFn).readAhead(func(sender) error { panic("failed") })
}
