package triage

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/parser/repair"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

// Advice is the cures of a group. Each has recovered some of a sample, and more than the one before it.
type Advice struct {
	// Suggestion needs only a replay, and neither invents nor guesses.
	Suggestion *Cure `json:"suggestion"`
	// ContractChange needs edits of the contract first.
	ContractChange *Cure `json:"contract_change,omitempty"`
	// Choices each take one reading of the data, of which only a person can tell the right one.
	Choices []*Cure `json:"choices,omitempty"`
}

// Cure is a replay that was tried on a sample.
type Cure struct {
	// Args are the flags of the replay.
	Args     []string `json:"args"`
	Recovers int      `json:"recovers"`
	Tried    int      `json:"tried"`
	// Reading is what a choice takes for granted.
	Reading string `json:"reading,omitempty"`
	// Causes says in words what each step is for.
	Causes []string      `json:"causes"`
	Repair repair.Repair `json:"repair"`
	Edits  []Edit        `json:"edits,omitempty"`

	// helpers are the repairs of the contract without which it recovers fewer.
	helpers map[string]bool
	plan    *plan
}

// premise is what the cure takes for granted.
func (c *Cure) premise() string { return cmp.Or(c.Reading, strings.Join(c.Causes, "; ")) }

// kind says what a step asks of the user.
type kind uint8

const (
	safe kind = iota
	contractEdit
	choice
)

// step cures one flaw: by jq, by a replacement, or by an edit.
type step struct {
	kind  kind
	cause string
	// reading is the same for the choices that stand or fall together, such as the day first in each of two dates.
	reading string
	repair.Repair
	edit *edit
	// isRescue is set if it recovers no event, but a value that would land as null or in a wrong unit.
	isRescue bool
	// isWidening is set for an edit that lets larger values in.
	isWidening bool
}

// plan is steps, with what they make of the sample.
type plan struct {
	steps    []step
	contract *contract.Contract
	results  []Result
}

func (p *plan) repair() (fix repair.Repair) {
	var filters []string
	for _, s := range p.steps {
		if s.Replace != "" {
			fix.Replace, fix.With = s.Replace, s.With
		} else if s.JQ != "" {
			filters = append(filters, s.JQ)
		}
	}
	fix.JQ = strings.Join(filters, " | ")
	return fix
}

// The limits of one group's search. A step may cure a whole list, but only one field.
const maxSteps, maxTrials, maxChoices = 16, 150, 4

// search adds to a plan, one flaw at a time, what Parse shows to help.
type search struct {
	trial    *Trial
	pick     deadletter.Pick
	trials   int
	facts    *profiles
	hasTable func(name string) bool
	// evidence has, by path, what the values with one reading say about those with two.
	evidence map[string]string
	// currencies has, by path, all that were seen, so that the last one left is not taken for the only one.
	currencies map[string]map[string]bool
}

func advise(ctx context.Context, trial *Trial, pick deadletter.Pick, facts *profiles) (advice Advice, err error) {
	s := &search{trial: trial, pick: pick, facts: facts, evidence: map[string]string{}, currencies: map[string]map[string]bool{}}
	s.hasTable = func(name string) bool { return trial.stream.HasTable(ctx, name) }
	p, err := s.try(ctx, nil)
	if err != nil {
		return advice, err
	}
	if p, advice.Suggestion, err = s.cure(ctx, p, safe, 0); err != nil {
		return advice, err
	}
	recovered := Recovered(p.results)
	// An edit such as `optional` would hide a flaw that a choice cures, so those are found first.
	if advice.Choices, err = s.choices(ctx, p, recovered); err != nil {
		return advice, err
	}
	if _, advice.ContractChange, err = s.cure(ctx, p, contractEdit, recovered); err != nil {
		return advice, err
	}
	return s.doubt(ctx, advice)
}

func (s *search) choices(ctx context.Context, p *plan, recovered int) (cures []*Cure, err error) {
	for _, steps := range s.readings(p) {
		if len(cures) == maxChoices || s.trials >= maxTrials {
			break
		}
		chosen, err := s.try(ctx, slices.Concat(p.steps, steps))
		if err != nil {
			return nil, err
		}
		chosen, cure, err := s.cure(ctx, chosen, safe, recovered)
		if err == nil && cure == nil {
			_, cure, err = s.cure(ctx, chosen, contractEdit, recovered)
		}
		if err != nil {
			return nil, err
		} else if cure == nil {
			continue
		}
		var taken []string
		for _, step := range steps {
			if slices.Contains(cure.Causes, step.cause) && !slices.Contains(taken, step.cause) {
				taken = append(taken, step.cause)
			}
		}
		if taken != nil {
			cure.Reading = strings.Join(taken, ", and ")
			cures = append(cures, cure)
		}
	}
	return cures, nil
}

