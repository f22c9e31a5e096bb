package fileio

import (
	"slices"
	"strings"
	"testing"
)

func TestNamesThatArePassedOver(t *testing.T) {
	for name, want := range map[string]bool{
		"a.json": false, "a.json.1": false, "app.log.20240501": false, "_dt=1/": false, "dt=1/": false,
		".a.json": true, "_SUCCESS": true, "a.json.tmp": true, "a.json._COPYING_": true,
		"a.json.Ab12cD34": true, "dt=1.tmp/": true, "_dt=1": true,
	} {
		if got := isPassedOver(strings.CutSuffix(name, "/")); got != want {
			t.Errorf("%s is passed over: %v", name, got)
		}
	}
}

func TestNamesThatRotationMakes(t *testing.T) {
	for name, want := range map[string][]string{
		"app.log.1":          {"app.log"},
		"app.log.2.gz":       {"app.log.2", "app.log", "app.log.1"},
		"app-2024-05-01.log": {"app.log"},
		"batch-1.json":       nil,
	} {
		if got := originalNames(name); !slices.Equal(got, want) {
			t.Errorf("%s comes from %q, not %q", name, got, want)
		}
	}
}
