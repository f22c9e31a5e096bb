// Package hint suggests the word that a user most likely meant.
package hint

import (
	"fmt"
	"strings"
)

// Nearest returns the known word closest to word, and whether it is close
// enough to be a slip of the hand.
func Nearest(word string, known []string) (nearest string, likely bool) {
	best := -1
	for _, candidate := range known {
		if d := distance(strings.ToLower(word), strings.ToLower(candidate)); best < 0 || d < best {
			nearest, best = candidate, d
		}
	}
	return nearest, best >= 0 && best <= max(2, len(word)/3)
}

// For is the second half of an "unknown ..." message.
func For(word string, known []string) string {
	nearest, likely := Nearest(word, known)
	if likely {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "expected one of " + strings.Join(known, ", ")
}

// distance counts the insertions, deletions, changes and swaps from a to b.
func distance(a, b string) int {
	var twoAgo []int
	previous := make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := 1; i <= len(a); i++ {
		row := make([]int, len(b)+1)
		row[0] = i
		for j := 1; j <= len(b); j++ {
			change := previous[j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			row[j] = min(change, previous[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], twoAgo[j-2]+1)
			}
		}
		twoAgo, previous = previous, row
	}
	return previous[len(b)]
}

var withoutSeparators = strings.NewReplacer("_", "", "-", "", " ", "", ".", "")

// AreAlike reports whether one name may be another, renamed: in another case, with a slip, or with a word before or after it.
func AreAlike(a, b string) bool {
	a, b = withoutSeparators.Replace(strings.ToLower(a)), withoutSeparators.Replace(strings.ToLower(b))
	if len(a) > len(b) {
		a, b = b, a
	}
	const shortestWord, slipEvery = 4, 5
	if a == b || len(a) >= shortestWord && (strings.HasPrefix(b, a) || strings.HasSuffix(b, a)) {
		return true
	}
	return distance(a, b) <= min(2, len(a)/slipEvery)
}
