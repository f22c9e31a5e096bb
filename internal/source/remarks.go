package source

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Remarks say what plans left out on purpose, or took on trust.
type Remarks struct {
	PassedOver PassedOver
	// Copies are files that rotation made of others, and that have no records of their own.
	Copies []string
	// Moved has the files that were taken for others, which are gone, on little more than their bytes.
	Moved []Move
	// Missing has the sources that name nothing now, though that need not be a mistake.
	Missing []string
}

// PassedOver counts the files with hidden or temporary names.
type PassedOver struct {
	Count int
	// Example is one of them. It has a temporary name if any has, since such a file may be waiting to land.
	Example     string
	isTemporary bool
}

// Add counts a file.
func (p *PassedOver) Add(path string, isTemporary bool) {
	p.Count++
	if p.Example == "" || isTemporary && !p.isTemporary {
		p.Example, p.isTemporary = path, isTemporary
	}
}

// Move is a file that was taken for one which had landed under another name.
type Move struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// movesKept bounds the memory of a run that follows a folder for months.
const movesKept = 100_000

// Add takes in the remarks of a later plan, and returns those that are news.
func (r *Remarks) Add(later Remarks) (news Remarks) {
	if r.PassedOver.Count == 0 { // names come and go all the time where files are being written
		news.PassedOver = later.PassedOver
	}
	news.Copies, news.Moved = without(later.Copies, r.Copies), without(later.Moved, r.Moved)
	r.PassedOver, r.Copies, r.Missing = later.PassedOver, later.Copies, later.Missing
	r.Moved = append(r.Moved[max(0, len(r.Moved)-movesKept):], news.Moved...)
	return news
}

func without[T comparable](items, known []T) []T {
	if len(items) == 0 {
		return nil
	}
	isKnown := make(map[T]bool, len(known))
	for _, item := range known {
		isKnown[item] = true
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return isKnown[item] })
}

// linesShown is how many copies, and how many moves, Lines names.
const linesShown = 10

// Lines puts all but Missing into sentences.
func (r *Remarks) Lines() (lines []string) {
	if n := r.PassedOver.Count; n > 0 {
		files := humanize.Comma(int64(n)) + " " + english.PluralWord(n, "file", "")
		lines = append(lines, fmt.Sprintf("Passed over %s with a hidden or temporary name, such as %s.", files, r.PassedOver.Example))
	}
	for _, name := range r.Copies[:min(len(r.Copies), linesShown)] {
		lines = append(lines, fmt.Sprintf("Passed over %s, a copy that rotation made of records which land from the original.", name))
	}
	if more := len(r.Copies) - linesShown; more > 0 {
		lines = append(lines, fmt.Sprintf("Passed over %d more such copies.", more))
	}
	for _, move := range r.Moved[:min(len(r.Moved), linesShown)] {
		lines = append(lines,
			fmt.Sprintf("Took %s for %s, moved: it has the same records, so they did not land again.", move.To, move.From))
	}
	if more := len(r.Moved) - linesShown; more > 0 {
		lines = append(lines, fmt.Sprintf("Took %d more files for moved; --json lists them.", more))
	}
	return lines
}
