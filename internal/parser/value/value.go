// Package value converts JSON scalars to a contract's types. A value lands only
// if it converts without loss and without a guess.
package value

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/sluice/sluice/internal/avro"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

// Mismatch says why a value does not convert. It never quotes the value.
type Mismatch struct {
	Code    string
	Message string
}

// Converter appends a value to a column, or appends nothing and says why. The
// text is a string's content, or the JSON text of any other kind of value.
type Converter func(out *column.Vector, kind jsonscan.Kind, text []byte) *Mismatch

// LoneSurrogate is the mismatch of a string that UTF-8 cannot hold.
var LoneSurrogate = &Mismatch{failure.CodeEncoding, "the string has half of a surrogate pair, which is no character"}

// WrongKind holds, for each kind of JSON value, the mismatch of finding it.
type WrongKind [jsonscan.Object + 1]*Mismatch

// Expecting returns the mismatches of finding something else than expected.
func Expecting(expected string) (wrong *WrongKind) {
	wrong = new(WrongKind)
	for kind := range wrong {
		wrong[kind] = &Mismatch{failure.CodeType, fmt.Sprintf("expected %s, found %s", expected, jsonscan.Kind(kind))}
	}
	return wrong
}

// For returns the converter of a field that is neither json, list, map nor struct.
func For(f *contract.Field) (Converter, error) {
	switch f.Type {
	case contract.String:
		return stringConverter(), nil
	case contract.Int:
		return integerConverter("an int", math.MinInt32, math.MaxInt32), nil
	case contract.Long:
		return integerConverter("a long", math.MinInt64, math.MaxInt64), nil
	case contract.Decimal:
		return decimalConverter(f), nil
	case contract.Double:
		if f.TakesNaN {
			return withNaN(doubleConverter(f.Exact)), nil
		}
		return doubleConverter(f.Exact), nil
	case contract.LocalTimestamp:
		return localTimestampConverter(), nil
	case contract.Boolean:
		return booleanConverter(), nil
	case contract.Binary:
		return binaryConverter(), nil
	case contract.Timestamp:
		return timestampConverter(f)
	case contract.Date:
		return dateConverter(f)
	default:
		return nil, fmt.Errorf("%s is not a scalar type", f.Type)
	}
}

func isNumberOrString(kind jsonscan.Kind) bool {
	return kind == jsonscan.Number || kind == jsonscan.String
}

func stringConverter() Converter {
	wrong := Expecting("a string")
	return func(out *column.Vector, kind jsonscan.Kind, text []byte) *Mismatch {
		if !isNumberOrString(kind) {
			return wrong[kind]
		}
		out.AppendBytes(text)
		return nil
	}
}

// numberMismatches is indexed by outcome.
type numberMismatches [tooSmall + 1]*Mismatch

func mismatchesOf(name, precision, limits string) *numberMismatches {
	outOfRange := &Mismatch{failure.CodeRange, fmt.Sprintf("out of range for %s (%s)", name, limits)}
	return &numberMismatches{
		notANumber: {failure.CodeFormat, fmt.Sprintf("expected %s, found a string that is not a plain number", name)},
		tooPrecise: {failure.CodePrecision, fmt.Sprintf("expected %s, found %s", name, precision)},
		tooLarge:   outOfRange,
		tooSmall:   outOfRange,
	}
}

func integerConverter(name string, lowest, highest int64) Converter {
	wrong, bad := Expecting(name), mismatchesOf(name, "a fraction", fmt.Sprintf("%d to %d", lowest, highest))
	return func(out *column.Vector, kind jsonscan.Kind, text []byte) *Mismatch {
		if !isNumberOrString(kind) {
			return wrong[kind]
		}
		n, result := scaledInt(text, 0, exact)
		if result != fits {
			return bad[result]
		}
		if n < lowest || n > highest {
			return bad[tooLarge]
		}
		out.AppendInt(n)
		return nil
	}
}

