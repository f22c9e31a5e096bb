package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/objects"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// KeyPrefix begins the ledger's name for a receiver.
const KeyPrefix = "archive:"

const segmentSuffix = ".segment"

// Archive is one stream's. The zero one is empty.
type Archive struct {
	Storage lake.Storage
	Folder  string
	// Marks is the folder of the receivers' high-water marks. Without it, none are kept.
	Marks string
}

// Segment is a file of the archive that a listing has found.
type Segment struct {
	URI    string `json:"uri"`
	Key    string `json:"key"`
	Number int64  `json:"number"`
	Size   int64  `json:"size"`
	// Duplicates are the places, in order, of the messages that were delivered before.
	Duplicates []int `json:"duplicates,omitempty"`
	// IfDamaged is the loss to record if the segment is damaged. Without it, damage aborts the attempt.
	IfDamaged *ledger.Loss `json:"if_damaged,omitempty"`

	Modified time.Time `json:"-"`
	// IsOpen is set for one that is still growing, or whose receiver died.
	IsOpen bool `json:"-"`
}

func segmentURI(folder, receiver string, number int64) string {
	return fmt.Sprintf("%s/%s/%010d%s", folder, receiver, number, segmentSuffix)
}

// URI returns the location of a receiver's segment.
func (a Archive) URI(key string, number int64) string {
	return segmentURI(a.Folder, strings.TrimPrefix(key, KeyPrefix), number)
}

func (a Archive) segmentAt(name string) (s Segment, ok bool) {
	rest, isOpen := strings.CutSuffix(name, openSuffix)
	digits, isSegment := strings.CutSuffix(path.Base(rest), segmentSuffix)
	number, err := strconv.ParseInt(digits, 10, 64)
	receiver := path.Base(path.Dir(name))
	return Segment{
		URI: a.Folder + "/" + receiver + "/" + path.Base(name), Key: KeyPrefix + receiver, Number: number, IsOpen: isOpen,
	}, isSegment && err == nil
}

func (s Segment) isIn(state *ledger.State) bool {
	return state.Tracks[s.Key].Gaps(s.Number, s.Number+1) == nil
}

// List returns the segments that a state lacks, oldest receiver first.
func (a Archive) List(state *ledger.State) (segments []Segment, err error) {
	if a.Storage == nil {
		return nil, nil
	}
	if store, ok := a.Storage.(*objects.Store); ok {
		segments, err = a.listObjects(store, state)
	} else {
		err = a.Storage.WalkDir(a.Folder, func(name string, entry fs.DirEntry, err error) error {
			if s, ok := a.segmentAt(name); err == nil && ok && !s.isIn(state) {
				var info fs.FileInfo
				if info, err = entry.Info(); err == nil {
					s.Size, s.Modified = info.Size(), info.ModTime()
					segments = append(segments, s)
				} else if s.IsOpen && errors.Is(err, fs.ErrNotExist) { // just sealed; a plan lists again for an open one
					segments = append(segments, s)
				}
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list the archive: %w", err)
	}
	return segments, nil
}

var errLeap = errors.New("the listing goes on further ahead")

// listPage is how many objects one request lists.
const listPage = 1000

// listObjects leaps over what has landed, so that a plan costs the same after millions of segments.
func (a Archive) listObjects(store *objects.Store, state *ledger.State) (segments []Segment, err error) {
	for after := ""; ; {
		err := store.ListAfter(a.Folder+"/", after, func(o objects.Object) error {
			s, ok := a.segmentAt(o.URI)
			if !ok {
				return nil
			}
			if next := state.Tracks[s.Key].Gaps(s.Number, 1<<62)[0][0]; next == s.Number {
				s.Size, s.Modified = o.Bytes, o.Modified
				segments = append(segments, s)
			} else if next > s.Number+listPage {
				after = a.URI(s.Key, next-1)
				return errLeap
			}
			return nil
		})
		if !errors.Is(err, errLeap) {
			return segments, err
		}
	}
}

// TendEvery is how often a receiver looks whether its segment is asked for, and sealWait how long the asker waits.
const TendEvery, sealWait = 50 * time.Millisecond, 3 * time.Second

// Seal finishes the open segments among some: it asks a live receiver to, and does it for a dead one.
// It does not ask those whose names begin with one of own, and reports whether anything may have changed.
func (a Archive) Seal(ctx context.Context, segments []Segment, own ...string) (hadAny bool, err error) {
	deadline := time.Now().Add(sealWait)
	for _, s := range segments {
		if !s.IsOpen {
			continue
		}
		wanted := lake.LocalPath(strings.TrimSuffix(s.URI, openSuffix) + wantedSuffix)
		isDone, err := finish(s.URI)
		if err == nil && !isDone && s.isOf(own) {
			continue
		}
		hadAny = true
		if err == nil && !isDone {
			_ = os.WriteFile(wanted, nil, 0o666) // if not, it is sealed in its own time
			for ; err == nil && !isDone && time.Now().Before(deadline) && ctx.Err() == nil; isDone, err = finish(s.URI) {
				time.Sleep(TendEvery / 2)
			}
			_ = os.Remove(wanted)
		}
		if err != nil {
			return true, fmt.Errorf("cannot finish a segment of the archive: %w", err)
		} else if !isDone {
			slog.WarnContext(ctx, "a receiver has not sealed its segment, so that waits for a later run", "segment", lake.LocalPath(s.URI))
		}
	}
	return hadAny, nil
}

func (s Segment) isOf(writers []string) bool {
	return slices.ContainsFunc(writers, func(name string) bool { return strings.HasPrefix(s.Key, KeyPrefix+name) })
}
