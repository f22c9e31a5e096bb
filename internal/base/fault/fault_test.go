package fault

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"testing"
	"time"
)

func TestAClassSurvivesWrappingAndJSON(t *testing.T) {
	for err, want := range map[error]Class{
		io.ErrUnexpectedEOF: Outage, fs.ErrPermission: Permanent, Usagef("a flag"): Usage, Checkf("a rate"): Check,
	} {
		encoded, _ := json.Marshal(From(fmt.Errorf("in a worker: %w", err)))
		var arrived *Error
		if err := json.Unmarshal(encoded, &arrived); err != nil || ClassOf(arrived) != want {
			t.Errorf("%s is not of class %d (%v)", encoded, want, err)
		}
	}
}

func TestOnlyAnOutageIsRetried(t *testing.T) {
	for first, want := range map[error]int{io.ErrUnexpectedEOF: 2, Permanentf("no"): 1} {
		tries := 0
		err := Retry(t.Context(), Forever, func() error {
			tries++
			if tries == 1 {
				return first
			}
			return nil
		})
		if tries != want || (err == nil) != (want == 2) {
			t.Errorf("%v was tried %d times, and gave %v", first, tries, err)
		}
	}
}

func TestAnOutageThatLastsBecomesPermanent(t *testing.T) {
	err := Retry(t.Context(), time.Millisecond, func() error { return io.ErrUnexpectedEOF })
	if ClassOf(err) != Permanent || ClassOf(StillOut(err)) != Outage || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}
