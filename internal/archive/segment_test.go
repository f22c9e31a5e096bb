package archive

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/sluice/sluice/internal/framing"
	"github.com/sluice/sluice/internal/schemas/batch"
)

// A landed segment that passed for damaged would let its messages land again when they are redelivered.
func TestAFailedReadIsNeverTakenForDamage(t *testing.T) {
	segment := header("pubsub://p/s")
	for range 2 {
		segment = appendFrame(segment, appendRecord(nil, []byte("a payload"), 7, nil))
	}
	outage := &fs.PathError{Op: "read", Path: "a segment", Err: syscall.ECONNRESET}
	for at := range len(segment) {
		r, err := newSegmentReader(io.MultiReader(bytes.NewReader(segment[:at]), iotest.ErrReader(outage)))
		for err == nil {
			err = r.next(new(batch.Records), batch.Origin{})
		}
		if !errors.Is(err, outage) {
			t.Errorf("after %d bytes the error is %v", at, err)
		}
	}
	if _, err := newSegmentReader(bytes.NewReader(segment[1:])); !errors.As(err, new(*framing.Unreadable)) {
		t.Errorf("for another kind of file the error is %v", err)
	}
}
