// Package repair changes a copy of a dead letter's payload before it is parsed again.
package repair

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/itchyny/gojq"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch"
)

// Repair is a replacement by regular expression, a jq program, or one after the other.
type Repair struct {
	// Replace is in Go's syntax, and With may refer to its groups as $1.
	Replace string `json:"replace,omitempty"`
	With    string `json:"with,omitempty"`
	JQ      string `json:"jq,omitempty"`
}

// Of returns the repair that once landed an event.
func Of(once batch.Past) Repair { return Repair{Replace: once.Replace, With: once.With, JQ: once.JQ} }

// IsSet reports whether there is anything to do.
func (r Repair) IsSet() bool { return r.Replace != "" || r.JQ != "" }

// String describes the repair for a dead letter's resolution.
func (r Repair) String() string {
	var steps []string
	if r.Replace != "" {
		steps = append(steps, fmt.Sprintf("replace %q with %q", r.Replace, r.With))
	}
	if r.JQ != "" {
		steps = append(steps, "jq "+r.JQ)
	}
	return strings.Join(steps, ", then ")
}

// Args spells the repair as flags.
func (r Repair) Args() (args []string) {
	if r.Replace != "" {
		args = append(args, "--replace", r.Replace, "--with", r.With)
	}
	if r.JQ != "" {
		args = append(args, "--jq", r.JQ)
	}
	return args
}

// Program is a compiled Repair. It is not safe for concurrent use.
type Program struct {
	pattern *regexp.Regexp
	with    []byte
	jq      *gojq.Code
	splices []*splice
	// keys, if set, are the only ones of an event that jq touches.
	keys     []string
	finder   *jsonscan.Finder
	room     [2][]byte
	merger   merger
	watchdog watchdog
	// deadline is for all of jq's runs over the payload in hand, and zero before the first.
	deadline time.Time
}

// Recalled has the programs of past repairs, each compiled once. It is not safe for concurrent use.
type Recalled map[Repair]*Program

// Apply is Program.Apply for the repair that once landed an event.
func (r Recalled) Apply(ctx context.Context, once batch.Past, payload []byte) ([]byte, error) {
	used := Of(once)
	if r[used] == nil {
		program, err := used.Compile()
		if err != nil {
			return nil, err
		}
		r[used] = program
	}
	return r[used].Apply(ctx, payload)
}

// Compile checks a repair. Its jq sees neither the environment nor any file.
func (r Repair) Compile() (*Program, error) {
	p := &Program{with: []byte(r.With)}
	if r.Replace != "" {
		var err error
		if p.pattern, err = regexp.Compile(r.Replace); err != nil {
			return nil, fmt.Errorf("cannot use the regular expression: %w", err)
		}
		if err := checkGroups(p.pattern, r.With); err != nil {
			return nil, err
		}
	}
	if r.JQ != "" {
		var err error
		if p.jq, err = compileExact(r.JQ); err != nil {
			return nil, fmt.Errorf("cannot use the jq expression: %w", err)
		}
		query, _ := gojq.Parse(r.JQ) // it has just been parsed
		p.splices, p.keys, p.finder = splicesOf(query), keysOf(query), jsonscan.NewFinder()
	}
	return p, nil
}

var groupReference = regexp.MustCompile(`\$(?:\$|\{(\w+)\}|(\w+))`)

// checkGroups catches $1000 for ${1}000, which Go would replace with nothing.
func checkGroups(pattern *regexp.Regexp, with string) error {
	known := map[string]bool{"": true}
	for i, name := range pattern.SubexpNames() {
		known[name], known[fmt.Sprint(i)] = true, true
	}
	for _, match := range groupReference.FindAllStringSubmatch(with, -1) {
		if !known[match[1]+match[2]] {
			return fmt.Errorf("the regular expression has no group %s; write ${1} before a letter or digit, and $$ for a dollar sign",
				match[0])
		}
	}
	return nil
}

// timeLimit is how long jq may take over one payload. A test shortens it.
var timeLimit = 5 * time.Second

// The reasons why a repair gives no payload. jq's own messages quote values, so they are not passed on.
var (
	errNotJSON       = errors.New("jq cannot read the payload, which is not valid JSON")
	errAmbiguous     = errors.New("jq cannot read the payload without loss: it has half of a surrogate pair")
	errRepeatedKey   = errors.New("jq cannot read the payload without a guess: a key stands twice, with different values")
	errRounded       = errors.New("jq gave a number that it may have rounded; keep it as a string")
	errNotText       = errors.New("jq gave a string that is not UTF-8")
	errNoValue       = errors.New("jq gave no value")
	errSeveralValues = errors.New("jq gave several values")
	errFailed        = errors.New("jq stopped with an error")
	errTooLarge      = errors.New("the repair would take too much memory")
	errTooSlow       = fmt.Errorf("jq took more than %s", timeLimit)
)