// readings returns the choices that a plan leaves, those of one reading together.
func (s *search) readings(p *plan) (all [][]step) {
	isListed := map[repair.Repair]bool{}
	for _, f := range flawsOf(p) {
		for _, next := range s.stepsFor(f) {
			if next.kind != choice || isListed[next.Repair] { // each field that is missing leads to the same wrapper
				continue
			}
			isListed[next.Repair] = true
			if i := slices.IndexFunc(all, func(steps []step) bool {
				return next.reading != "" && steps[0].reading == next.reading
			}); i >= 0 {
				all[i] = append(all[i], next)
			} else {
				all = append(all, []step{next})
			}
		}
	}
	return all
}

// cure extends a plan by steps up to a kind. It also returns that as a Cure, if it recovers more than a number.
func (s *search) cure(ctx context.Context, p *plan, most kind, toBeat int) (_ *plan, _ *Cure, err error) {
	for next := p; next != nil; {
		p = next
		if next, err = s.extend(ctx, p, most); err == nil && next == nil {
			next, err = s.rescue(ctx, p)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	if Recovered(p.results) <= toBeat {
		return p, nil, nil
	}
	lean, err := s.prune(ctx, p)
	if err != nil {
		return nil, nil, err
	}
	return p, s.cureOf(lean), nil
}

func (s *search) cureOf(p *plan) *Cure {
	cure := &Cure{
		Recovers: Recovered(p.results), Tried: len(p.results), Repair: p.repair(), Edits: spellEdits(p), helpers: helpersOf(p), plan: p,
	}
	cure.Args = deadletter.Request{Pick: s.pick, Repair: cure.Repair}.Args()
	for _, step := range p.steps {
		cure.Causes = append(cure.Causes, step.cause)
	}
	if p.steps == nil {
		cure.Causes = []string{"they pass the contract as it is now"}
	}
	return cure
}

// extend returns the plan with one more step that makes a flaw rarer, or nil.
func (s *search) extend(ctx context.Context, p *plan, most kind) (*plan, error) {
	flaws := flawsOf(p)
	for level := range most + 1 { // any repair comes before any edit
		for _, f := range flaws {
			for _, next := range s.stepsFor(f) {
				isTaken := func(other step) bool {
					return next.edit == nil && other.Repair == next.Repair || other.Replace != "" && next.Replace != ""
				}
				if len(p.steps) >= maxSteps || s.trials >= maxTrials || next.kind != level || slices.ContainsFunc(p.steps, isTaken) {
					continue
				}
				longer, err := s.try(ctx, append(slices.Clone(p.steps), next))
				if err != nil || Recovered(longer.results) >= Recovered(p.results) && f.isRarerIn(longer) {
					return longer, err
				}
			}
		}
	}
	return nil, nil //nolint:nilnil // no step helps
}

// prune drops the steps without which as many are recovered.
func (s *search) prune(ctx context.Context, p *plan) (*plan, error) {
	for i := len(p.steps) - 1; i >= 0 && len(p.steps) > 1; i-- {
		if p.steps[i].isRescue {
			continue
		}
		shorter, err := s.try(ctx, slices.Delete(slices.Clone(p.steps), i, i+1))
		if err != nil {
			return nil, err
		}
		// An earlier step may be what keeps a later one from emptying a column, or what lays bare a value to rescue.
		if Recovered(shorter.results) >= Recovered(p.results) &&
			!slices.ContainsFunc(p.steps[i+1:], func(later step) bool { return later.edit != nil || later.isRescue }) {
			p = shorter
		}
	}
	return p, nil
}

func (s *search) try(ctx context.Context, steps []step) (p *plan, err error) {
	s.trials++
	p = &plan{steps: steps, contract: s.trial.contract}
	for _, step := range steps {
		if step.edit != nil {
			p.contract = step.edit.applyTo(p.contract)
		}
	}
	p.results, err = s.trial.runWith(ctx, p.contract, p.repair())
	return p, err
}

// stepsFor lists what might cure a flaw, the likeliest first.
func (s *search) stepsFor(f *flaw) []step {
	if !f.hasSteps {
		f.hasSteps = true
		if f.errorType == failure.NoRoute {
			f.steps = s.routeSteps(f)
			return f.steps
		}
		f.steps = slices.Concat(
			textSteps(f), shapeSteps(f), recordSteps(f), keySteps(f), unknownKeySteps(f), s.numberSteps(f), s.timeSteps(f), editSteps(f))
	}
	return f.steps
}
