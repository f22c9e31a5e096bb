package conform

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

// The validator computes with fractions, and would write out every digit of 1e999999999.
const (
	// maxDigits bounds a number's significant digits, and the exponent of a schema's numbers.
	maxDigits = 400
	// farExponent is beyond any number of a schema, whatever the digits.
	farExponent = 4 * maxDigits
	// maxFar is how many different exponents beyond it an event may have.
	maxFar = 100
	// maxKeyInPath keeps a dead letter near the size of its payload.
	maxKeyInPath = 200
)

// instance turns an event into the values that the validator takes.
type instance struct {
	// values counts them, and depth is the nesting of the deepest.
	values, depth int
	// steps is how many the validator has taken on them.
	steps    int
	problems []failure.Problem

	data    []byte
	trail   contract.Path
	far     map[int64]int64
	scratch []byte
}

func (in *instance) decode(data []byte, root jsonscan.Value) any {
	*in = instance{data: data, problems: in.problems[:0], trail: in.trail[:0], scratch: in.scratch}
	value, _ := in.value(int(root.Start))
	return value
}

// value reads each byte once, however deep it stands.
func (in *instance) value(start int) (value any, end int) {
	in.values, in.depth = in.values+1, max(in.depth, len(in.trail))
	start = jsonscan.SkipSpace(in.data, start)
	switch in.data[start] {
	case '{':
		return in.object(start)
	case '[':
		return in.array(start)
	}
	v := jsonscan.ValueAt(in.data, start)
	switch v.Kind {
	case jsonscan.String:
		text, _ := v.Text(in.data, &in.scratch)
		value = string(text)
	case jsonscan.Number:
		value = in.number(v.In(in.data))
	case jsonscan.Bool:
		value = in.data[start] == 't'
	default:
	}
	return value, int(v.End)
}

func (in *instance) object(start int) (object map[string]any, end int) {
	object, end = map[string]any{}, start+1
	for i := jsonscan.NextItem(in.data, end); i >= 0; i = jsonscan.NextItem(in.data, end) {
		quoted, valueStart := jsonscan.KeyAt(in.data, i)
		text, _ := quoted.Text(in.data, &in.scratch)
		key := string(text)
		in.trail = append(in.trail, keyStep(key))
		if _, isRepeated := object[key]; isRepeated { // one of its values would land unchecked
			in.fail(failure.CodeDuplicateKey, "the key stands more than once")
		}
		object[key], end = in.value(valueStart)
		in.trail = in.trail[:len(in.trail)-1]
	}
	return object, jsonscan.SkipSpace(in.data, end) + 1
}

func (in *instance) array(start int) (array []any, end int) {
	array, end = []any{}, start+1
	for i := jsonscan.NextItem(in.data, end); i >= 0; i = jsonscan.NextItem(in.data, end) {
		var item any
		in.trail = append(in.trail, contract.Step{Index: len(array), IsIndex: true})
		item, end = in.value(i)
		array, in.trail = append(array, item), in.trail[:len(in.trail)-1]
	}
	return array, jsonscan.SkipSpace(in.data, end) + 1
}

func keyStep(key string) contract.Step { return contract.Step{Key: key[:min(len(key), maxKeyInPath)]} }

func (in *instance) fail(code, message string) {
	if len(in.problems) < maxUnknown {
		var path strings.Builder
		for _, step := range in.trail {
			path.WriteString(step.String())
		}
		in.problems = append(in.problems, failure.Problem{Code: code, Path: "$" + path.String(), Message: message})
	}
}

// number gives a far exponent a nearer one of its own. No keyword can tell: the number stays as
// whole, as divisible, on the same side of every bound, and equal to the same others.
func (in *instance) number(text []byte) json.Number {
	if len(text) <= maxDigits && !bytes.ContainsAny(text, "eE") {
		return json.Number(text)
	}
	digits, exponent, ok := split(string(text))
	if ok && (exponent > farExponent || exponent < -farExponent) {
		if in.far == nil {
			in.far = map[int64]int64{}
		}
		if in.far[exponent] == 0 && len(in.far) < maxFar {
			in.far[exponent] = (farExponent + 1 + int64(len(in.far))) * max(-1, min(exponent, 1))
		}
		exponent, ok = in.far[exponent]
	}
	if !ok {
		in.fail(failure.CodeRange, "the number has too many digits to be checked against the schema")
		return "0"
	}
	return json.Number(fmt.Sprintf("%se%d", digits, exponent))
}

// split spells a number as a whole one without zeros at either end, and a power of ten. It is not ok if either is too long.
func split(number string) (digits string, exponent int64, ok bool) {
	unsigned := strings.TrimPrefix(number, "-")
	mantissa, power, hasPower := strings.Cut(strings.ToLower(unsigned), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	padded := strings.TrimLeft(whole+fraction, "0")
	if digits = strings.TrimRight(padded, "0"); digits == "" {
		return "0", 0, true
	}
	if hasPower {
		var err error
		if exponent, err = strconv.ParseInt(power, 10, 62); err != nil {
			return "", 0, false
		}
	}
	return number[:len(number)-len(unsigned)] + digits, exponent + int64(len(padded)-len(digits)-len(fraction)), len(digits) <= maxDigits
}
