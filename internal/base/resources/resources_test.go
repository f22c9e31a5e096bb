package resources

import (
	"errors"
	"io"
	"slices"
	"testing"
)

func TestARunSharesAResourceUntilItIsClosed(t *testing.T) {
	opened, closed := 0, []int(nil)
	get := func(run string) int {
		n, _ := Shared(run, "counter", func() (int, error) {
			opened++
			return opened, nil
		}, func(n int) error { closed = append(closed, n); return nil })
		return n
	}
	if got := []int{get("a"), get("b"), get("a")}; !slices.Equal(got, []int{1, 2, 1}) {
		t.Errorf("the runs got %v", got)
	}
	if err := Close("a"); err != nil || !slices.Equal(closed, []int{1}) {
		t.Errorf("it closed %v: %v", closed, err)
	}
	if a, b := get("a"), get("b"); a != 3 || b != 2 {
		t.Errorf("after the end of one run, they got %d and %d", a, b)
	}
}

func TestAFailureToOpenIsTriedAgain(t *testing.T) {
	if _, err := Shared("c", "broker", func() (int, error) { return 0, io.EOF }, nil); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	if n, err := Shared("c", "broker", func() (int, error) { return 7, nil }, nil); n != 7 || err != nil {
		t.Errorf("it gave %d, %v", n, err)
	}
}
