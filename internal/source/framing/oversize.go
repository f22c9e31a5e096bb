package framing

import (
	"crypto/rand"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/base/checksum"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
)

// previewBytes is how much of an oversize record its dead letter shows.
const previewBytes = 4 << 10

// Spill says where oversize records go. With no Folder, as in a dry run, they go nowhere.
type Spill struct {
	Storage lake.Storage
	Folder  string
}

// SizeLimit is a Spill in the form that travels with a job.
type SizeLimit struct {
	// MaxRecordBytes is the contract's. Larger records go to the URI Folder, or nowhere if that is empty.
	MaxRecordBytes int
	Folder         string
	Lake           lake.Config
}

// Spill opens the folder's storage.
func (l SizeLimit) Spill() (Spill, error) {
	if l.Folder == "" {
		return Spill{}, nil
	}
	storage, err := l.Lake.StorageAt(l.Folder)
	return Spill{Storage: storage, Folder: l.Folder}, err
}

// Record stores a record that is in memory, and returns what stands for it in a batch.
func (s Spill) Record(record []byte, limit int) (*batch.Oversize, error) {
	file, err := s.begin(record, limit)
	if err != nil {
		return nil, err
	}
	return file.finish(record)
}

// spilled is an oversize record on its way to a file.
type spilled struct {
	spill   Spill
	uri     string
	out     io.WriteCloser
	digest  *xxh3.Hasher
	preview []byte

	// offset is the record's, and passed covers what has left memory since the reader's End.
	offset int64
	passed checksum.Mark
}

func (s Spill) begin(start []byte, limit int) (*spilled, error) {
	cut := min(len(start), limit, previewBytes)
	for back := 0; back < utf8.UTFMax-1 && cut > 0 && cut < len(start) && !utf8.RuneStart(start[cut]); back++ {
		cut--
	}
	file := &spilled{spill: s, digest: xxh3.New(), preview: append([]byte{}, start[:cut]...)}
	if s.Folder == "" {
		return file, nil
	}
	file.uri = s.Folder + "/" + rand.Text()
	out, err := s.Storage.Create(file.uri)
	if err != nil {
		return nil, err
	}
	file.out = out
	return file, nil
}

func (s *spilled) write(piece []byte) (err error) {
	_, _ = s.digest.Write(piece) // a hash takes all
	if s.out != nil {
		_, err = s.out.Write(piece)
	}
	return err
}

func (s *spilled) finish(last []byte) (*batch.Oversize, error) {
	err := s.write(last)
	if s.out != nil {
		err, s.out = errors.Join(err, s.out.Close()), nil
	}
	return &batch.Oversize{Ref: s.uri, Digest: s.digest.Sum128().Bytes(), Preview: s.preview}, err
}

func (s *spilled) abandon() {
	if s.out != nil {
		_, _ = s.out.Close(), s.spill.Storage.Remove(s.uri) // nothing refers to the file
		s.out = nil
	}
}

// spillPiece moves the record in hand out of memory, once that is over the limit.
func (r *Reader) spillPiece(b *batch.Records, base int) (err error) {
	const lineEnd = len("\r\n") // stays behind, since it may be no part of the record
	start, keep := base+r.start, len(b.Data)-lineEnd
	if r.start < 0 || keep <= start || r.spilled == nil && keep-start <= r.options.Limit {
		return nil
	}
	if err := r.beginSpill(b, base, start); err != nil {
		return err
	}
	if err := r.allowOversize(keep - start); err != nil {
		return err
	}
	r.spilled.passed.Add(b.Data[base:keep])
	err = r.spilled.write(b.Data[start:keep])
	b.Data = append(b.Data[:base], b.Data[keep:]...)
	r.start, r.scanned = 0, lineEnd
	return err
}

func (r *Reader) beginSpill(b *batch.Records, base, start int) (err error) {
	if r.spilled == nil {
		if r.spilled, err = r.options.Spill.begin(b.Data[start:], r.options.Limit); err == nil {
			r.spilled.offset = r.End + int64(start-base)
		}
	}
	return err
}

// addLarge takes the record that ends at b.Data[end], and may be oversize. End is at base.
func (r *Reader) addLarge(b *batch.Records, base, start, end int) error {
	if r.spilled == nil && len(r.cutter.trim(b.Data[start:end])) <= r.options.Limit {
		r.add(b, start, end, r.End+int64(start-base))
		r.advance(b.Data[base:end])
		return nil
	}
	if err := r.beginSpill(b, base, start); err != nil {
		return err
	}
	passed := r.spilled.passed
	if err := r.addOversize(b, base, start, end); err != nil {
		return err
	}
	r.Body, r.End = r.Body.Then(passed), r.End+passed.Length
	r.advance(b.Data[base:end])
	return nil
}

// addOversize adds a record whose last piece is b.Data[start:end].
func (r *Reader) addOversize(b *batch.Records, base, start, end int) error {
	if err := r.beginSpill(b, base, start); err != nil {
		return err
	}
	if err := r.allowOversize(end - start); err != nil {
		return err
	}
	file := r.spilled
	r.spilled = nil
	oversize, err := file.finish(r.cutter.trim(b.Data[start:end]))
	b.Details = append(b.Details, batch.Detail{Oversize: oversize})
	b.Items = append(b.Items, batch.Record{Origin: int32(len(b.Origins) - 1), Detail: int32(len(b.Details)), Offset: file.offset})
	return err
}
