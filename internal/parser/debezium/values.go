package debezium

import (
	"bytes"
	"cmp"
	"crypto/md5" //nolint:gosec // it makes the UUID that Debezium makes
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/sluice/sluice/internal/avro"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/contract"
)

// speller appends a value in the form that a field reads. One that it does not know stays as it is, for the field to judge.
type speller func(out, data []byte, v jsonscan.Value) []byte

func (k *kind) appendValue(out, data []byte, v jsonscan.Value) []byte {
	switch {
	case k == nil || v.Kind == jsonscan.Null:
	case k.spell != nil:
		return k.spell(out, data, v)
	case k.Type == contract.List && v.Kind == jsonscan.Array:
		out = append(out, '[')
		for i, element := range jsonscan.Elements(data, v) {
			out = k.item.appendValue(append(out, ","[:min(i, 1)]...), data, element)
		}
		return append(out, ']')
	case (k.Type == contract.Struct || k.Type == contract.Map) && v.Kind == jsonscan.Object:
		out = append(out, '{')
		for quoted, member := range jsonscan.Members(data, v) {
			name, _ := quoted.Text(data, new([]byte))
			out = cmp.Or(k.item, k.parts[string(name)]).appendValue(appendKey(out, quoted.In(data)), data, member)
		}
		return append(out, '}')
	}
	return append(out, v.In(data)...)
}

// appendKey begins a member of the object that out ends within.
func appendKey(out, quoted []byte) []byte {
	if out[len(out)-1] != '{' {
		out = append(out, ',')
	}
	return append(append(out, quoted...), ':')
}

// unavailable is Debezium's default for unavailable.value.placeholder.
const unavailable = "__debezium_unavailable_value"

var placeholders = func() map[contract.Type][]string {
	text, encoded := strconv.Quote(unavailable), strconv.Quote(base64.StdEncoding.EncodeToString([]byte(unavailable)))
	id := uuid.UUID(md5.Sum([]byte(unavailable))) //nolint:gosec // as Java's nameUUIDFromBytes
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	hstore := "{" + text + ":" + text + "}"
	lists := []string{
		"[" + text + "]", "[" + encoded + "]", `["` + id.String() + `"]`,
		strings.ReplaceAll(fmt.Sprintf("%d", []byte(unavailable)), " ", ","),
	}
	return map[contract.Type][]string{
		contract.String: {text, strconv.Quote(hstore)}, contract.Binary: {encoded}, contract.List: lists, contract.Map: {hstore},
		contract.JSON: append([]string{text, encoded, hstore}, lists...),
	}
}()

// untyped is the kind of a value without a schema.
var untyped = &kind{placeholders: placeholders[contract.JSON]}

func (k *kind) isUnavailable(text []byte, v jsonscan.Value) bool {
	const shortest, longest = len(unavailable), 1000
	if len(text) < shortest || len(text) > longest || k.placeholders == nil {
		return false
	} else if v.Kind != jsonscan.String {
		text = jsonscan.AppendCompact(nil, text)
	}
	return slices.ContainsFunc(k.placeholders, func(placeholder string) bool { return placeholder == string(text) })
}

func wholeOf(data []byte, v jsonscan.Value) (n int64, ok bool) {
	if v.Kind != jsonscan.Number {
		return 0, false
	}
	n, err := strconv.ParseInt(string(v.In(data)), 10, 64)
	return n, err == nil
}

// Infinite times are the first and the last that engines can show.
const first, last = "0001-01-01T00:00:00", "9999-12-31T23:59:59.999999"

func spellDate(out, data []byte, v jsonscan.Value) []byte {
	// Debezium's infinite dates have overflowed an int, or are past PostgreSQL's last.
	const infinity, negativeInfinity, lastDate = -2147472692, -2147472691, 2145042905
	switch days, ok := wholeOf(data, v); {
	case !ok:
		return append(out, v.In(data)...)
	case days == infinity || days > lastDate:
		return strconv.AppendQuote(out, last[:len(time.DateOnly)])
	case days == negativeInfinity || days == -1<<31:
		return strconv.AppendQuote(out, first[:len(time.DateOnly)])
	default:
		return append(time.Unix(days*24*60*60, 0).UTC().AppendFormat(append(out, '"'), time.DateOnly), '"')
	}
}

