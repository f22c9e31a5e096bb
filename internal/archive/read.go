package archive

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/framing"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/ledger"
	"github.com/sluice/sluice/internal/live"
	"github.com/sluice/sluice/schemas/batch"
)

func init() {
	register.DoFn3x0[context.Context, batch.Unit, func(batch.Records)](&readFn{})
	register.Emitter1[batch.Records]()
}

// unitBytes is about what segmentBytes of JSON compress to.
const unitBytes = 24 << 20

// segment is one finished segment.
type segment struct {
	URI    string `json:"uri"`
	Key    string `json:"key"`
	Number int64  `json:"number"`
	Size   int64  `json:"size"`
}

// Planner finds the segments that the ledger lacks.
type Planner struct {
	Storage lake.Storage
	Folder  string
	// Receiver, if set, limits the plan to that receiver's segments.
	Receiver string
	// Once plans each segment only once, for a dry run, whose ledger learns nothing.
	Once bool

	planned, refused map[string]bool
}

// Forget makes the next plan look at all segments again.
func (p *Planner) Forget() { clear(p.planned) }

// Refuse leaves a segment out of later plans.
func (p *Planner) Refuse(t batch.Trouble) { p.refused[t.Source] = true }

// Plan returns units of segments.
func (p *Planner) Plan(_ context.Context, state *ledger.State) (units []batch.Unit, _ []batch.Trouble, err error) {
	if p.planned == nil {
		p.planned, p.refused = map[string]bool{}, map[string]bool{}
	}
	segments, err := p.list()
	var group []segment
	var size int64
	for i, s := range segments {
		if len(state.Tracks[s.Key].Gaps(s.Number, s.Number+1)) > 0 && !p.refused[s.URI] && !p.planned[s.URI] {
			if group, size = append(group, s), size+s.Size; p.Once {
				p.planned[s.URI] = true
			}
		}
		if len(group) > 0 && (size >= unitBytes || i+1 == len(segments)) {
			spec, err := json.Marshal(group)
			if err != nil {
				return nil, nil, err
			}
			units, group, size = append(units, batch.Unit{ID: group[0].URI, Bytes: size, Spec: spec}), nil, 0
		}
	}
	return units, nil, err
}

func (p *Planner) list() (segments []segment, err error) {
	err = p.Storage.WalkDir(strings.TrimSuffix(p.Folder+"/"+p.Receiver, "/"), func(name string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		digits, isSegment := strings.CutSuffix(entry.Name(), segmentSuffix)
		number, err := strconv.ParseInt(digits, 10, 64)
		if !isSegment || err != nil {
			return nil //nolint:nilerr // another name is no segment
		}
		info, err := entry.Info()
		if err == nil {
			receiver := path.Base(path.Dir(name))
			segments = append(segments, segment{p.Folder + "/" + receiver + "/" + entry.Name(), "archive:" + receiver, number, info.Size()})
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot list the archive: %w", err)
	}
	return segments, nil
}

// Read turns a PCollection of a Planner's units into one of batch.Records.
func Read(s beam.Scope, config lake.Config, units beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("ReadArchive"), &readFn{Lake: config}, units)
}

type readFn struct {
	Lake lake.Config

	out batch.Records
}

func (fn *readFn) ProcessElement(ctx context.Context, u batch.Unit, emit func(batch.Records)) {
	fn.out.Next()
	fn.out.Stamp = batch.Stamp{Attempt: rand.Text()}
	var claim ledger.Claim
	var segments []segment
	err := json.Unmarshal(u.Spec, &segments)
	for _, s := range segments {
		if err != nil {
			break
		}
		if err = fn.readSegment(ctx, s, len(claim.Ranges), emit); errors.As(err, new(*framing.Unreadable)) {
			claim.Troubles, err = append(claim.Troubles, batch.Trouble{Source: s.URI, Message: err.Error()}), nil
		}
		claim.Ranges = append(claim.Ranges, ledger.Range{Key: s.Key, URI: s.Key, Start: s.Number, End: s.Number + 1})
	}
	claim.Error = fault.From(err)
	fn.out.Claim = claim.Encode()
	emit(fn.out)
}

func (fn *readFn) readSegment(ctx context.Context, s segment, rangeIndex int, emit func(batch.Records)) error {
	storage, err := fn.Lake.StorageAt(ctx, s.URI)
	if err != nil {
		return err
	}
	file, err := storage.Open(s.URI)
	if err != nil {
		return err
	}
	defer file.Close()
	reader, err := newSegmentReader(file)
	if err != nil {
		return err
	}
	defer reader.decoder.Close()
	origin := batch.Origin{URI: reader.source, Key: s.Key, Range: rangeIndex}
	for records := 0; ; records++ {
		if err := reader.next(&fn.out, origin); errors.Is(err, io.EOF) {
			live.From(ctx).Advance(s.Size, records)
			return nil
		} else if err != nil {
			return err
		}
		if fn.out.IsFull() {
			live.From(ctx).Advance(0, records+1)
			emit(fn.out)
			fn.out.Next()
			records = -1
		}
	}
}
