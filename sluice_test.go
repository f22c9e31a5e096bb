package sluice

import (
	"reflect"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"
)

func TestAMessageTravelsUnchanged(t *testing.T) {
	wrongUnit := time.UnixMilli(1_700_000_000_000_001).UTC()
	for _, want := range []Message{
		{},
		{Payload: []byte{}, IsTombstone: true, Key: []byte{}, Headers: []Header{
			{"\xff", nil}, {"", []byte{}},
		}, Time: wrongUnit, Source: "\xfe", Offset: 7},
	} {
		encoded, err := encodeMessage(want)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := decodeMessage(encoded); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%+v became %+v, %v", want, got, err)
		}
	}
}

func TestWriteRefusesWindowsThatRepeatElements(t *testing.T) {
	_, s := beam.NewPipelineWithRoot()
	in := beam.Create(s, "{}")
	for name, repeating := range map[string]beam.PCollection{
		"sliding":      beam.WindowInto(s, window.NewSlidingWindows(time.Minute, time.Hour), in),
		"accumulating": beam.WindowInto(s, window.NewFixedWindows(time.Minute), in, beam.PanesAccumulate()),
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("it was taken")
				}
			}()
			new(Iceberg).Write(s, repeating)
		})
	}
}
