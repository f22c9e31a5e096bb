package deadletter

import (
	"context"
	"slices"
	"sort"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
	"github.com/sluice/sluice/schemas"
)

// Pick chooses dead letters. A letter must match each part that is set, and any item of a list.
type Pick struct {
	// Since and Until are microseconds since 1970. Since is included, Until is not.
	Since, Until                     *int64
	Types, Fingerprints, IDs, Routes []string
	// Statuses are only for looking. With none, it picks what is open.
	Statuses []string
	// Within, if not nil, has the letters that a person has agreed to. A plan that would take any other fails, so workers need no copy.
	Within LetterSet `json:"-"`
}

// IsSet reports whether the pick narrows anything.
func (p Pick) IsSet() bool {
	return p.Since != nil || p.Until != nil || len(p.Types)+len(p.Fingerprints)+len(p.IDs)+len(p.Routes) > 0
}

// At returns a time as a Pick takes it.
func At(t time.Time) *int64 { return new(t.UnixMicro()) }

// Args spells the pick as flags.
func (p Pick) Args() (args []string) {
	for _, part := range []struct {
		flag  string
		items []string
	}{
		{"--since", timeText(p.Since)}, {"--until", timeText(p.Until)},
		{"--route", p.Routes}, {"--type", p.Types}, {"--fingerprint", p.Fingerprints}, {"--id", p.IDs},
	} {
		for _, item := range part.items {
			args = append(args, part.flag, item)
		}
	}
	return args
}

func timeText(micros *int64) []string {
	if micros == nil {
		return nil
	}
	return []string{time.UnixMicro(*micros).UTC().Format(time.RFC3339Nano)}
}

// among says that a column must hold one of some texts.
type among struct {
	column int
	texts  []string
}

func (p Pick) lists() []among {
	if p.Statuses == nil {
		p.Statuses = []string{string(failure.Open)}
	}
	all := []among{
		{tables.Status, p.Statuses}, {tables.ErrorType, p.Types}, {tables.Fingerprint, p.Fingerprints},
		{tables.Route, p.Routes}, {tables.ID, p.IDs},
	}
	return slices.DeleteFunc(all, func(a among) bool { return len(a.texts) == 0 })
}

// files lists the dead-letter files whose statistics do not rule out a picked letter, oldest first.
func (p Pick) files(ctx context.Context, t *lake.Table) ([]lake.Task, error) {
	var filter iceberg.BooleanExpression = iceberg.AlwaysTrue{}
	for _, list := range p.lists() {
		// Another program's rows have nulls, and until the first run its table lacks the columns.
		name := schemas.DeadLetters().Fields[list.column].Name
		if _, exists := t.Schema().FindFieldByName(name); exists {
			filter = iceberg.NewAnd(filter,
				iceberg.NewOr(iceberg.IsIn(iceberg.Reference(name), list.texts...), iceberg.IsNull(iceberg.Reference(name))))
		}
	}
	tasks, err := t.Tasks(ctx, iceberg.NewAnd(filter, p.timeFilter()))
	t.SortByTime(tasks, "failure_time")
	return tasks, err
}

// timeFilter takes a null for the start of 1970, as match does. Only another program's rows have one.
func (p Pick) timeFilter() iceberg.BooleanExpression {
	failureTime := iceberg.Reference("failure_time")
	var filter iceberg.BooleanExpression = iceberg.AlwaysTrue{}
	if p.Since != nil {
		filter = iceberg.NewAnd(filter, iceberg.GreaterThanEqual(failureTime, iceberg.Timestamp(*p.Since)))
	}
	if p.Until != nil {
		filter = iceberg.NewAnd(filter, iceberg.LessThan(failureTime, iceberg.Timestamp(*p.Until)))
	}
	if p.Since == nil && p.Until == nil || p.Since != nil && *p.Since > 0 {
		return filter
	}
	return iceberg.NewOr(filter, iceberg.IsNull(failureTime))
}

// matcher finds a pick's rows, and reads no more columns than that takes.
type matcher struct {
	pick  Pick
	lists []among
	rows  []int32
}

func (t Table) newMatcher(p Pick) *matcher {
	p.IDs, p.Types, p.Fingerprints, p.Statuses = sorted(p.IDs), sorted(p.Types), sorted(p.Fingerprints), sorted(p.Statuses)
	p.Routes = sorted(p.Routes)
	return &matcher{pick: p, lists: append(p.lists(), among{tables.Stream, []string{t.Contract.Name}})}
}

func sorted(texts []string) []string { return slices.Sorted(slices.Values(texts)) }

// columns lists those that match may load, and more.
func (m *matcher) columns(more ...int) []int {
	for _, list := range m.lists {
		more = append(more, list.column)
	}
	return append(more, tables.FailureTime)
}

// match returns the picked rows of a batch, which are good until the next call.
func (m *matcher) match(b *lake.Batch) ([]int32, error) {
	m.rows = slices.Grow(m.rows[:0], b.Len)[:b.Len]
	rows := m.rows
	for i := range rows {
		rows[i] = int32(i)
	}
	for _, list := range m.lists {
		if err := b.Load(list.column); err != nil {
			return nil, err
		}
		v := b.Vectors[list.column]
		isOther := func(row int32) bool {
			text := v.Bytes(int(row))
			at := sort.Search(len(list.texts), func(i int) bool { return list.texts[i] >= string(text) })
			return at == len(list.texts) || list.texts[at] != string(text)
		}
		if v.Kind != column.Constant {
			rows = slices.DeleteFunc(rows, isOther)
		}
		if len(rows) == 0 || isOther(rows[0]) {
			return nil, nil
		}
	}
	if since, until := m.pick.Since, m.pick.Until; since != nil || until != nil {
		if err := b.Load(tables.FailureTime); err != nil {
			return nil, err
		}
		times := b.Vectors[tables.FailureTime].Ints
		rows = slices.DeleteFunc(rows, func(row int32) bool {
			return since != nil && times[row] < *since || until != nil && times[row] >= *until
		})
	}
	return rows, nil
}

// EachLetter calls visit with each picked letter, which is good until it returns. Older files come first.
func (t Table) EachLetter(ctx context.Context, pick Pick, visit func(*failure.DeadLetter) error) error {
	if t.Table == nil {
		return nil
	}
	var reader LetterReader
	m := t.newMatcher(pick)
	tasks, err := pick.files(ctx, t.Table)
	for i := 0; err == nil && i < len(tasks); i++ {
		_, err = t.readAdopting(ctx, tasks[i], lake.Query{}, func(b *lake.Batch) error {
			rows, err := m.match(b)
			if len(rows) > 0 {
				err = b.Load()
			}
			for k := 0; err == nil && k < len(rows); k++ {
				err = visit(new(reader.Letter(b.Vectors, int(rows[k]))))
			}
			return err
		})
	}
	return err
}

// eachPicked calls visit with the picked rows of a table, in batches that have some columns loaded.
func (t Table) eachPicked(ctx context.Context, pick Pick, columns []int, visit func([]*column.Vector, []int32)) error {
	if t.Table == nil {
		return nil
	}
	tasks, err := pick.files(ctx, t.Table)
	if err != nil {
		return err
	}
	m := t.newMatcher(pick)
	for _, task := range tasks {
		_, err := t.readAdopting(ctx, task, lake.Query{Only: m.columns(slices.Clone(columns)...)}, func(b *lake.Batch) error {
			rows, err := m.match(b)
			if len(rows) == 0 {
				return err
			}
			if err := b.Load(columns...); err != nil {
				return err
			}
			visit(b.Vectors, rows)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
