package batch

import (
	"strconv"
	"testing"

	"github.com/sluice/sluice/internal/base/fault"
)

func TestReportsAddUpAndKeepTheFirstError(t *testing.T) {
	var sum Report
	for _, message := range []string{"first", "second"} {
		r := Report{
			Counts: Counts{Events: 3, Facts: 2, DeadLetters: 1}, Skips: map[string]int64{"bots": 4}, Error: &fault.Error{Message: message},
		}
		r.AddGroup(Group{Fingerprint: "f", Message: message, Count: 1})
		sum.Add(r)
	}
	if g := sum.Groups["f"]; sum.Events != 6 || sum.Skips["bots"] != 8 ||
		g.Count != 2 || g.Message != "first" || sum.Error.Message != "first" {
		t.Errorf("got %+v", sum)
	}
}

func TestAFullReportStillCountsItsGroups(t *testing.T) {
	var r Report
	for i := range maxGroups + 10 {
		r.AddGroup(Group{Fingerprint: strconv.Itoa(i), Count: 1})
	}
	r.AddGroup(Group{Fingerprint: "0", Count: 1})
	if len(r.Groups) != maxGroups || r.LargestGroups()[0].Count != 2 {
		t.Errorf("there are %d groups", len(r.Groups))
	}
}
