package cli_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
	"github.com/sluice/sluice/internal/cli"
)

func TestADraftHasRoutesIfAKeyTellsTypesApart(t *testing.T) {
	mixed := []string{`"meta":{"what":"Paid"},"total":1,"currency":"EUR"`, `"meta":{"what":"Seen"},"url":"/","title":"a"`}
	for name, c := range map[string]struct {
		kinds, flags []string
		want         map[string]int
	}{
		"by a key of any name":   {mixed, nil, map[string]int{"events.in_paid": 20, "events.in_seen": 20}},
		"unless that is refused": {mixed, []string{"--route", "none"}, map[string]int{"events.in": 40}},
		"not by a state": {
			[]string{`"status":"open"`, `"status":"shipped","carrier":"a"`}, nil, map[string]int{"events.in": 40},
		},
		"not if all have the same keys": {[]string{`"type":"a","n":1`, `"type":"b","n":2`}, nil, map[string]int{"events.in": 40}},
		"by the key that is named": {
			[]string{`"type":"a"`, `"type":"b"`}, []string{"--route", "type"}, map[string]int{"events.in_a": 20, "events.in_b": 20},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := harness.NewFixture(t)
			for n := range 40 {
				s.Append("in.jsonl", fmt.Sprintf(`{"id":%d,"country":"c%d",%s}`+"\n", n, n%3, c.kinds[n%2]))
			}
			var out strings.Builder
			var said harness.Output
			if cli.Run(t.Context(), append([]string{"init", s.Path("in.jsonl")}, c.flags...), cli.Env{Stdout: &out, Stderr: &said}) != 0 {
				t.Fatal(&said)
			}
			s.Write("c.yaml", out.String())
			printed, _ := s.Command(0, "ingest", s.Path("in.jsonl"), "--json")
			var r struct {
				FactsByTable map[string]int `json:"facts_by_table"`
			}
			if s.Must(json.Unmarshal([]byte(printed), &r)); !maps.Equal(r.FactsByTable, c.want) {
				t.Errorf("%v landed by\n%s", r.FactsByTable, &out)
			}
		})
	}
}
