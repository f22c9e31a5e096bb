package triage

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/repair"
	"github.com/sluice/sluice/internal/stream"
)

// This file compares what a cure would land with the facts. A producer that renamed one key
// may have changed the unit of another in the same release, and no contract notices that.

const (
	// fewestFacts is how many values a column needs before it says what is usual.
	fewestFacts = 10
	// farFactor is how many times larger or smaller than usual a number must be to be far.
	farFactor = 10
	// farTime is how far before the first fact or after the last a time must be.
	farTime = 5 * 365 * 24 * time.Hour
)

// series is the values of one column, or of one part of it, in order. A time counts as its seconds, and a zero is left out.
type series struct {
	field  *contract.Field
	values []float64
}

func (s *series) quantile(q float64) float64 {
	return s.values[int(math.Round(q*float64(len(s.values)-1)))]
}

// profile has a series for each number and time of some rows, by a name such as items.price.
type profile map[string]*series

// counters end the names of numbers that only grow or only label, so that their size says nothing.
var counters = strings.Fields("id key no num number seq sequence offset lsn index position version code zip phone port")

func isMeasure(f *contract.Field, name string) bool {
	switch f.Type {
	case contract.Timestamp, contract.Date:
		return true
	case contract.Int, contract.Long, contract.Decimal, contract.Double:
		words := wordsOf(name)
		return len(words) == 0 || !slices.Contains(counters, strings.TrimSuffix(words[len(words)-1], "s"))
	default:
		return slices.ContainsFunc(f.Parts(), func(inner contract.Field) bool { return isMeasure(&inner, name+"."+inner.Name) })
	}
}

func (p profile) addRow(fields []contract.Field, row []byte) {
	members, _ := repair.Decode(row) // a row with a NaN is no JSON, and is left out
	p.addMembers(fields, "", members)
}

func (p profile) addMembers(fields []contract.Field, prefix string, v any) {
	object, _ := v.(map[string]any)
	for i := range fields {
		f := &fields[i]
		member, has := object[f.Name]
		if !has { // engines that made the table may have folded the name
			member = object[strings.ToLower(f.Name)]
		}
		if member != nil && isMeasure(f, f.Name) {
			p.add(f, prefix+f.Name, member)
		}
	}
}

func (p profile) add(f *contract.Field, name string, v any) {
	var n float64
	switch v := v.(type) {
	case []any:
		for i := 0; i < len(v) && f.Of != nil; i++ {
			p.add(f.Of, name, v[i])
		}
	case map[string]any:
		if f.Of != nil {
			p.add(f, name, slices.Collect(maps.Values(v)))
		}
		p.addMembers(f.Fields, name+".", v)
	case json.Number:
		n, _ = v.Float64()
	case string:
		if day, err := time.Parse(time.DateOnly, v[:min(len(v), len(time.DateOnly))]); err == nil {
			n = float64(day.Unix())
		}
	}
	if n == 0 {
		return
	}
	if p[name] == nil {
		p[name] = &series{field: f}
	}
	p[name].values = append(p[name].values, n)
}

func (p profile) sorted() profile {
	for _, s := range p {
		slices.Sort(s.values)
	}
	return p
}

// profiles reads a sample of each fact table, once.
type profiles struct {
	stream  *stream.Stream
	byTable sync.Map
}

func (all *profiles) of(ctx context.Context, c *contract.Contract) (profile, error) {
	read, _ := all.byTable.LoadOrStore(c.Tables.Facts, sync.OnceValues(func() (profile, error) {
		return profileOfFacts(ctx, all.stream, c)
	}))
	return read.(func() (profile, error))()
}

func profileOfFacts(ctx context.Context, stream *stream.Stream, c *contract.Contract) (profile, error) {
	p, fields := profile{}, c.ReadFields()
	var names []string
	for i := range fields {
		if isMeasure(&fields[i], fields[i].Name) {
			names = append(names, fields[i].Name)
		}
	}
	err := stream.SampleFacts(ctx, c.Tables.Facts, names, func(row []byte) { p.addRow(fields, row) })
	return p.sorted(), err
}

// outlier is a column whose values after a cure lie far outside the facts'.
type outlier struct {
	name         string
	cured, facts *series
}

// outlierIn returns the first, or nil.
func (p profile) outlierIn(cured profile) *outlier {
	for _, name := range slices.Sorted(maps.Keys(cured)) {
		if facts := p[name]; facts != nil && len(facts.values) >= fewestFacts && cured[name].isFarFrom(facts) {
			return &outlier{name, cured[name], facts}
		}
	}
	return nil
}

func (s *series) isTime() bool {
	return s.field.Type == contract.Timestamp || s.field.Type == contract.Date
}

// isFarFrom holds if the series as a whole is of another size than the facts, or a tenth of it is far beyond all of them.
func (s *series) isFarFrom(facts *series) bool {
	least, most := facts.quantile(0), facts.quantile(1)
	low, middle, high := s.quantile(0.1), s.quantile(0.5), s.quantile(0.9)
	if s.isTime() {
		return low < least-farTime.Seconds() || high > most+farTime.Seconds()
	}
	size := max(-least, most)
	if max(-low, high) > farFactor*size || least > 0 && (middle < 0 || low > 0 && low < least/farFactor) {
		return true
	}
	tail := 0.05
	if len(s.values) < fewestFacts { // a few values may well be from a tail
		tail = 0
	}
	ratio := math.Abs(middle / facts.quantile(0.5))
	isOutside := middle < facts.quantile(tail) || middle > facts.quantile(1-tail)
	return isOutside && (ratio >= farFactor || ratio <= 1.0/farFactor)
}

