package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
)

func payload(n int) string { return fmt.Sprintf(`{"id":%d,"square":%d}`, n, n*n) }

func payloads(from, to int) (all []string) {
	for n := from; n < to; n++ {
		all = append(all, payload(n))
	}
	return all
}

// segmentOf returns a segment of the source http whose frames hold so many records each, and where each frame ends.
func segmentOf(head []byte, counts ...int) (segment []byte, ends []int) {
	segment, n := head, 0
	for _, count := range counts {
		var b block
		for ; b.count < count; n++ {
			b.add([]byte(payload(n)), int64(n), nil)
		}
		segment = appendFrame(segment, b)
		ends = append(ends, len(segment))
	}
	return segment, ends
}

// soundIn returns the payloads that can be read, each after its source unless that is http, and the number of damaged stretches.
func soundIn(t *testing.T, segment []byte) (sound []string, damaged int) {
	t.Helper()
	err := scan(bytes.NewReader(segment), func(source string, one *batch.Records) error {
		sound = append(sound, strings.TrimPrefix(source, "http")+string(one.Data))
		return nil
	}, func(piece) { damaged++ })
	if err != nil {
		t.Fatal(err)
	}
	return sound, damaged
}

func TestAWrongBitOrByteCostsAtMostOneRecordAndIsReported(t *testing.T) {
	segment, _ := segmentOf(header("http"), 1, 100, 1, 1, 2, 1)
	all, alone, losses := payloads(0, 106), []int{0, 101, 102, 105}, 0
	for at := range segment {
		for _, mask := range []byte{1, 2, 4, 8, 16, 32, 64, 128, 255} {
			damaged := slices.Clone(segment)
			damaged[at] ^= mask
			sound, stretches := soundIn(t, damaged)
			lacks := func(n int) bool { return slices.Equal(sound, slices.Delete(slices.Clone(all), n, n+1)) }
			if isExact := stretches == 0 && slices.Equal(sound, all) || stretches == 1 && slices.ContainsFunc(alone, lacks); !isExact {
				t.Fatalf("with %#x in byte %d it read %d records, and %d stretches are damaged", mask, at, len(sound), stretches)
			}
			if end := wholeFrames(damaged); end != len(damaged) {
				t.Fatalf("with %#x in byte %d, a dead receiver's segment is cut to %d of %d bytes", mask, at, end, len(damaged))
			}
			losses += stretches
		}
	}
	if losses == 0 {
		t.Error("no damage was found")
	}
}

func TestWideDamageCostsOnlyTheFramesThatItTouches(t *testing.T) {
	segment, ends := segmentOf(header("http"), 50, 50, 50, 50)
	zeroed := slices.Clone(segment)
	clear(zeroed[ends[1]-100 : ends[1]+100])
	for name, c := range map[string]struct {
		segment []byte
		want    []string
	}{
		"zeros across two frames": {zeroed, append(payloads(0, 50), payloads(150, 200)...)},
		"bytes taken out": {
			slices.Delete(slices.Clone(segment), ends[0]+100, ends[0]+110), append(payloads(0, 50), payloads(100, 200)...),
		},
		"cut off":              {segment[:ends[2]+50], payloads(0, 150)},
		"another kind of file": {[]byte("one\ntwo\nthree\n"), nil},
	} {
		if sound, stretches := soundIn(t, c.segment); !slices.Equal(sound, c.want) || stretches == 0 {
			t.Errorf("%s: it read %d records, and %d stretches are damaged", name, len(sound), stretches)
		}
	}
}

func TestASegmentWithoutParityOrAHeaderCopyIsRead(t *testing.T) {
	const lines = "sluice-archive 1\nhttp\n"
	noise := make([]byte, trustedBytes+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise[:1<<20])
	old := []byte(lines)
	for _, text := range []string{"a", string(noise), "b"} {
		old = appendFrame(old, block{records: appendRecord(nil, []byte(text), 0, nil), count: 1})
	}
	if sound, stretches := soundIn(t, old); !slices.Equal(sound, []string{"a", string(noise), "b"}) || stretches > 0 {
		t.Errorf("it read %d records, and %d stretches are damaged", len(sound), stretches)
	}
	old, _ = segmentOf([]byte(lines), 1, 1)
	for at := range lines {
		damaged := slices.Clone(old)
		damaged[at] ^= 0x40
		if sound, stretches := soundIn(t, damaged); len(sound) != 2 || stretches > 0 {
			t.Errorf("with damage in byte %d it read %q, and %d stretches are damaged", at, sound, stretches)
		}
	}
}

func TestAnyZstdReaderOpensASegment(t *testing.T) {
	segment, _ := segmentOf(header("http"), 1, 2)
	decoder, err := zstd.NewReader(bytes.NewReader(bytes.SplitN(segment, []byte("\n"), 3)[2]))
	if err != nil {
		t.Fatal(err)
	}
	defer decoder.Close()
	var want block
	for n := range 3 {
		want.add([]byte(payload(n)), int64(n), nil)
	}
	if got, err := io.ReadAll(decoder); err != nil || !bytes.Equal(got, want.records) {
		t.Errorf("it read %q (%v)", got, err)
	}
}

func TestARewriteEditsTheSoundRecordsAndKeepsTheDamage(t *testing.T) {
	segment, ends := segmentOf(header("http"), 1, 1, 1)
	segment[ends[1]-1] ^= 1
	uri := filepath.Join(t.TempDir(), "0"+segmentSuffix)
	if err := os.WriteFile(uri, segment, 0o666); err != nil {
		t.Fatal(err)
	}
	changed, err := Rewrite(lake.LocalFS{}, uri, "key", false, func(one *batch.Records) (bool, error) {
		one.Data[0] = '!'
		return true, nil
	})
	if changed != 2 || !isDamage(err) || !strings.Contains(err.Error(), "between the one at offset 0 and the one at offset 2") {
		t.Fatalf("it changed %d (%v)", changed, err)
	}
	rewritten, err := os.ReadFile(uri)
	sound, stretches := soundIn(t, rewritten)
	if err != nil || !slices.Equal(sound, []string{"!" + payload(0)[1:], "!" + payload(2)[1:]}) || stretches != 1 {
		t.Errorf("it left %q, and %d stretches are damaged (%v)", sound, stretches, err)
	}
}

// An outage that passed for damage would be recorded as a loss.
func TestAFailedReadIsNeverTakenForDamage(t *testing.T) {
	segment, _ := segmentOf(header("pubsub://p/s"), 500, 1, 500)
	for _, cause := range []error{syscall.ECONNRESET, io.EOF} {
		outage := &fs.PathError{Op: "read", Path: "a segment", Err: cause}
		for at := 0; at < len(segment); at += 7 {
			file := io.MultiReader(bytes.NewReader(segment[:at]), iotest.ErrReader(outage))
			err := scan(file, func(string, *batch.Records) error {
				return nil
			}, func(piece) { t.Errorf("after %d bytes it found damage", at) })
			if !errors.Is(err, outage) {
				t.Fatalf("after %d bytes the error is %v", at, err)
			}
		}
	}
}
