package console

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/ops/triage"
	"github.com/sluice/sluice/internal/parser/repair"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/deadletter"
)

// samples keeps the latest, so that a preview at each keystroke does not count an unchanged table again.
type samples struct{ latest atomic.Pointer[drawn] }

// drawn is a sample, with a key made of all that it depends on.
type drawn struct {
	key    string
	sample *deadletter.Sample
}

func (s *samples) of(ctx context.Context, stream *stream.Stream, p deadletter.Pick) (*deadletter.Sample, error) {
	key := fmt.Sprintf("%q", append(p.Args(), stream.Spec().Contract, stream.DeadLetters().Version()))
	if latest := s.latest.Load(); latest != nil && latest.key == key {
		return latest.sample, nil
	}
	summary, err := triage.Summarize(ctx, stream, p)
	if err != nil {
		return nil, err
	}
	groups, err := summary.DrawSamples(ctx, 1)
	if err != nil {
		return nil, err
	} else if len(groups) == 0 {
		return nil, refusal{http.StatusNotFound, "no open dead letter matches"}
	}
	s.latest.Store(&drawn{key, groups[0].Sample})
	return groups[0].Sample, nil
}

// previewTime is for a repair of a whole sample.
const previewTime = 3 * time.Second

type previewed struct {
	ID        string `json:"id"`
	Recovered bool   `json:"recovered"`
}

// preview tries a repair on a sample of the largest picked group, and shows one of its letters before and after.
func (c *Console) preview(ctx context.Context, run *driver.Run, r *http.Request) (any, error) {
	var request struct {
		Pick   pick          `json:"pick"`
		Repair repair.Repair `json:"repair"`
		Index  uint          `json:"index"`
		// ID takes the place of Index while the sample has that letter.
		ID string `json:"id"`
	}
	if err := readBody(r, &request); err != nil {
		return nil, err
	}
	if err := checkRepair(request.Repair); err != nil {
		return nil, err
	}
	sample, err := c.samples.of(ctx, run.Stream, request.Pick.forStream())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, previewTime)
	defer cancel()
	m := run.Stream.Mask()
	trial := triage.NewTrial(run.Stream, &sample.Records)
	before, err := trial.Run(ctx, repair.Repair{})
	if err != nil {
		return nil, err
	}
	trial.Rows = true
	after, err := trial.Run(ctx, request.Repair)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fault.Usagef("the repair took more than %s over the sample", previewTime)
	} else if err != nil {
		return nil, err
	}
	letters, shown := make([]previewed, len(after)), int(min(request.Index, uint(len(after)-1)))
	for i := range after {
		letters[i] = previewed{sample.Letters[i].ID, after[i].Recovered}
	}
	if i := slices.IndexFunc(letters, func(l previewed) bool { return l.ID == request.ID }); i >= 0 {
		shown = i
	}
	cure := deadletter.Request{Pick: request.Pick.forStream(), Repair: request.Repair}
	result, letter := after[shown], &sample.Letters[shown]
	text := []byte(letter.PayloadText())
	if bytes.Equal(text, letter.Payload) && len(before[shown].Text) > 0 { // the trial has all of an oversize record
		text = before[shown].Text
	}
	text, _ = m.Payload(text, letter)
	body := map[string]any{
		"letters": letters, "index": shown, "recovers": triage.Recovered(after), "before": viewOf(text, problemsOf(before[shown])),
		"why": result.Why, "skip": display.Escape(result.Skip),
		"command": c.CommandLine(run.Stream.Contract, "replay", cure.Args()...), "contract": run.Stream.Contract.Version(),
	}
	if m != nil { // a repair can move a private value anywhere, so only its verdict is shown
		return body, nil
	} else if !request.Repair.IsSet() {
		result.Text = text
	}
	if result.Recovered {
		body["after"] = viewOfChange(text, result.Text)
	} else if result.Why == "" {
		body["after"] = viewOf(result.Text, problemsOf(result))
	}
	if result.Row != "" {
		body["row"] = viewOf([]byte(result.Row), nil)
	}
	return body, nil
}

func problemsOf(r triage.Result) []failure.Problem {
	if r.Diagnosis == nil {
		return nil
	}
	return r.Problems
}
