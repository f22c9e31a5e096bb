package jsonformat

import (
	"testing"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/decode"
)

func TestWhatJSONARecordStandsFor(t *testing.T) {
	c, err := contract.Parse("c.yaml", "name: s\ntables: {facts: a.f, dead_letters: a.d}\nfields: {n: long}\nenvelope: {payload: $}")
	if err != nil {
		t.Fatal(err)
	}
	d, err := New(c, decode.Options{})
	if err != nil || d.IsEncoded([]byte(`{"a":1}`)) {
		t.Fatal("plain JSON needs no decoding", err)
	}
	for record, want := range map[string]string{"\x00\x00\x00\x00\x07{}": "{}", "{} {}": "[{},{}]"} {
		got, problem, err := d.AppendJSON(t.Context(), nil, []byte(record), "", nil)
		if !d.IsEncoded([]byte(record)) || string(got) != want || problem != nil || err != nil {
			t.Errorf("%q became %q, %v, %v", record, got, problem, err)
		}
	}
}
