package parser

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/batch"
)

func driftOf(t *testing.T, budget *DriftBudget, fields string, events ...string) []batch.Drift {
	p := mustCompile(t, fields)
	p.CountDrift(budget)
	_, _, tally := p.Parse(t.Context(), recordsOf(events...))
	return tally.Drift.LargestFirst()
}

func TestDriftCountsEachUnreadPathOnceInAFact(t *testing.T) {
	got := driftOf(t, &DriftBudget{}, `fields:
  id: {type: long, from: user.id}
  coupon: {type: string, optional: true}
  raw: {type: json, optional: true}
  items: {type: list, optional: true, of: {type: struct, fields: {sku: string}}}
  tags: {type: map, optional: true, of: {type: struct, fields: {n: int}}}`,
		`{"user":{"id":1,"age":3},"items":[{"sku":"a","qty":1},{"sku":"b","qty":2}],"raw":{"any":1},"coupon":"x","coupons":2}`,
		`{"user":{"id":2,"\u0061ge":4},"tags":{"jo@example.com":{"n":1,"m":2}},"couponCode":"x","a b":{"c":1}}`,
		`{"user":{"id":"bad"},"failed":true}`)
	want := []batch.Drift{
		{Path: "$.user.age", Count: 2, Type: "long"}, {Path: "$.couponCode", Count: 1, LooksLike: "coupon", Type: "string"},
		{Path: "$.coupons", Count: 1, Type: "long"}, {Path: "$.items[].qty", Count: 1, Type: "long"},
		{Path: "$.tags.*.m", Count: 1, Type: "long"}, {Path: `$["a b"]`, Count: 1, Type: "json"},
	}
	if !slices.Equal(got, want) {
		t.Errorf(" got %v\nwant %v", got, want)
	}
}

func TestDriftIsExactForTenThousandEventsAndThenAnEstimate(t *testing.T) {
	events := slices.Repeat([]string{`{"n":1,"a":1}`, `{"n":1,"b":1}`}, ExactDriftEvents/2)
	budget := &DriftBudget{}
	if got := driftOf(t, budget, "fields: {n: int}", events...); got[0].Count != ExactDriftEvents/2 || got[1].Count != ExactDriftEvents/2 {
		t.Errorf("got %v", got)
	}
	budget.spend(1e9, 0)
	const each = 20 * ExactDriftEvents / 2
	got := driftOf(t, budget, "fields: {n: int}", slices.Repeat(events, 20)...)
	if len(got) != 2 || got[0].Count > each*1.3 || got[1].Count < each*0.7 || got[0].Count+got[1].Count > 2*each {
		t.Errorf("got %v", got)
	}
}

func TestASenderCannotMakeDriftPathsWithoutBound(t *testing.T) {
	var events []string
	for n := range 3 * batch.MaxDriftPaths {
		events = append(events, fmt.Sprintf(`{"n":1,"k%d":1}`, n))
	}
	got := driftOf(t, &DriftBudget{}, "fields: {n: int}", events...)
	if total := got[0].Count + int64(len(got)-1); len(got) > batch.MaxDriftPaths+1 || got[0].Path != "$.*" || total != int64(len(events)) {
		t.Errorf("got %d paths, the first %v", len(got), got[0])
	}
}
