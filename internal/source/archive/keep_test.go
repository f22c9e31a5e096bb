package archive

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

func TestATornFrameIsCutOffWhateverItsPayloadHolds(t *testing.T) {
	noise := make([]byte, 2000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	inner := appendFrame(nil, block{records: []byte("a payload that is itself a frame")})
	for _, count := range []int{1, 2} {
		whole := appendFrame(header("http"), block{records: []byte("acknowledged")})
		all := appendFrame(slices.Clone(whole), block{records: slices.Concat(noise[:1000], inner, noise[1000:]), count: count})
		if !bytes.Contains(all, inner) {
			t.Fatal("the payload was compressed")
		}
		for cut := range len(all) {
			want := len(whole)
			if cut < want {
				want = 0
			}
			if end := wholeFrames(all[:cut]); end != want {
				t.Fatalf("cut at %d, it ends at %d and not %d", cut, end, want)
			}
		}
		clear(all[len(all)-500:])
		if end := wholeFrames(all); end != len(whole) {
			t.Errorf("with zeros for its last bytes, it ends at %d and not %d", end, len(whole))
		}
	}
}

func localArchive(t *testing.T) Archive {
	t.Helper()
	root := "file://" + t.TempDir()
	return Archive{Storage: lake.LocalFS{}, Folder: root + "/archive", Marks: root + "/marks"}
}

func TestAStalledWriteHoldsOnlySoMuch(t *testing.T) {
	w := NewWriter(localArchive(t), "http", nil)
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
	err := NewWriter(Archive{Storage: lake.LocalFS{}, Folder: "file://" + folder}, "http", nil).Probe()
	if left, _ := os.ReadDir(folder); err != nil || len(left) > 0 {
		t.Errorf("it left %v (%v)", left, err)
	}
}

// unlisted is a store that takes writes, and whose listings are empty or end with an error.
type unlisted struct {
	lake.LocalFS
	err error
}

func (u unlisted) WalkDir(string, fs.WalkDirFunc) error { return u.err }

func TestNothingIsKeptWhereNoListingWouldShowIt(t *testing.T) {
	for _, refusal := range []error{fs.ErrPermission, nil} {
		a := localArchive(t)
		w := NewWriter(Archive{Storage: unlisted{err: refusal}, Folder: a.Folder}, "http", nil)
		pipe := strings.NewReader("{}\n")
		_, piped := w.Copy(pipe, framing.Options{})
		for _, err := range []error{piped, w.Keep(t.Context(), Message{}), w.Probe()} {
			if err == nil || !strings.Contains(err.Error(), "--warehouse") {
				t.Errorf("the error is %v", err)
			}
		}
		if left, err := lake.List(a.Storage, a.Folder); len(left) > 0 || err != nil || pipe.Len() == 0 {
			t.Errorf("it stored %v (%v), and left %d bytes in the pipe", left, err, pipe.Len())
		}
	}
}

func TestASegmentThatIsRemovedWhileItGrowsIsWrittenAgain(t *testing.T) {
	for name, then := range map[string]func(*Writer) error{
		"a write": func(w *Writer) error { return w.Keep(t.Context(), Message{Payload: []byte("second")}) },
		"a look":  func(w *Writer) error { return w.Tend(time.Hour) },
		"a seal":  (*Writer).Seal,
	} {
		a := localArchive(t)
		w := NewWriter(a, "http", nil)
		err := errors.Join(w.Keep(t.Context(), Message{Payload: []byte("first")}), os.RemoveAll(lake.LocalPath(a.Folder)), then(w))
		segments, listErr := a.List(ledger.NewState())
		if err != nil || listErr != nil || len(segments) != 1 {
			t.Fatalf("after %s the archive has %v (%v, %v)", name, segments, err, listErr)
		}
		content, err := lake.ReadFile(a.Storage, segments[0].URI)
		if sound, _ := soundIn(t, content); err != nil || int64(len(sound)) != w.Records() || sound[0] != "first" {
			t.Errorf("after %s the segment has %q (%v)", name, sound, err)
		}
	}
}

func TestAReceiverHasOneMarkUntilItsSegmentsHaveLanded(t *testing.T) {
	a := localArchive(t)
	w := NewWriter(a, "http", nil)
	hasMarks := func(after error, want ...int64) {
		t.Helper()
		marks, err := a.ListMarks()
		if after != nil || err != nil || !slices.EqualFunc(marks, want, func(m Mark, count int64) bool { return m.Count == count }) {
			t.Fatalf("the marks are %v, not %v (%v, %v)", marks, want, after, err)
		}
	}
	hasMarks(w.Probe())
	hasMarks(w.Keep(t.Context(), Message{}), 1)
	hasMarks(w.Seal(), 1)
	hasMarks(w.Keep(t.Context(), Message{}), 2)
	hasMarks(w.Seal(), 2)
	segments, err := a.List(ledger.NewState())
	hasMarks(errors.Join(err, a.DeleteLandedMarks(Cover(segments[:1]))), 2)
	hasMarks(a.DeleteLandedMarks(Cover(segments)))
}
