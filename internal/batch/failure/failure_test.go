package failure

import (
	"slices"
	"testing"
)

func TestAFingerprintIgnoresPositionsButNotPaths(t *testing.T) {
	of := func(path string) string {
		return Diagnose(SchemaViolation, Problem{Code: CodeType, Path: path}).Fingerprint
	}
	if of("$.items[1].qty") != of("$.items[27].qty") || of("$.items[1].qty") == of("$.items[1].sku") {
		t.Error("the fingerprints group the wrong paths")
	}
}

func TestEachPartOfAnEventsPlaceCountsInItsID(t *testing.T) {
	a, b := DigestOf([]byte("a")), DigestOf([]byte("b"))
	ids := []string{
		ID("s", "k", 1, 0, a), ID("t", "k", 1, 0, a), ID("s", "l", 1, 0, a),
		ID("s", "k", 2, 0, a), ID("s", "k", 1, 1, a), ID("s", "k", 1, 0, b),
	}
	if len(slices.Compact(slices.Sorted(slices.Values(ids)))) != len(ids) || ids[0] != ID("s", "k", 1, 0, a) {
		t.Errorf("got %q", ids)
	}
}
