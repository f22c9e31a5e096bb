package hint

import "testing"

func TestASlipGetsTheNearestWord(t *testing.T) {
	for word, want := range map[string]string{
		"feilds": `did you mean "fields"?`, "RULE": `did you mean "rules"?`, "partition": "expected one of fields, rules",
	} {
		if got := For(word, []string{"fields", "rules"}); got != want {
			t.Errorf("%s: %s", word, got)
		}
	}
}
