package icebergio

import (
	"encoding/json"
	"testing"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/stream"
)

func TestAReceiptIsCompleteOnlyIfAllBatchesCameInOrder(t *testing.T) {
	first, second := batch.Stamp{Attempt: "a"}, batch.Stamp{Attempt: "a", Seq: 1}
	last, other := batch.Stamp{Attempt: "a", Seq: 2, Claim: []byte("{}")}, batch.Stamp{Attempt: "b"}
	for name, stamps := range map[string][]batch.Stamp{
		"in order": {first, second, last}, "one lost": {first, last}, "one twice": {first, second, second, last},
		"swapped": {second, first, last}, "another between": {first, other, second, last},
	} {
		var fn tallyFn
		var receipt stream.Receipt
		for _, stamp := range stamps {
			if err := fn.ProcessElement(batch.Tally{Stamp: stamp}, func(_ int, encoded []byte) {
				_ = json.Unmarshal(encoded, &receipt)
			}); err != nil {
				t.Fatal(err)
			}
		}
		if receipt.Attempt != "a" || receipt.Complete != (name == "in order") {
			t.Errorf("%s: %+v", name, receipt)
		}
	}
}