func decimalConverter(f *contract.Field) Converter {
	name := "a " + f.TypeName()
	wrong := Expecting(name)
	bad := mismatchesOf(name, fmt.Sprintf("more than %d digits after the point", f.Scale),
		fmt.Sprintf("%d digits before the point", f.Precision-f.Scale))
	round := map[string]rounding{"half_up": halfUp, "half_even": halfEven}[f.Round]
	scale, narrow, isBase64 := f.Scale, f.Precision <= column.MaxIntDigits, f.Encoding != ""
	if isBase64 {
		bad[notANumber] = &Mismatch{failure.CodeFormat, "expected " + name + " as the base64 of its unscaled value"}
	}
	return func(out *column.Vector, kind jsonscan.Kind, text []byte) *Mismatch {
		var n decimal128.Num
		var result outcome
		switch {
		case !isNumberOrString(kind):
			return wrong[kind]
		case isBase64 && kind == jsonscan.String:
			n, result = unscaledBase64(text)
		case narrow:
			small, result := scaledInt(text, scale, round)
			if limit := powersOfTen[f.Precision]; result == fits && (small >= limit || small <= -limit) {
				result = tooLarge
			}
			if result == fits {
				out.AppendInt(small)
			}
			return bad[result]
		default:
			n, result = scaled(text, scale, round)
		}
		switch {
		case result != fits:
			return bad[result]
		case !n.FitsInPrecision(int32(f.Precision)):
			return bad[tooLarge]
		case narrow:
			out.AppendInt(int64(n.LowBits()))
		default:
			out.AppendWide(n.HighBits(), n.LowBits())
		}
		return nil
	}
}

func unscaledBase64(text []byte) (decimal128.Num, outcome) {
	raw, ok := appendBase64(nil, text)
	if !ok || len(raw) == 0 {
		return decimal128.Num{}, notANumber
	}
	n := avro.TwosComplement(raw)
	if n.BitLen() > 127 {
		return decimal128.Num{}, tooLarge
	}
	return decimal128.FromBigInt(n), fits
}

// holdsWhole reports false for the digits of a whole number, if the nearest double is another number.
func holdsWhole(f float64, text []byte) bool {
	const exactUpTo = 1 << 53
	if math.Abs(f) < exactUpTo || bytes.ContainsAny(text, ".eE") {
		return true
	}
	return string(bytes.TrimLeft(text, "+-0")) == strconv.FormatFloat(math.Abs(f), 'f', 0, 64)
}

func doubleConverter(isExact bool) Converter {
	wrong, bad := Expecting("a double"), mismatchesOf("a double", "a whole number with more digits than that holds", "5e-324 to 1.8e308")
	return func(out *column.Vector, kind jsonscan.Kind, text []byte) *Mismatch {
		if !isNumberOrString(kind) {
			return wrong[kind]
		}
		if kind == jsonscan.String { // ParseFloat would also take "Infinity", hex and underscores
			if _, ok := parseNumeral(text); !ok {
				return bad[notANumber]
			}
			text = bytes.Trim(text, " ")
		}
		f, err := strconv.ParseFloat(string(text), 64)
		switch {
		case f == 0: // or too near it for a double
			if n, _ := parseNumeral(text); n.digits != "" {
				return bad[tooSmall]
			}
		case err != nil:
			return bad[tooLarge]
		case isExact && !holdsWhole(f, text):
			return bad[tooPrecise]
		}
		out.AppendDouble(f)
		return nil
	}
}

func booleanConverter() Converter {
	wrong, bad := Expecting("a boolean"), &Mismatch{failure.CodeFormat, "expected a boolean, found a string that is neither true nor false"}
	return func(out *column.Vector, kind jsonscan.Kind, text []byte) *Mismatch {
		switch {
		case kind != jsonscan.Bool && kind != jsonscan.String:
			return wrong[kind]
		case len(text) == 4 && bytes.EqualFold(text, []byte("true")):
			out.AppendBool(true)
		case len(text) == 5 && bytes.EqualFold(text, []byte("false")):
			out.AppendBool(false)
		default:
			return bad
		}
		return nil
	}
}

func binaryConverter() Converter {
	wrong, bad := Expecting("base64 text"), &Mismatch{failure.CodeFormat, "expected base64 text"}
	return func(out *column.Vector, kind jsonscan.Kind, text []byte) *Mismatch {
		if kind != jsonscan.String {
			return wrong[kind]
		}
		data, ok := appendBase64(out.Data, text)
		if !ok {
			return bad
		}
		out.Data = data
		out.EndBytes()
		return nil
	}
}

// appendBase64 takes both alphabets, padded or not: where two apply, they agree.
func appendBase64(out, text []byte) ([]byte, bool) {
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawStdEncoding, base64.URLEncoding, base64.RawURLEncoding} {
		if data, err := encoding.AppendDecode(out, text); err == nil {
			return data, true
		}
	}
	return out, false
}
