package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/fault"
	"github.com/sluice/sluice/internal/io/icebergio"
	"github.com/sluice/sluice/internal/job"
	"github.com/sluice/sluice/internal/pipelines"
	"github.com/sluice/sluice/internal/schemas/failure"
	"github.com/sluice/sluice/internal/terminal"
	"github.com/sluice/sluice/internal/transforms/repair"
	"github.com/sluice/sluice/internal/triage"
)

// samples keeps the latest, so that a preview at each keystroke does not count the table again.
type samples struct {
	sync.Mutex
	key    string
	drawn  time.Time
	sample *icebergio.Sample
}

const sampleLife = time.Minute

func (s *samples) of(ctx context.Context, stream *icebergio.Stream, p icebergio.Pick) (*icebergio.Sample, error) {
	s.Lock()
	defer s.Unlock()
	key := fmt.Sprintf("%q", append(p.Args(), stream.Sink.Contract))
	if key == s.key && time.Since(s.drawn) < sampleLife {
		return s.sample, nil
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
	s.key, s.drawn, s.sample = key, time.Now(), groups[0].Sample
	return s.sample, nil
}

func (s *samples) forget() {
	s.Lock()
	defer s.Unlock()
	s.key, s.sample = "", nil
}

// previewTime is for a repair of a whole sample.
const previewTime = 3 * time.Second

type previewed struct {
	ID        string `json:"id"`
	Recovered bool   `json:"recovered"`
}

// preview tries a repair on a sample of the largest picked group, and shows one of its letters before and after.
func (c *Console) preview(ctx context.Context, j *job.Job, r *http.Request) (any, error) {
	var request struct {
		Pick   pick          `json:"pick"`
		Repair repair.Repair `json:"repair"`
		Index  uint          `json:"index"`
	}
	if err := readBody(r, &request); err != nil {
		return nil, err
	}
	if _, err := request.Repair.Compile(); err != nil {
		return nil, fault.Usagef("%w", err)
	}
	sample, err := c.samples.of(ctx, j.Stream, request.Pick.forStream())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, previewTime)
	defer cancel()
	trial := triage.NewTrial(j.Stream, &sample.Records)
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
	result, text := after[shown], before[shown].Text
	if l := &sample.Letters[shown]; len(l.Text) > 0 || len(text) == 0 {
		text = []byte(l.PayloadText())
	}
	body := map[string]any{
		"letters": letters, "index": shown, "recovers": triage.Recovered(after), "before": viewOf(text, problemsOf(before[shown])),
		"why": result.Why, "skip": terminal.Escape(result.Skip),
		"command": c.CommandLine(j.Stream.Contract, "replay", pipelines.Cure{Pick: request.Pick.forStream(), Repair: request.Repair}.Args()...),
	}
	if !request.Repair.IsSet() {
		result.Text = text
	}
	if result.Why == "" {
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
