package sources

import "testing"

func TestASourcesKindIsToldByItsScheme(t *testing.T) {
	type traits struct{ isKnown, isLog, isReceived bool }
	for name, want := range map[string]traits{
		"events.jsonl": {isKnown: true}, "a:b/events.jsonl": {isKnown: true}, "s3://logs/": {isKnown: true}, "ftp://host/a": {},
		"kafka://host/a": {isKnown: true, isLog: true}, "kafka:/host/a": {isKnown: true, isLog: true},
		"-": {isKnown: true, isReceived: true}, "pubsub://shop/orders": {isKnown: true, isReceived: true},
	} {
		if got := (traits{kindOf(name) != nil, IsLog(name), IsReceived(name)}); got != want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
