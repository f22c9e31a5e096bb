package console

import (
	"bytes"
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/base/display"
	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/ops/erase"
	"github.com/sluice/sluice/internal/ops/find"
	"github.com/sluice/sluice/internal/ops/triage"
)

// findings is what a search has found in one stream.
type findings struct {
	Stream  string        `json:"stream"`
	Facts   []foundFact   `json:"facts"`
	Letters []foundLetter `json:"dead_letters"`
	HasMore bool          `json:"more"`
	Error   string        `json:"error,omitempty"`
	// IsRefused is set if the query does not fit this stream, as when it lacks the column.
	IsRefused bool `json:"refused,omitempty"`
}

type foundFact struct {
	Table string `json:"table"`
	Row   view   `json:"row"`
}

type foundLetter struct {
	ID      string             `json:"id"`
	Status  failure.Status     `json:"status"`
	Facts   [][2]string        `json:"facts"`
	History []triage.Happening `json:"history"`
	Payload view               `json:"payload"`
}

const foundShown, searchesAtOnce = 10, 2

// columnAndValue tells a query for a column from one for a text.
var columnAndValue = regexp.MustCompile(`^([\pL_][\pL\pN_]*)\s*=\s*(.+)$`)

// search takes its query in the body, since a proxy would log a URL with a person's address.
func (c *Console) search(r *http.Request) (any, error) {
	var request struct {
		Query string `json:"query"`
	}
	if err := readBody(r, &request); err != nil {
		return nil, err
	}
	query := strings.TrimSpace(request.Query)
	values, texts := []string(nil), []string{query}
	if parts := columnAndValue.FindStringSubmatch(query); parts != nil {
		values, texts = []string{parts[1] + "=" + parts[2]}, nil
	} else if len(query) > 1 && query[0] == '"' && query[len(query)-1] == '"' {
		texts[0] = query[1 : len(query)-1]
	}
	streams := slices.DeleteFunc(c.Streams(), func(s Stream) bool { return s.Problem != "" })
	all := make([]findings, len(streams))
	var searches errgroup.Group
	searches.SetLimit(searchesAtOnce)
	for i, s := range streams {
		searches.Go(func() error {
			f := &all[i]
			*f = findings{Stream: s.Name, Facts: []foundFact{}, Letters: []foundLetter{}}
			err := c.look(r.Context(), s.Name, func(ctx context.Context, run *driver.Run) error {
				return f.search(ctx, run, values, texts)
			})
			if err != nil {
				f.Error = err.Error()
			}
			return nil
		})
	}
	return map[string]any{"streams": all}, searches.Wait()
}

func (f *findings) search(ctx context.Context, run *driver.Run, values, texts []string) error {
	m := run.Stream.LastSnapshot()
	subject, err := erase.NewSubject(run.Stream.Contract, m, values, texts)
	if err != nil {
		f.IsRefused = fault.ClassOf(err) == fault.Usage
		return err
	}
	found, err := find.Search(ctx, run.Stream, m, subject, foundShown)
	// A match in a masked value would let a person spell that value out, a letter at a time.
	isMasked := texts != nil && run.Stream.Mask() != nil
	mayShow := func(text []byte) bool { return !isMasked || bytes.Contains(text, []byte(texts[0])) }
	f.HasMore = found.HasMore && !isMasked
	for _, fact := range found.Facts {
		if mayShow(fact.Row) {
			f.Facts = append(f.Facts, foundFact{fact.Table, viewOf(fact.Row, nil)})
		}
	}
	for _, each := range found.Letters {
		l, text := triage.Tell(run.Stream, each), []byte(each.PayloadText())
		if mayShow(text) {
			f.Letters = append(f.Letters, foundLetter{l.ID, l.Status, factsOf(l), l.History, viewOf(text, l.Problems)})
		}
	}
	return err
}

func factsOf(l *triage.Letter) [][2]string {
	facts := l.Facts()
	for i := range facts {
		facts[i][1] = display.Escape(facts[i][1])
	}
	return facts
}