// ratio is how many times the facts' median the cure's is.
func (o *outlier) ratio() float64 { return o.cured.quantile(0.5) / o.facts.quantile(0.5) }

// String quotes no value, as no message does.
func (o *outlier) String() string {
	how := "some are"
	switch ratio := o.ratio(); {
	case o.cured.isTime():
		return fmt.Sprintf("the times of %s are right, though they lie years outside those of the facts", o.name)
	case ratio < 0:
		how = "they have the other sign, and are"
	case ratio >= 2:
		how = fmt.Sprintf("they are about %.0f times as large, and so", roughly(ratio))
	case ratio <= 0.5:
		how = fmt.Sprintf("they are about 1/%.0f as large, and so", roughly(1/ratio))
	}
	return fmt.Sprintf("the values of %s are right, though %s far outside those of the facts, as another unit would be", o.name, how)
}

// roughly keeps one significant digit.
func roughly(n float64) float64 {
	step := math.Pow(10, math.Floor(math.Log10(n)))
	return math.Round(n/step) * step
}

// rescaling returns the step that undoes a factor such as that of cents, if the values have one.
func (o *outlier) rescaling() (step, bool) {
	field := o.cured.field
	if o.cured.isTime() || field.Name != o.name || len(field.From) != 1 {
		return step{}, false
	}
	for _, factor := range []float64{100, 1000, 1_000_000} {
		for operator, off := range map[string]float64{"/": o.ratio() / factor, "*": o.ratio() * factor} {
			if off < 1.0/3 || off > 3 {
				continue
			}
			verb := map[string]string{"/": "divided", "*": "multiplied"}[operator]
			s := step{kind: choice, isRescue: true}
			s.cause = fmt.Sprintf("%s has another unit than in the facts, and must be %s by %.0f", field.From[0], verb, factor)
			s.JQ = fmt.Sprintf("(%s | values) |= tonumber %s %.0f", spellPath(field.From[0], 0), operator, factor)
			return s, true
		}
	}
	return step{}, false
}

// outlierOf compares the rows that a plan lands with the facts.
func (s *search) outlierOf(ctx context.Context, p *plan) (*outlier, error) {
	first := slices.IndexFunc(p.results, func(r Result) bool { return r.Recovered && r.contract.Routing == nil })
	if first < 0 {
		return nil, nil //nolint:nilnil // no row lands
	}
	own := p.results[first].contract
	facts, err := s.facts.of(ctx, own)
	if len(facts) == 0 || err != nil {
		return nil, err
	}
	s.trial.Rows = true
	results, err := s.trial.runWith(ctx, p.contract, p.repair())
	s.trial.Rows = false
	cured := profile{}
	for _, r := range results {
		if r.Recovered && r.contract.Tables.Facts == own.Tables.Facts {
			cured.addRow(own.ReadFields(), []byte(r.Row))
		}
	}
	return facts.outlierIn(cured.sorted()), err
}

// doubt makes only a choice of each cure that lands values far outside the facts'. Before it stands the same cure with those rescaled.
func (s *search) doubt(ctx context.Context, advice Advice) (sound Advice, err error) {
	for _, cure := range slices.Concat([]*Cure{advice.Suggestion}, advice.Choices, []*Cure{advice.ContractChange}) {
		if cure == nil {
			continue
		}
		var far *outlier
		// Values that need a wider type are far by nature, and that cure says as much.
		if !slices.ContainsFunc(cure.plan.steps, func(s step) bool { return s.isWidening }) {
			if far, err = s.outlierOf(ctx, cure.plan); err != nil {
				return sound, err
			}
		}
		switch {
		case far != nil:
			rescaled, err := s.rescaled(ctx, cure, far)
			if err != nil {
				return sound, err
			}
			cure.Reading = cure.premise() + ", and " + far.String()
			sound.Choices = append(append(sound.Choices, rescaled...), cure)
		case cure == advice.Suggestion:
			sound.Suggestion = cure
		case cure == advice.ContractChange:
			sound.ContractChange = cure
		default:
			sound.Choices = append(sound.Choices, cure)
		}
	}
	return sound, nil
}

// rescaled returns one cure or none.
func (s *search) rescaled(ctx context.Context, cure *Cure, far *outlier) ([]*Cure, error) {
	rescale, ok := far.rescaling()
	if !ok {
		return nil, nil
	}
	p, err := s.try(ctx, append(slices.Clone(cure.plan.steps), rescale))
	if err != nil || Recovered(p.results) < cure.Recovers {
		return nil, err
	}
	if still, err := s.outlierOf(ctx, p); still != nil || err != nil {
		return nil, err
	}
	rescaled := s.cureOf(p)
	rescaled.Reading = cure.premise() + ", and " + rescale.cause
	return []*Cure{rescaled}, nil
}
