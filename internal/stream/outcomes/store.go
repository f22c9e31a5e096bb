package outcomes

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream"
)

const formatVersion, signature, suffix = 1, "sluice-past %d\n", ".past"

// run is events of one source that fared alike.
type run struct {
	Key     string  `json:"source_key"`
	Skip    string  `json:"skip,omitempty"`
	Replace string  `json:"replace,omitempty"`
	With    string  `json:"with,omitempty"`
	JQ      string  `json:"jq,omitempty"`
	Offsets []int64 `json:"offsets"`
	// Indexes has a place for each: -2 for a whole record, -1 for the one event of an envelope.
	Indexes []int32 `json:"indexes"`
}

// Store is a stream's folder of such files.
type Store struct {
	Lake   lake.Config
	Folder string
}

// StoreOf returns a stream's store of outcomes.
func StoreOf(opened *stream.Stream) Store {
	return Store{opened.Spec().Lake, stream.SideFolder(opened.Spec().Lake.Warehouse, opened.Contract, "past")}
}

// Save writes a file, if there is anything to remember. Its name comes from its content, so doing it twice adds nothing.
func (s Store) Save(p *Set) error {
	p.Sort()
	if p.Len() == 0 {
		return nil
	}
	var lines bytes.Buffer
	for _, key := range slices.Sorted(maps.Keys(p.events)) {
		runs := map[int32]*run{}
		for _, e := range p.events[key] {
			if o := p.outcomes[e.outcome]; runs[e.outcome] == nil {
				runs[e.outcome] = &run{Key: key, Skip: o.Skip, Replace: o.Replace, With: o.With, JQ: o.JQ}
			}
			r := runs[e.outcome]
			r.Offsets, r.Indexes = append(r.Offsets, e.offset), append(r.Indexes, e.index)
		}
		for _, outcome := range slices.Sorted(maps.Keys(runs)) {
			if err := json.NewEncoder(&lines).Encode(runs[outcome]); err != nil {
				return err
			}
		}
	}
	storage, err := s.Lake.StorageAt(s.Folder)
	if err != nil {
		return err
	}
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1)) // the option is valid
	uri := fmt.Sprintf("%s/%x%s", s.Folder, failure.DigestOf(lines.Bytes()), suffix)
	return lake.Replace(storage, uri, encoder.EncodeAll(lines.Bytes(), fmt.Appendf(nil, signature, formatVersion)))
}

// Load reads all files, and does not sort.
func (s Store) Load() (*Set, error) {
	storage, err := s.Lake.StorageAt(s.Folder)
	if err != nil {
		return nil, err
	}
	files, err := lake.List(storage, s.Folder)
	p := New()
	for i := 0; i < len(files) && err == nil; i++ {
		var content []byte
		if !strings.HasSuffix(files[i].URI, suffix) {
			continue
		} else if content, err = lake.ReadFile(storage, files[i].URI); err != nil {
			return nil, err
		} else if err = p.read(content); err != nil {
			err = fault.Permanentf("cannot read %s: %w", files[i].URI, err)
		}
	}
	return p, err
}

func (p *Set) read(content []byte) error {
	in, version := bufio.NewReader(bytes.NewReader(content)), 0
	if _, err := fmt.Fscanf(in, signature, &version); err != nil {
		return errors.New("it is damaged")
	} else if version > formatVersion {
		return fmt.Errorf("it has format version %d, and this sluice reads up to %d; upgrade sluice", version, formatVersion)
	}
	lines, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer lines.Close()
	for decoder := json.NewDecoder(lines); ; {
		var r run
		if err := decoder.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || len(r.Offsets) != len(r.Indexes) {
			return errors.New("it is damaged")
		}
		for i, offset := range r.Offsets {
			p.Add(r.Key, offset, batch.Past{
				Unwrapped: r.Indexes[i] != wholeRecord, EventIndex: int(r.Indexes[i]), Skip: r.Skip,
				Replace: r.Replace, With: r.With, JQ: r.JQ,
			})
		}
	}
}

// SaveLetters saves what became of a stream's dead letters in some files, a file for each of theirs.
// An open one gets ifOpen, or nothing if that is empty.
func (s Store) SaveLetters(ctx context.Context, opened *stream.Stream, t *lake.Table, tasks []lake.Task, ifOpen string) error {
	for _, task := range tasks {
		p := New()
		err := opened.DeadLettersAt(t).EachOwn(ctx, task, Columns(), func(l *failure.DeadLetter) error {
			p.AddLetter(l, ifOpen)
			return nil
		})
		if err != nil {
			return err
		}
		if err := s.Save(p); err != nil {
			return err
		}
	}
	return nil
}

// History is all that a rebuild must repeat.
type History struct {
	Store Store
	// Earlier has the versions of the contract with repairs that it no longer has.
	Earlier []contract.Kept
}
