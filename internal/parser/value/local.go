package value

import (
	"math"
	"time"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
)

// This file has the types that only a database's schema gives.

func localTimestampConverter() Converter {
	wrong := Expecting("a timestamp without a zone")
	bad := &Mismatch{failure.CodeFormat, "expected a timestamp without a zone, in the years 1 to 9999"}
	return func(out *column.Vector, kind jsonscan.Kind, text []byte) *Mismatch {
		if kind != jsonscan.String {
			return wrong[kind]
		}
		t, err := time.Parse(time.RFC3339, string(text)+"Z")
		if err != nil { // Java leaves out seconds that are zero
			t, err = time.Parse("2006-01-02T15:04", string(text))
		}
		if err != nil || t.Year() < 1 {
			return bad
		}
		out.AppendInt(t.UnixMicro())
		return nil
	}
}

// withNaN also takes the strings by which JSON and Avro's JSON spell what is no finite number.
func withNaN(finite Converter) Converter {
	others := map[string]float64{
		"NaN": math.NaN(), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1), "+Inf": math.Inf(1), "-Inf": math.Inf(-1),
	}
	return func(out *column.Vector, kind jsonscan.Kind, text []byte) *Mismatch {
		if kind == jsonscan.String {
			if f, isOther := others[string(text)]; isOther {
				out.AppendDouble(f)
				return nil
			}
		}
		return finite(out, kind, text)
	}
}