// spellTime takes a unit in nanoseconds. MySQL's times may be outside a day.
func spellTime(unit int64) speller {
	return func(out, data []byte, v jsonscan.Value) []byte {
		n, ok := wholeOf(data, v)
		if !ok || n > 1<<62/unit || n < -1<<62/unit {
			return append(out, v.In(data)...)
		}
		sign, d := "", time.Duration(n*unit)
		if d < 0 {
			sign, d = "-", -d
		}
		out = fmt.Appendf(out, `"%s%02d:%02d:%02d`, sign, d/time.Hour, d/time.Minute%60, d/time.Second%60)
		if micros := d / time.Microsecond % 1e6; micros > 0 {
			out = fmt.Appendf(out, ".%06d", micros)
		}
		return append(out, '"')
	}
}

func spellTimestamp(unit int64) speller {
	const infinity, negativeInfinity = 9223372036825200000, -9223372036832400000
	return func(out, data []byte, v jsonscan.Value) []byte {
		switch n, ok := wholeOf(data, v); {
		case !ok: // Avro's logical type is spelt as an instant
			return spellWithoutZ(out, data, v)
		case n >= infinity:
			return strconv.AppendQuote(out, last)
		case n <= negativeInfinity:
			return strconv.AppendQuote(out, first)
		default:
			at := time.Unix(n/(1e9/unit), n%(1e9/unit)*unit).UTC()
			return append(bytes.TrimSuffix(at.AppendFormat(append(out, '"'), time.RFC3339Nano), []byte("Z")), '"')
		}
	}
}

func spellWithoutZ(out, data []byte, v jsonscan.Value) []byte {
	if text, hasZ := bytes.CutSuffix(v.In(data), []byte(`Z"`)); hasZ {
		return append(append(out, text...), '"')
	}
	return append(out, v.In(data)...)
}

func spellZoned(out, data []byte, v jsonscan.Value) []byte {
	switch string(v.In(data)) {
	case `"infinity"`:
		return strconv.AppendQuote(out, last+"Z")
	case `"-infinity"`:
		return strconv.AppendQuote(out, first+"Z")
	}
	return append(out, v.In(data)...)
}

// spellDecimal takes the base64 of an unscaled value. One that is a number already stays.
func spellDecimal(scale int) speller {
	return func(out, data []byte, v jsonscan.Value) []byte {
		// These are above what PostgreSQL's numeric has.
		const mostBytes, mostScale = 100_000, 20_000
		if v.Kind != jsonscan.String {
			return append(out, v.In(data)...)
		}
		var room [48]byte
		text, _ := v.Text(data, new([]byte))
		unscaled, err := base64.StdEncoding.AppendDecode(room[:0], text)
		if err != nil || len(unscaled) == 0 || len(unscaled) > mostBytes || scale > mostScale || scale < -mostScale {
			return append(out, "{}"...) // which no field takes for a number
		}
		if out = avro.AppendDecimal(out, unscaled, max(scale, 0)); scale < 0 && avro.TwosComplement(unscaled).Sign() != 0 {
			out = append(out, strings.Repeat("0", -scale)...)
		}
		return out
	}
}

func spellVariableScale(out, data []byte, v jsonscan.Value) []byte {
	if v.Kind != jsonscan.Object {
		return append(out, v.In(data)...)
	}
	var scale int64
	var unscaled jsonscan.Value
	for quoted, member := range jsonscan.Members(data, v) {
		if string(quoted.In(data)) == `"scale"` {
			scale, _ = wholeOf(data, member)
		} else {
			unscaled = member
		}
	}
	if unscaled.Kind != jsonscan.String {
		return append(out, v.In(data)...)
	}
	return spellDecimal(int(scale))(out, data, unscaled)
}
