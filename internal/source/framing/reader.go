package framing

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/sluice/sluice/internal/avro"
	"github.com/sluice/sluice/internal/base/checksum"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch"
)

const (
	readBytes = 256 << 10
	// EdgeBytes is how much of either end of a file stands for it in a quick check.
	EdgeBytes = 256
)

// Options says how to cut an input into records.
type Options struct {
	Framing Framing
	// Offset is where in its file the input begins, and InArray whether that is within an array.
	Offset  int64
	InArray bool
	// Header and Inflated are for the framing Container.
	Header   *avro.Container
	Inflated int64
	// Dialect is for the framing Rows, and RowsHeader is what ReadStart has made of it.
	Dialect    Dialect
	RowsHeader *Header
	// Limit is the largest record to hold in memory. A larger one goes to Spill.
	Limit int
	Spill Spill
	// Decoded, if set, is where the input comes from. Its stored size bounds what it may decompress to.
	Decoded *Decoded
	// Live makes Fill return records as they come, and not wait for a full batch.
	Live bool
	// HoldTail leaves a last record that is cut short unread.
	HoldTail bool
}

// HasHeader reports whether a framing's records need what ReadStart reads.
func (f Framing) HasHeader() bool { return f == Container || f == Rows }

// IsBinary reports whether a framing's files may have any bytes at any place.
func (f Framing) IsBinary() bool { return f == Whole || f == Container || f == Delimited }

// ReadStart sets the header, if the framing has one, from the start of a decoded input. It returns what it has read.
func (o *Options) ReadStart(input io.Reader) (read []byte, err error) {
	switch o.Framing {
	case Container:
		o.Header, read, err = ReadHeader(input)
	case Rows:
		o.RowsHeader, read, err = readRowsHeader(input, o.Dialect, o.Live)
	default:
	}
	return read, err
}

// Reader cuts a decoded input into batches. It reads straight into a batch's
// memory, so that only a record which straddles two batches is copied.
type Reader struct {
	// End is the position after the last whole record. Body covers all from the
	// start up to there, Edge the last of that, and InArray holds there.
	End        int64
	Body, Edge checksum.Mark
	InArray    bool
	// Inflated is what decompression has added to the offsets in an Avro container.
	Inflated int64
	// Tail covers what follows End, if that is a record which was cut short.
	// That is the last record of the last batch, unless it is held.
	Tail *checksum.Mark

	options Options
	input   io.Reader
	cutter  cutter
	values  *valueCutter
	datums  *datums

	// pending is what was read beyond End. Of it, scanned bytes have been shown to
	// the cutter, and the record in hand begins at start, or is -1.
	pending        []byte
	scanned, start int
	spilled        *spilled
	atEOF          bool
	headerErr      error

	maxRecordBytes int
	oversizeBytes  int64
}

// NewReader returns a Reader of a decoded input. The framing must not be Auto.
func NewReader(input io.Reader, options Options) *Reader {
	r := &Reader{End: options.Offset, InArray: options.InArray, options: options, input: input, start: -1, maxRecordBytes: options.Limit}
	r.values = &valueCutter{unwraps: options.Framing == Array, inArray: options.InArray}
	switch options.Framing {
	case Lines:
		r.cutter = lineCutter{}
	case Whole:
		r.cutter = wholeCutter{}
	case Rows:
		r.cutter = options.RowsHeader.newCutter()
	case Delimited:
		r.cutter = &lengthCutter{}
	case Container:
		r.cutter = &blockCutter{sync: options.Header.Sync, headerLeft: int(max(0, int64(options.Header.Size)-options.Offset))}
		r.datums = &datums{header: options.Header, limit: options.Limit}
		r.Inflated, r.options.Limit = options.Inflated, avro.MaxBlockBytes
	default:
		r.cutter = r.values
	}
	return r
}

// Fill appends records to a batch until that is full, and reports whether the
// input has ended. They get the batch's last origin.
func (r *Reader) Fill(b *batch.Records) (done bool, err error) {
	if r.datums != nil {
		return r.fillDatums(b)
	}
	first := len(b.Items)
	done, err = r.fillRecords(b)
	switch {
	case r.headerErr != nil:
		b.Items = b.Items[:first]
		return false, r.headerErr
	case r.options.Framing == Rows:
		describe(b, b.Items[first:], r.options.RowsHeader.String())
	case r.options.Framing == Delimited && err == nil && r.Tail != nil && !r.options.HoldTail:
		describe(b, b.Items[len(b.Items)-1:], CutShort)
	}
	return done, err
}

// EndAfter returns where the first record ends that reaches some bytes into a decoded input, or -1 if none does.
// It is for framings in which only a reader from the start can tell that.
func EndAfter(input io.Reader, options Options, least int64) (int64, error) {
	cutter, buffered := NewReader(nil, options).cutter, bufio.NewReaderSize(input, readBytes)
	for at, inRecord := int64(0), false; ; {
		data, err := buffered.Peek(readBytes)
		next := 0
		for found := true; found; {
			var n int
			if inRecord {
				n, found = cutter.end(data[next:])
			} else {
				n, found = cutter.begin(data[next:])
			}
			if next += n; found && inRecord && at+int64(next) >= least {
				return at + int64(next), nil
			}
			inRecord = inRecord != found
		}
		if errors.Is(err, io.EOF) {
			return -1, nil
		} else if err != nil {
			return -1, err
		}
		_, _ = buffered.Discard(next) // it has them
		at += int64(next)
	}
}

