package ledger

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

// History is what people want to know of the past. No commit depends on it, so
// it grows coarser with age and stays small. It is the detail of a "history" row.
type History struct {
	// Traffic is what was ingested, oldest first.
	Traffic []Period `json:"traffic,omitempty"`
	// Actions are the latest replays and discards, oldest first.
	Actions []Action `json:"actions,omitempty"`
	// Types counts all dead letters that were ingested, by error type.
	Types map[string]int64 `json:"types,omitempty"`
	// Fingerprints has those that were seen last.
	Fingerprints map[string]FirstAndLast `json:"fingerprints,omitempty"`
}

// FirstAndLast is when dead letters of one fingerprint were committed, in seconds since 1970.
type FirstAndLast struct {
	Type  failure.Type `json:"type"`
	First int64        `json:"first"`
	Last  int64        `json:"last"`
}

// Period counts the events that were parsed from From on and committed until To, in seconds since 1970.
type Period struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
	batch.Counts
}

// Action is one run that changed dead letters.
type Action struct {
	Run string `json:"run"`
	// Command is the subcommand and the flags that say what it did, without the contract.
	Command []string  `json:"command"`
	Time    time.Time `json:"time"`
	batch.Counts
	Failed int64 `json:"failed,omitempty"`
	Held   int64 `json:"held,omitempty"`
}

const rememberedActions, rememberedFingerprints = 200, 1000

func (d *Draft) history(now time.Time) (h History) {
	period := Period{From: min(d.Began.Unix(), now.Unix()), To: now.Unix() + 1}
	for _, r := range d.Ranges {
		period.Add(r.Counts)
	}
	if period.Events > 0 {
		h.Traffic = []Period{period}
	}
	h.Types, h.Fingerprints = d.Failures.Types, map[string]FirstAndLast{}
	for fingerprint, g := range d.Failures.Groups {
		h.Fingerprints[fingerprint] = FirstAndLast{g.Type, now.Unix(), now.Unix()}
	}
	if d.Action != nil {
		h.Actions = []Action{*d.Action}
		h.Actions[0].Time = now.UTC()
	}
	return h
}

// add takes in what came later.
func (h *History) add(later History) {
	h.Traffic = coarsen(append(h.Traffic, later.Traffic...))
	h.addFailures(later)
	for _, a := range later.Actions {
		i := slices.IndexFunc(h.Actions, func(known Action) bool { return known.Run == a.Run })
		if i < 0 {
			h.Actions = append(h.Actions[max(0, len(h.Actions)+1-rememberedActions):], a)
			continue
		}
		known := &h.Actions[i]
		known.Add(a.Counts)
		known.Failed, known.Held = known.Failed+a.Failed, known.Held+a.Held
	}
}

func (h *History) addFailures(later History) {
	for name, n := range later.Types {
		batch.Count(&h.Types, name, n)
	}
	if h.Fingerprints == nil {
		h.Fingerprints = map[string]FirstAndLast{}
	}
	for fingerprint, s := range later.Fingerprints {
		s.First = cmp.Or(h.Fingerprints[fingerprint].First, s.First)
		h.Fingerprints[fingerprint] = s
	}
	if excess := len(h.Fingerprints) - rememberedFingerprints; excess > 0 {
		oldestFirst := func(a, b string) int {
			return cmp.Or(cmp.Compare(h.Fingerprints[a].Last, h.Fingerprints[b].Last), cmp.Compare(a, b))
		}
		for _, fingerprint := range slices.SortedFunc(maps.Keys(h.Fingerprints), oldestFirst)[:excess] {
			delete(h.Fingerprints, fingerprint)
		}
	}
}

// Breaches adds up the window that ends with the latest traffic, so that silence clears nothing, and says if it is over a limit.
func (h *History) Breaches(limit *contract.FailureRate) (window batch.Counts, isOver bool) {
	if len(h.Traffic) == 0 {
		return window, false
	}
	end := time.Unix(h.Traffic[len(h.Traffic)-1].To, 0)
	window = h.Between(end.Add(-limit.Window), end)
	return window, window.Events >= int64(limit.MinEvents) && float64(window.DeadLetters) > limit.Above*float64(window.Events)
}

// widthAt is how many seconds are one period at an age, in seconds.
func widthAt(age int64) int64 {
	const minute, hour, day = 60, 3600, 24 * 3600
	switch {
	case age < 20*minute:
		return 10
	case age < 3*hour:
		return minute
	case age < day:
		return 10 * minute
	case age < 7*day:
		return hour
	case age < 365*day:
		return day
	}
	return 30 * day
}

// coarsen merges, in place, the periods that end in the same stretch of time.
func coarsen(periods []Period) []Period {
	slices.SortStableFunc(periods, func(a, b Period) int { return cmp.Compare(a.To, b.To) }) // writers' clocks may differ
	kept := periods[:min(1, len(periods))]
	for _, p := range periods[len(kept):] {
		last, width := &kept[len(kept)-1], widthAt(periods[len(periods)-1].To-p.To)
		if last.To/width != p.To/width {
			kept = append(kept, p)
			continue
		}
		last.Add(p.Counts)
		last.From, last.To = min(last.From, p.From), max(last.To, p.To)
	}
	return kept
}

// Between adds up the periods that overlap a stretch of time.
func (h *History) Between(first, last time.Time) (sum batch.Counts) {
	for _, p := range h.Traffic {
		if p.From <= last.Unix() && p.To > first.Unix() {
			sum.Add(p.Counts)
		}
	}
	return sum
}