// Apply returns the repaired copy of a payload, which is good until the next call. Numbers that it does not touch keep every digit.
func (p *Program) Apply(ctx context.Context, payload []byte) ([]byte, error) {
	if p.pattern != nil {
		if !p.fitsReplaced(payload) {
			return nil, errTooLarge
		}
		payload = p.pattern.ReplaceAll(payload, p.with)
	}
	if p.jq == nil {
		return payload, nil
	}
	p.deadline = time.Time{}
	if spliced, ok := p.spliced(ctx, payload); ok {
		return spliced, nil
	}
	if narrowed, err := p.narrowed(ctx, payload); narrowed != nil || err != nil {
		return narrowed, err
	}
	input, err := Decode(payload)
	if err != nil {
		return nil, err
	}
	return p.run(ctx, p.jq, input)
}

// fitsReplaced reports whether the replacement cannot make a payload too large. A group is at most its whole match.
func (p *Program) fitsReplaced(payload []byte) bool {
	groups := bytes.Count(p.with, []byte("$"))
	if len(payload)*(1+groups)+(len(payload)+1)*len(p.with) <= maxResultBytes {
		return true
	}
	size := len(payload)
	p.pattern.ReplaceAllFunc(payload, func(match []byte) []byte {
		size += len(p.with) + (groups-1)*len(match)
		return nil
	})
	return size <= maxResultBytes
}

// run returns the text of a filter's one result.
func (p *Program) run(ctx context.Context, filter *gojq.Code, input any) ([]byte, error) {
	if p.deadline.IsZero() {
		p.deadline = time.Now().Add(timeLimit)
	}
	ctx = p.watchdog.begin(ctx, p.deadline)
	defer p.watchdog.end()
	results := filter.RunWithContext(ctx, input)
	result, ok := results.Next()
	if !ok {
		return nil, errNoValue
	}
	if err, isError := result.(error); isError { // jq would go on past it, and so past a guard
		return nil, withSafeCause(cmp.Or(context.Cause(ctx), err))
	}
	extra, hasExtra := results.Next()
	if err, isError := extra.(error); isError {
		return nil, withSafeCause(cmp.Or(context.Cause(ctx), err))
	}
	if hasExtra {
		return nil, errSeveralValues
	}
	if err := checkResult(result, new(maxResultBytes)); err != nil {
		return nil, err
	}
	return gojq.Marshal(result)
}

// safeCause matches the start of those of jq's messages that name an operation and a type before any value.
var safeCause = regexp.MustCompile(
	`^(cannot (add|subtract|multiply|divide|modulo|negate|iterate over)|expected an? (object|array|string) but got|\w+(\(\))? cannot be applied to): (null|boolean|number|string|array|object)`)

func withSafeCause(err error) error {
	for _, own := range []error{errTooSlow, errTooLarge, errRounded, errNotText, errRepeatedKey, errAmbiguous} {
		if errors.Is(err, own) {
			return own
		}
	}
	if errors.As(err, new(gojq.ValueError)) { // its message would spell the whole value
		return errFailed
	}
	if cause := safeCause.FindString(err.Error()); cause != "" {
		return fmt.Errorf("%w (%s)", errFailed, cause)
	}
	return errFailed
}

var finders = sync.Pool{New: func() any { return jsonscan.NewFinder() }}

// Decode reads a payload as jq sees it. Unlike encoding/json, it never replaces a character or drops a value.
func Decode(payload []byte) (any, error) {
	finder := finders.Get().(*jsonscan.Finder)
	defer finders.Put(finder)
	if fault, _ := finder.Scan(payload); fault != jsonscan.None {
		return nil, errNotJSON
	}
	d := decoder{data: payload}
	v := d.value(finder.Root.Value)
	return v, d.err
}

type decoder struct {
	data    []byte
	scratch []byte
	err     error
}

func (d *decoder) value(v jsonscan.Value) any {
	switch v.Kind {
	case jsonscan.Bool:
		return d.data[v.Start] == 't'
	case jsonscan.Number:
		return json.Number(v.In(d.data))
	case jsonscan.String:
		return d.text(v)
	case jsonscan.Array:
		items := []any{}
		for _, item := range jsonscan.Elements(d.data, v) {
			items = append(items, d.value(item))
		}
		return items
	case jsonscan.Object:
		members := map[string]any{}
		for key, member := range jsonscan.Members(d.data, v) {
			name, value := d.text(key), d.value(member)
			if earlier, isRepeated := members[name]; isRepeated && !reflect.DeepEqual(earlier, value) {
				d.err = errRepeatedKey
			}
			members[name] = value
		}
		return members
	default:
		return nil
	}
}

func (d *decoder) text(v jsonscan.Value) string {
	text, ok := v.Text(d.data, &d.scratch)
	if !ok {
		d.err = errAmbiguous
	}
	return string(text)
}
