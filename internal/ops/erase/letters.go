package erase

import (
	"context"
	"maps"
	"path"
	"slices"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/parser"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/outcomes"
)

// lettersIn returns the ids of the subject's dead letters in a file and, as false, of those that only have the subject in their wrapper.
// Those that are in the table as they stand there are also noted.
func (e *erasure) lettersIn(ctx context.Context, t *lake.Table, task lake.Task, isLive bool) (ids map[string]bool, err error) {
	ids = map[string]bool{}
	err = e.stream.DeadLettersAt(t).EachOwn(ctx, task, nil, func(l *failure.DeadLetter) error {
		isTheirs, err := e.finder.hasLetter(ctx, l)
		if !isTheirs {
			if e.subject.isInWrapper([]byte(l.Wrapper)) {
				ids[l.ID] = false
			}
			return err
		}
		ids[l.ID] = true
		if l.PayloadRef != "" {
			e.oversize[path.Base(l.PayloadRef)] = true
		}
		if isLive {
			e.noteLetter(l)
		}
		return nil
	})
	return ids, err
}

func (e *erasure) noteLetter(l *failure.DeadLetter) {
	e.letterIDs[l.ID] = true
	at := place{l.SourceKey, l.SourceOffset}
	_, isPlaced := e.places[at]
	switch {
	case l.Status == failure.Open:
		e.erased.AddLetter(l, outcomes.Erased)
		if l.Source != "" && !slices.Contains(e.places[at], l.EventIndex) {
			e.places[at] = append(e.places[at], l.EventIndex)
		}
	case !l.Unwrapped && e.stream.Contract.Envelope != nil || !isPlaced: // other people's events may have come out of a closed wrapper
		e.erased.AddLetter(l, "")
	}
}

// fromLetters first saves the past, which must be whole before what it is made from goes.
func (e *erasure) fromLetters(ctx context.Context, m stream.Snapshot) error {
	for isDone := !m.HasTables(); !isDone; {
		tasks, err := m.Letters.Tasks(ctx, nil)
		if err != nil {
			return err
		}
		var holders []lake.Task
		all := map[string]bool{}
		for _, task := range slices.DeleteFunc(tasks, func(task lake.Task) bool { return e.searched[task.File.FilePath()] }) {
			ids, err := e.lettersIn(ctx, m.Letters, task, true)
			deleted := ids
			if err == nil && len(lake.Deletes(task)) > 0 {
				deleted, err = e.lettersIn(ctx, m.Letters, asStored(task), false)
			}
			e.searched[task.File.FilePath()] = len(deleted) == 0
			if err != nil {
				return err
			} else if maps.Copy(all, ids); len(deleted) > 0 {
				holders = append(holders, task)
			}
		}
		isDone = e.dryRun || holders == nil
		if !e.dryRun {
			err = outcomes.StoreOf(e.stream).Save(e.erased)
		}
		if !isDone && err == nil {
			isDone, err = e.stream.MergeLetters(ctx, m.Letters, holders, func(l *failure.DeadLetter) bool {
				if e.subject.isInWrapper([]byte(l.Wrapper)) {
					l.Wrapper = parser.OmittedWrapper(e.stream.Contract, []byte(l.Wrapper))
				}
				return all[l.ID]
			})
		}
		if isDone && err == nil {
			maps.DeleteFunc(all, func(_ string, isTheirs bool) bool { return !isTheirs })
			e.rows.DeadLetters += int64(len(all))
		} else if err == nil {
			m, err = e.stream.Snapshot(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// hasLetter reports whether a dead letter is the subject's.
func (f *finder) hasLetter(ctx context.Context, l *failure.DeadLetter) (bool, error) {
	indexes := f.places[place{l.SourceKey, l.SourceOffset}]
	isPlaced := slices.Contains(indexes, failure.NoIndex) || slices.Contains(indexes, l.EventIndex) ||
		!l.Unwrapped && l.Status != failure.Open && indexes != nil
	if isPlaced && l.Source != "" || f.letterIDs[l.ID] || l.PayloadRef != "" && f.oversize[path.Base(l.PayloadRef)] {
		return true, nil
	}
	var one batch.Records
	detail := &batch.Detail{Meta: l.Meta, Unwrapped: l.Unwrapped, EventIndex: l.EventIndex}
	one.Add(l.Payload, batch.Origin{URI: l.Source}, 0, detail)
	hits, err := f.find(ctx, &one)
	outcome, wasRecovered := f.known.Of(l)
	switch {
	case err != nil || hits[0].isAny():
		return err == nil, err
	case hits[0].near == nil && f.earlier[l.ContractVersion] == nil: // a short value or a number is near only under a like key
		return false, nil
	case l.Status == failure.Recovered:
		return f.becameTheirs(ctx, l, outcomes.RepairOf(l), &one)
	case wasRecovered && outcome.Skip == "": // an older file has it as it was before
		return f.becameTheirs(ctx, l, outcome, &one)
	case f.earlier[l.ContractVersion] != nil: // the field's path may have changed since
		hits, err = f.earlier[l.ContractVersion].find(ctx, &one)
		return err == nil && hits[0].isAny(), err
	}
	return false, nil
}

// becameTheirs reports whether the repairs of a recovered dead letter, in a batch of its own, give a fact that matches.
func (f *finder) becameTheirs(ctx context.Context, l *failure.DeadLetter, used batch.Past, one *batch.Records) (_ bool, err error) {
	c := f.contract.ForComparing()
	if f.mender == nil {
		if f.mender, err = parser.New(c, f.stream.Spec().ParserOptions()); err != nil {
			return false, err
		}
		f.mender.UseAdded(f.stream.LastSnapshot().AddedBy(c))
	}
	used.Unwrapped, used.EventIndex = l.Unwrapped, l.EventIndex
	if used.JQ+used.Replace != "" {
		one.Details[0].Past = []batch.Past{used}
	}
	facts, _, tally := f.mender.Parse(ctx, one)
	if tally.Abort != nil {
		return false, tally.Abort
	}
	for n := range facts.Len() {
		rows, row := facts.At(n)
		if f.subject.inEventsOf(f.mender.ContractOf(rows.Table)).matches(rows.Columns, row) {
			return true, nil
		}
	}
	return false, nil
}
