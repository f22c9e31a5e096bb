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

func timeConverter() Converter {
	wrong, bad := Expecting("a time of day"), &Mismatch{failure.CodeRange, "expected a time within a day; a string field takes any"}
	return func(out *column.Vector, kind jsonscan.Kind, text []byte) *Mismatch {
		if kind != jsonscan.String {
			return wrong[kind]
		} else if string(text) == "24:00:00.000000" { // PostgreSQL has it, and Iceberg does not
			text = []byte("23:59:59.999999")
		}
		t, err := time.Parse(time.TimeOnly, string(text))
		if err != nil {
			t, err = time.Parse("15:04", string(text))
		}
		if err != nil {
			return bad
		}
		out.AppendInt(t.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)).Microseconds())
		return nil
	}
}

// withNaN also takes the strings by which JSON and Avro's JSON spell what is no finite number.
func withNaN(finite Converter) Converter {
	others := map[string]float64{"NaN": math.NaN(), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1), "+Inf": math.Inf(1), "-Inf": math.Inf(-1)}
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
