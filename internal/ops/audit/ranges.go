package audit

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/source"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/stream/ledger"
	"github.com/sluice/sluice/io/fileio"
)

// isNewLoss reports whether a lost stretch has yet to be accepted, and notes it for that.
func (r *Report) isNewLoss(key, uri string, t *ledger.Track, lost [2]int64) bool {
	if t != nil && slices.ContainsFunc(t.Losses, func(l ledger.Loss) bool { return l.Accepted && l.Start <= lost[0] && lost[1] <= l.End }) {
		r.notef("%s has an accepted loss from %d up to %d", uri, lost[0], lost[1])
		return false
	}
	r.notes = append(r.notes, ledger.Range{Key: key, URI: uri, Losses: []ledger.Loss{{Start: lost[0], End: lost[1], Accepted: true}}})
	return true
}

// checkRanges looks for overlaps and losses. A gap in a source that is still there is lag.
func (r *Report) checkRanges(context.Context) error {
	for _, t := range r.snapshot.Sorted("") {
		for _, overlap := range t.Overlaps {
			r.problemf("the ledger has %s from %d up to %d twice", t.URI, overlap[0], overlap[1])
		}
		if t.IsFile {
			lost, err := fileio.Unfinished(r.run.Stream.Spec().Lake, t)
			if err != nil {
				return err
			}
			for _, gap := range lost {
				if !r.isNewLoss(t.Key, t.URI, t, gap) {
					continue
				}
				if gap[0] == gap[1] {
					r.problemf("lost: %s is gone, and no run read it beyond byte %d", t.URI, gap[0])
				} else {
					r.problemf("lost: %s is gone, and its bytes %d to %d were never read", t.URI, gap[0], gap[1]-1)
				}
			}
		} else if !strings.HasPrefix(t.Key, archive.KeyPrefix) {
			r.checkLosses(t)
		}
	}
	return nil
}

func (r *Report) checkLosses(t *ledger.Track) {
	for _, loss := range t.Losses {
		if loss.Accepted {
			r.notef("%s has an accepted loss of the offsets %d to %d", t.URI, loss.Start, loss.End-1)
			continue
		}
		r.problemf("lost: the offsets %d to %d of %s", loss.Start, loss.End-1, t.URI)
		loss.Accepted = true
		r.notes = append(r.notes, ledger.Range{Key: t.Key, URI: t.URI, Start: loss.End, End: loss.End, Losses: []ledger.Loss{loss}})
	}
}

// checkDamage tells of the segments that landed without their damaged records.
func (r *Report) checkDamage(a archive.Archive, t *ledger.Track) {
	for _, loss := range archive.DamagedIn(t) {
		name := lake.LocalPath(a.URI(t.Key, loss.Start))
		if loss.Accepted {
			r.notef("%s has an accepted loss of damaged records", name)
			continue
		}
		r.problemf("lost: %s: %s", name, a.DescribeDamage(t.Key, loss.Start))
		r.notes = append(r.notes, archive.Accepting(t.Key, loss))
	}
}

// checkArchive goes by the numbers of each receiver's segments, which have no gap and end at its high-water mark.
func (r *Report) checkArchive(context.Context) error {
	a, err := sources.Archive(r.run)
	if err != nil {
		return err
	}
	marks, err := a.ListMarks() // before the segments, so that each marked one has been written by then
	if err != nil {
		return err
	}
	segments, err := a.List(ledger.NewState())
	if err != nil {
		return err
	}
	there, known := archive.Cover(segments), archive.Cover(segments)
	for _, t := range r.snapshot.Sorted(archive.KeyPrefix) {
		known.Add(ledger.Range{Key: t.Key, Start: t.End(), End: t.End()})
		r.checkDamage(a, t)
	}
	for _, m := range marks {
		known.Add(ledger.Range{Key: m.Key, Start: m.Count, End: m.Count})
	}
	for _, receiver := range known.Sorted("") {
		key, landed := receiver.Key, r.snapshot.Tracks[receiver.Key]
		var expired int64
		if landed != nil {
			expired = landed.Expired
		}
		for _, missing := range there.Tracks[key].Gaps(expired, receiver.End()) {
			name := func(numbers [2]int64) string {
				return lake.LocalPath(a.URI(key, numbers[0])) + ": " + archive.Stretch(numbers)
			}
			lost := landed.Gaps(missing[0], missing[1])
			for _, gap := range lost {
				if r.isNewLoss(key, key, landed, gap) {
					r.problemf("lost: %s gone from the archive, and had not landed", name(gap))
				}
			}
			if !slices.Equal(lost, [][2]int64{missing}) {
				r.problemf("%s gone from the archive, and not by retention. What had landed is safe, but has no second copy", name(missing))
				r.notes = append(r.notes, ledger.Range{Key: key, URI: key, Expired: missing[1]})
			}
		}
	}
	r.Files += len(segments)
	return nil
}

// knownFiles lists the files on this machine that the ledger has, and that are still there. One may have grown or been rewritten.
func (r *Report) knownFiles() (paths []string) {
	for _, t := range r.snapshot.Sorted("") {
		if !t.IsFile || t.Gone || !lake.IsLocal(t.URI) {
			continue
		}
		if info, err := os.Stat(lake.LocalPath(t.URI)); err == nil && info.Mode().IsRegular() {
			paths = append(paths, lake.LocalPath(t.URI))
		}
	}
	return paths
}

// checkSources asks the sources for what has yet to land or cannot, and for losses that no run has met so far.
func (r *Report) checkSources(ctx context.Context, in sources.Inputs) error {
	in.Remarks = &source.Remarks{}
	if !in.HasFiles() {
		in.Names = append(slices.Clone(in.Names), r.knownFiles()...)
	}
	survey, err := sources.NewSurvey(r.run, in)
	if err != nil {
		return err
	}
	lags, sourceErrors, err := survey.Lag(ctx, r.snapshot.State)
	r.Lag = append(r.Lag, slices.DeleteFunc(lags, func(l batch.Lag) bool { return l.Amount == 0 })...)
	for _, t := range sourceErrors {
		isTold := func(problem string) bool {
			return strings.HasPrefix(problem, "lost: the offsets") && strings.HasSuffix(problem, t.Source)
		}
		if !t.IsLoss {
			r.problemf("ingest cannot read %s: %s", t.Source, t.Message)
		} else if !slices.ContainsFunc(r.Problems, isTold) {
			r.problemf("lost: %s: %s", t.Source, t.Message)
		}
	}
	for _, source := range in.Remarks.Missing {
		r.notef("%s names no file now", source)
	}
	in.Remarks.Moved = nil // only an ingest decides that
	for _, line := range in.Remarks.Lines() {
		r.notef("%s", line)
	}
	return err
}