func (r *Reader) fillRecords(b *batch.Records) (done bool, err error) {
	// base is where in b.Data the position End is.
	base, records := len(b.Data), len(b.Items)
	b.Data = append(b.Data, r.pending...)
	for {
		if base, err = r.cut(b, base); err != nil {
			return false, err
		}
		if err := r.allowInflated(); err != nil {
			return false, err
		}
		if r.atEOF {
			return true, r.finish(b, base)
		}
		hasRecords := len(b.Items) > records
		if b.IsFull() && (base > 0 || hasRecords) || r.options.Live && hasRecords {
			r.pending, b.Data = append(r.pending[:0], b.Data[base:]...), b.Data[:base]
			return false, nil
		}
		if err := r.spillPiece(b, base); err != nil {
			return false, err
		}
		b.Data = slices.Grow(b.Data, readBytes)
		n, err := r.input.Read(b.Data[len(b.Data) : len(b.Data)+readBytes])
		b.Data, r.atEOF = b.Data[:len(b.Data)+n], errors.Is(err, io.EOF)
		if err != nil && !r.atEOF {
			return false, err
		}
	}
}

// Close gives up an oversize record that was not read to its end.
func (r *Reader) Close() {
	if r.spilled != nil {
		r.spilled.abandon()
	}
}

// cut takes the whole records out of b.Data[base:], and returns the new base.
func (r *Reader) cut(b *batch.Records, base int) (int, error) {
	data, next, end := b.Data, base+r.scanned, base
	start := base + r.start
	for inRecord := r.start >= 0; ; inRecord = false {
		if !inRecord {
			n, found := r.cutter.begin(data[next:])
			next += n
			if !found {
				start = -1
				break
			}
			start = next
		}
		n, found := r.cutter.end(data[next:])
		next += n
		if !found {
			break
		}
		if r.spilled != nil || next-start > r.options.Limit {
			r.advance(data[base:end])
			if err := r.addLarge(b, end, start, next); err != nil {
				return 0, err
			}
			base = next
		} else {
			r.add(b, start, next, r.End+int64(start-base))
		}
		end, r.InArray = next, r.values.inArray
	}
	if start < 0 && next-end > batch.TargetBytes { // nothing but white space, and too much to keep
		end, r.InArray = next, r.values.inArray
	}
	r.advance(data[base:end])
	r.scanned, r.start = next-end, max(start-end, -1)
	return end, nil
}

// advance moves End past bytes that hold only whole records.
func (r *Reader) advance(done []byte) {
	if len(done) > 0 {
		r.Body.Add(done)
		r.End, r.Edge = r.End+int64(len(done)), checksum.Of(done[max(0, len(done)-EdgeBytes):])
	}
}

// add makes a record of b.Data[start:end], unless that is a blank line.
func (r *Reader) add(b *batch.Records, start, end int, offset int64) {
	record := r.cutter.trim(b.Data[start:end])
	if r.options.Framing == Lines || r.options.Framing == Rows {
		if offset == 0 && bytes.HasPrefix(record, []byte(jsonscan.BOM)) {
			record, start, offset = record[len(jsonscan.BOM):], start+len(jsonscan.BOM), int64(len(jsonscan.BOM))
		}
		if r.isBlank(record, offset) {
			return
		}
	}
	b.Items = append(b.Items,
		batch.Record{Start: int32(start), End: int32(start + len(record)), Origin: int32(len(b.Origins) - 1), Offset: offset})
}

func (r *Reader) isBlank(record []byte, offset int64) bool {
	if r.options.Framing == Rows {
		isRow, err := r.options.RowsHeader.isRow(record, offset)
		r.headerErr = cmp.Or(r.headerErr, err)
		return !isRow
	}
	return r.options.Framing == Lines && jsonscan.SkipSpace(record, 0) == len(record)
}

// finish deals with what follows the last line end or closing bracket.
func (r *Reader) finish(b *batch.Records, base int) error {
	rest, start := b.Data[base:], base+r.start
	if r.start < 0 {
		if start = base + r.scanned; start == len(b.Data) {
			return nil
		}
	}
	record := bytes.TrimPrefix(r.cutter.trim(b.Data[start:]), []byte(jsonscan.BOM))
	isLarge := r.spilled != nil || len(r.cutter.trim(b.Data[start:])) > r.options.Limit
	if !isLarge && r.isBlank(record, r.End+int64(start-base+len(r.cutter.trim(b.Data[start:]))-len(record))) {
		return nil
	}
	// Nothing can be added to a whole object or array, so that needs no line end.
	if text := bytes.TrimRight(record, " \t\r\n"); !isLarge && !r.options.Framing.HasHeader() && r.options.Framing != Delimited &&
		len(text) > 0 && text[len(text)-1]|0x20 == '}' && jsonscan.Valid(text) {
		r.add(b, start, len(b.Data), r.End+int64(start-base))
		r.advance(rest)
		return nil
	}
	tail := checksum.Of(rest)
	if r.spilled != nil {
		tail = r.spilled.passed.Then(tail)
	}
	r.Tail = &tail
	switch {
	case r.options.HoldTail:
		r.Close()
	case isLarge:
		return r.addOversize(b, base, start, len(b.Data))
	default:
		r.add(b, start, len(b.Data), r.End+int64(start-base))
	}
	return nil
}
