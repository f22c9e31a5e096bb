package parser

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"unicode"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/value"
)

// router picks each event's route.
type router struct {
	// none is the route of an event until it has one. Its only field is the one that picks the route, and it stores nothing.
	none *route
	by   *field
	// template judges the events for tables that are yet to be made, so that one which fails makes no table.
	template *route
	listed   map[string]*contract.Route
	// named has the tables that the contract names, in lower case.
	named map[string]bool
	// destinations has this pass's, by their values.
	destinations map[string]*destination
	// routed has copies of diagnoses, for the routes that they were met on.
	routed map[routedDiagnosis]*failure.Diagnosis
}

// destination is what becomes of the events with one value.
type destination struct {
	value  string
	listed *contract.Route // nil if there is no such route
	// One of route, refusal and skip is set.
	route   *route
	refusal *failure.Diagnosis
	skip    string
	// wanted names a table that is to be made, or is to remember the value, before an event can land.
	wanted string
	events int64
}

type routedDiagnosis struct {
	*failure.Diagnosis
	value string
}

// sharedPlaces is how many places routes may put into one finder. Beyond it, clearing them costs more than a second scan.
const sharedPlaces = 160

var noValue = &value.Mismatch{Code: failure.CodeMissing, Message: "no value picks a route"}

func (p *Parser) newRouter() (_ *router, err error) {
	c := p.contract
	r := &router{
		listed: map[string]*contract.Route{}, named: map[string]bool{},
		destinations: map[string]*destination{}, routed: map[routedDiagnosis]*failure.Diagnosis{},
	}
	for i := range c.Routing.To {
		r.listed[c.Routing.To[i].Value] = &c.Routing.To[i]
	}
	for _, name := range c.NamedTables() {
		r.named[strings.ToLower(name)] = true
	}
	r.none = &route{table: &table{}, spec: c}
	if r.none.top, err = p.newLevel([]contract.Field{c.Routing.By}); err != nil {
		return nil, err
	}
	r.by = r.none.top.fields[0]
	r.none.repairs, err = p.compileRepairs(c.Repairs)
	return r, err
}

// finderFor lets a route's fields be found in the scan that finds the route, as far as that pays.
func (p *Parser) finderFor(c *contract.Contract) *jsonscan.Finder {
	if p.router == nil || c.Unknown == contract.Add || p.router.none.top.finder.Len() > sharedPlaces {
		return jsonscan.NewFinder()
	}
	return p.router.none.top.finder
}

// withRouteKey counts the key that picks the route as read.
func (p *Parser) withRouteKey(s *shape) *shape {
	if p.contract.Routing != nil {
		s.read([]contract.Field{p.contract.Routing.By})
	}
	return s
}

// routeValue returns the value of the event in hand, or notes a problem. A number or a boolean counts as it is spelt.
func (p *Parser) routeValue(data []byte) (text []byte, ok bool) {
	by := p.router.by
	if by.Meta != "" {
		text, lack := p.metaText(by)
		if lack != nil {
			p.problems.add("meta."+by.Meta, noValue)
		}
		return text, lack == nil
	}
	for i := range by.locators {
		switch v, blockedAt, why := by.locators[i].follow(); {
		case why == repeatedKey:
			p.problems.add(blockedAt, why)
			return nil, false
		case why != nil || v.Kind <= jsonscan.Null || v.Kind >= jsonscan.Array:
		case v.Kind == jsonscan.String:
			text, _ = v.Text(data, &p.scratch)
			return text, true
		default:
			return v.In(data), true
		}
	}
	p.problems.add(by.locators[0].path(), noValue)
	return nil, false
}

// pickRoute makes the event's route the one in hand, with its fields found. If it does not, the event is skipped or has the diagnosis.
func (p *Parser) pickRoute(ctx context.Context, data []byte) (isPicked bool, diagnosis *failure.Diagnosis) {
	r := p.router
	text, hasValue := p.routeValue(data)
	if !hasValue {
		return false, p.problems.diagnose(failure.NoRoute)
	}
	d := r.destinations[string(text)]
	isNew := d == nil
	if isNew {
		d = p.newDestination(ctx, string(text))
		r.destinations[d.value] = d
	}
	if p.destination = d; p.firstDestination == nil {
		p.firstDestination = d
		d.events++
	}
	switch {
	case d.refusal != nil:
		return false, d.refusal
	case d.route == nil:
		p.skip(d.skip)
		return false, nil
	}
	if p.route = d.route; isNew || p.top.finder != r.none.top.finder {
		p.top.finder.Scan(data)
	}
	return true, nil
}

var refusals = map[string]string{
	failure.CodeUnlisted: "no route is listed for this value",
	failure.CodeName: fmt.Sprintf("a table's name needs a value with one of a-z or 0-9, and at most %d characters",
		contract.MaxRouteName),
	failure.CodeTaken: "the table for this value is not one that the stream has made for `others`, or the contract names it elsewhere",
	failure.CodeLimit: "`others` has made as many tables as max_tables allows",
}

