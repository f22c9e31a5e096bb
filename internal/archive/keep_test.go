package archive

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/lake"
)

func TestATornFrameIsCutOffWhateverItsPayloadHolds(t *testing.T) {
	noise := make([]byte, 2000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	inner := appendFrame(nil, []byte("a payload that is itself a frame"))
	whole := appendFrame(header("http"), []byte("acknowledged"))
	all := appendFrame(slices.Clone(whole), slices.Concat(noise[:1000], inner, noise[1000:]))
	if !bytes.Contains(all, inner) {
		t.Fatal("the payload was compressed")
	}
	for cut := len(whole); cut < len(all); cut += 3 {
		if end := wholeFrames(all[:cut]); end != len(whole) {
			t.Fatalf("cut at %d, it ends at %d and not %d", cut, end, len(whole))
		}
	}
}

func TestADamagedLengthCutsOffNoLaterFrame(t *testing.T) {
	all := appendFrame(appendFrame(header("http"), []byte("first")), []byte("second"))
	all[len(header("http"))+len(frameMark)+2] = 0x7f
	if end := wholeFrames(all); end != len(all) {
		t.Errorf("it ends at %d, not %d", end, len(all))
	}
}

func TestAStalledWriteHoldsOnlySoMuch(t *testing.T) {
	w := NewWriter(lake.LocalFS{}, "file://"+t.TempDir(), "http", nil)
	gaveUp, cancel := context.WithCancel(t.Context())
	cancel()
	w.mu.Lock()
	large := Message{Payload: make([]byte, groupBytes/2)}
	for range 5 {
		if err := w.Keep(gaveUp, large); !errors.Is(err, context.Canceled) {
			t.Errorf("the error is %v", err)
		}
	}
	w.mu.Unlock()
	if err := errors.Join(w.Keep(t.Context(), Message{}), w.Seal()); err != nil || w.Records() != 3 {
		t.Errorf("%d records, %v", w.Records(), err)
	}
}

func TestAProbeLeavesNothing(t *testing.T) {
	folder := t.TempDir()
	err := NewWriter(lake.LocalFS{}, "file://"+folder, "http", nil).Probe()
	if left, _ := os.ReadDir(folder); err != nil || len(left) > 0 {
		t.Errorf("it left %v (%v)", left, err)
	}
}
