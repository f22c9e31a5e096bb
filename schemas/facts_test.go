package schemas

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/contract"
)

func TestTheContractsFieldsComeBeforeSluicesOwnColumns(t *testing.T) {
	c, err := contract.Parse("c.yaml",
		"name: s\ntables: {facts: a.f, dead_letters: a.d}\nfields: {at: timestamp, note: {type: json, optional: true}}\nunknown: keep")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, f := range Facts(c).Fields {
		got = append(got, fmt.Sprint(f.Name, " ", f.Type, " ", f.Required))
	}
	if want := []string{"at timestamptz true", "note string false", "_unknown string false"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