// newDestination gives one that skips if the attempt is aborted, which counts for nothing.
func (p *Parser) newDestination(ctx context.Context, value string) *destination {
	r, c := p.router, p.contract
	d := &destination{value: value, listed: cmp.Or(r.listed[value], c.Routing.Others)}
	var refusal string
	switch {
	case d.listed == nil:
		refusal = failure.CodeUnlisted
	case d.listed.Skips():
		d.skip = cmp.Or(d.listed.Value, "others")
	case d.listed.IsOnDemand():
		refusal = p.routeOnDemand(d)
	default:
		d.route = p.routeToListed(ctx, c.TableOf(d.listed, value), d.listed)
	}
	if refusal != "" {
		path := "meta." + r.by.Meta
		if r.by.Meta == "" {
			path = r.by.locators[0].path()
		}
		d.refusal = failure.Diagnose(failure.NoRoute, failure.Problem{Code: refusal, Path: path, Message: refusals[refusal]})
	}
	return d
}

// routeToListed returns the route into a table that the contract names, or nil if the attempt is aborted.
func (p *Parser) routeToListed(ctx context.Context, name string, listed *contract.Route) *route {
	state, isKnown := p.stateOf(name)
	for !isKnown && p.prepare(ctx, &Request{Contract: p.contract.ForTable(name)}) {
		state, isKnown = p.stateOf(name)
	}
	if !isKnown {
		return nil
	}
	return p.orAbort(p.routeInto(p.tableFor(name, state), listed))
}

func (p *Parser) orAbort(r *route, err error) *route {
	p.aborted.Abort = cmp.Or(p.aborted.Abort, fault.From(err))
	return r
}

func (p *Parser) routeOnDemand(d *destination) (refusal string) {
	r, name := p.router, p.contract.TableOf(d.listed, d.value)
	if !p.contract.GivesName(d.value) {
		return failure.CodeName
	} else if r.named[strings.ToLower(name)] || p.mirror != nil && r.named[strings.ToLower(p.contract.MirrorOf(name))] {
		return failure.CodeTaken
	}
	state, isKnown := p.stateOf(name)
	if isKnown && state.Refusal != "" {
		return state.Refusal
	} else if p.catalog != nil && p.catalog.IsAtLimit(name, p.contract.Routing.MaxTables) {
		return failure.CodeLimit
	}
	if p.catalog != nil && (!isKnown || state.Lacks(shortValue(d.value))) {
		d.wanted = name
	}
	if isKnown {
		d.route = p.orAbort(p.routeInto(p.tableFor(name, state), d.listed))
		return ""
	}
	if r.template == nil {
		spec := p.contract.ForRoute(d.listed, "")
		r.template = p.orAbort(p.compile(spec, newTable(spec, TableState{})))
	}
	d.route = r.template
	return ""
}

// shortValue is a route's value as a dead letter and the ledger keep it.
func shortValue(value string) string {
	return strings.ToValidUTF8(value[:min(len(value), MaxValueBytes)], "\ufffd")
}

// withRoute gives a diagnosis the route of the event in hand. Each listed route has groups of its own, since its cures differ.
// So has each table whose added column an event does not fit, and each unlisted value that looks like the name of a type.
func (p *Parser) withRoute(diagnosis *failure.Diagnosis) *failure.Diagnosis {
	r, d := p.router, p.firstDestination
	if d == nil && r.by.Meta != "" && r.by.WrapperPath() == nil { // a record that does not parse has its topic all the same
		if text, lack := p.metaText(r.by); lack == nil {
			d = &destination{value: string(text)}
		}
	}
	if d == nil {
		return diagnosis
	}
	key := routedDiagnosis{diagnosis, d.value}
	if r.routed[key] == nil {
		if len(r.routed) >= maxProblems {
			clear(r.routed)
		}
		isApart := r.listed[d.value] != nil || p.misfitsAdded ||
			d.refusal != nil && d.refusal.Problems[0].Code != failure.CodeLimit && isTypeName(d.value)
		r.routed[key] = diagnosis.InRoute(shortValue(d.value), isApart)
	}
	return r.routed[key]
}

// isTypeName tells a value such as order.v2.created from an id or an address, of which there is no end.
func isTypeName(value string) bool {
	const longest, mostDigits = 80, 4
	digits := 0
	isOther := func(r rune) bool {
		if unicode.IsDigit(r) {
			digits++
		}
		return digits > mostDigits || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(" ._-:/", r)
	}
	return len(value) <= longest && !strings.ContainsFunc(value, isOther)
}

// countRoutes ends a batch.
func (r *router) countRoutes(tally *batch.Tally) {
	for value, d := range r.destinations {
		if r.listed[value] != nil {
			batch.Count(&tally.Routes, value, d.events)
		}
	}
}
