package archive

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Copies keeps stretches of topics, as segments named TOPIC/PARTITION.ID/START-END.copy. They may overlap.
// An empty one marks where reading began.
type Copies struct {
	Storage lake.Storage
	Folder  string
}

// Copy is one of them. Its Key is the ledger's name for the partition.
type Copy struct {
	lake.Stored
	Key        string
	Start, End int64
}

const topicPrefix, copyName = "kafka://", "%019d-%019d.copy"

// Partition returns the URI of a copy's partition.
func (c Copy) Partition() string {
	uri, _, _ := strings.Cut(c.Key, "#")
	return uri
}

func (c Copies) folderOf(key string) string {
	return c.Folder + "/" + strings.Replace(strings.TrimPrefix(key, topicPrefix), "#", ".", 1)
}

// List returns the copies of a partition or, with no key, of all. Each partition's are in order.
func (c Copies) List(key string) (copies []Copy, err error) {
	if c.Folder == "" {
		return nil, nil
	}
	files, err := lake.List(c.Storage, strings.TrimSuffix(c.folderOf(key), "/"))
	for _, f := range files {
		folder, name := path.Split(strings.TrimPrefix(f.URI, c.Folder+"/"))
		topic, partition, _ := strings.Cut(strings.TrimSuffix(folder, "/"), "/")
		found := Copy{Stored: f, Key: topicPrefix + topic + "/" + strings.Replace(partition, ".", "#", 1)}
		if _, err := fmt.Sscanf(name, copyName, &found.Start, &found.End); err == nil && strings.HasSuffix(name, ".copy") {
			copies = append(copies, found)
		}
	}
	return copies, err
}

// AddCopies adds to a state what copies have beyond it. A partition that is new to it begins with its first copy.
func AddCopies(state *ledger.State, copies []Copy) {
	for _, c := range copies {
		if state.Tracks[c.Key] == nil {
			state.Add(ledger.Range{Key: c.Key, URI: c.Partition(), End: c.Start, IsStart: true})
		}
		for _, gap := range state.Tracks[c.Key].Gaps(c.Start, c.End) {
			state.Add(ledger.Range{Key: c.Key, URI: c.Partition(), Start: gap[0], End: gap[1]})
		}
	}
}

// Read visits a copy's records from one offset up to another.
func (c Copies) Read(uri string, start, end int64, visit func(payload []byte, offset int64, d *batch.Detail) error) error {
	return each(c.Storage, uri, func(_ string, one *batch.Records) error {
		if r := one.Items[0]; start <= r.Offset && r.Offset < end {
			return visit(one.Payload(r), r.Offset, one.DetailOf(r))
		}
		return nil
	})
}

// Draft is a segment in memory.
type Draft struct {
	frames []byte
	last   block
}

// Add appends a record.
func (d *Draft) Add(payload []byte, offset int64, detail *batch.Detail) {
	d.last.add(payload, offset, detail)
	if d.last.isFull() {
		d.endFrame()
	}
}

func (d *Draft) endFrame() {
	if d.last.count > 0 {
		d.frames = appendFrame(d.frames, d.last)
		d.last = block{records: d.last.records[:0]}
	}
}

func (d *Draft) save(storage lake.Storage, uri, source string) error {
	d.endFrame()
	content := append(header(source), d.frames...)
	if err := lake.Replace(storage, uri, content); err != nil {
		return fmt.Errorf("cannot write to the archive: %w", err)
	}
	return nil
}

// Save writes the copy of a range.
func (c Copies) Save(r ledger.Range, d *Draft) error {
	return d.save(c.Storage, c.folderOf(r.Key)+"/"+fmt.Sprintf(copyName, r.Start, r.End), r.URI)
}

// Edit may change a record, in a batch of its own, and reports whether it did.
type Edit func(one *batch.Records) (isChanged bool, err error)

// Rewrite passes each record of a segment or a copy through an edit. Unless dryRun, it replaces the file if any has changed.
// Damaged bytes stay as they are, and give a *Damage once the sound records are done.
func Rewrite(storage lake.Storage, uri, key string, dryRun bool, edit Edit) (changed int64, err error) {
	var d Draft
	var name string
	err = eachOrSkip(storage, uri, func(source string, one *batch.Records) error {
		name, one.Origins[0] = source, batch.Origin{URI: source, Key: sourceKey(key, source)}
		isChanged, err := edit(one)
		if isChanged {
			changed++
		}
		d.Add(one.Payload(one.Items[0]), one.Items[0].Offset, one.DetailOf(one.Items[0]))
		return err
	}, func(damaged []byte) {
		d.endFrame()
		d.frames = append(d.frames, damaged...)
	})
	if err != nil && !isDamage(err) || changed == 0 || dryRun {
		return changed, err
	}
	return changed, cmp.Or(d.save(storage, uri, name), err)
}

// Put writes a receiver's only segment, unless that is there, and returns the unit that reads it.
func (a Archive) Put(receiver, source string, d *Draft) (u batch.Unit, err error) {
	s := Segment{URI: segmentURI(a.Folder, receiver, 0), Key: KeyPrefix + receiver}
	if _, err = lake.Stat(a.Storage, s.URI); errors.Is(err, fs.ErrNotExist) {
		err = d.save(a.Storage, s.URI, source)
	}
	u.ID = s.URI
	if err == nil {
		u.Spec, err = json.Marshal(spec{Segments: []Segment{s}})
	}
	return u, err
}
