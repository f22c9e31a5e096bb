package ledger

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/base/checksum"
)

// Sample is the offset, length and checksum of one record of a file. A few of them tell whether another file has
// some of the same records, which the checksum of a whole range cannot. It is an array to keep its JSON short.
type Sample [3]int64

// samplesKept is how many samples the ledger keeps of a file.
const samplesKept = 4

// SampleOf returns the sample of the record at an offset.
func SampleOf(offset int64, record []byte) Sample {
	mark := checksum.Of(record)
	return Sample{offset, mark.Length, int64(mark.CRC)}
}

// Offset is where the record begins.
func (s Sample) Offset() int64 { return s[0] }

// Mark covers the record.
func (s Sample) Mark() checksum.Mark { return checksum.Mark{Length: s[1], CRC: uint32(s[2])} }

// MergeSamples keeps the file's first record and those with the least checksums, which are spread evenly over the file.
// It changes neither argument.
func MergeSamples(a, b []Sample) []Sample {
	all := slices.Concat(a, b)
	if len(all) == 0 {
		return nil
	}
	slices.SortFunc(all, func(x, y Sample) int { return cmp.Compare(x.Offset(), y.Offset()) })
	all = slices.Compact(all)
	slices.SortStableFunc(all[1:], func(x, y Sample) int { return cmp.Compare(x.Mark().CRC, y.Mark().CRC) })
	return all[:min(len(all), samplesKept)]
}
