package fileio

import (
	"cmp"
	"os"
	"slices"
	"time"
)

// A listing costs a system call for each file, so a follower of many files does not make one for each commit. In between,
// it looks only at the files and folders that changed last, which are the likeliest to change again.
const (
	// Up to alwaysListed files and folders are listed for each plan.
	alwaysListed = 1000
	// watched is how many files, and how many folders, are looked at in between.
	watched = 100
	// The next listing is due after a pause for each file or object, which keeps listing to about 2% of a core.
	pausePerFile, pausePerObject, longestPause = 250 * time.Microsecond, time.Millisecond, time.Minute
)

// idle is a listing in which there was nothing to do. Its zero value is never current.
type idle struct {
	until  time.Time
	latest []file
}

func idleAfter(l *listing, now time.Time) idle {
	if len(l.files)+len(l.folders)+l.passedOver.Count <= alwaysListed {
		return idle{}
	}
	pause := time.Duration(len(l.folders)+l.passedOver.Count) * pausePerFile
	for i := range l.files {
		if l.files[i].store != nil {
			pause += pausePerObject
		} else {
			pause += pausePerFile
		}
	}
	return idle{until: now.Add(min(pause, longestPause)), latest: slices.Concat(changedLast(l.files), changedLast(l.folders))}
}

// changedLast returns the local files that changed last.
func changedLast(files []file) (latest []file) {
	times := make([]int64, len(files))
	for i := range files {
		times[i] = files[i].Stat.ChangeTime
	}
	slices.Sort(times)
	for _, f := range slices.Backward(files) {
		if f.store == nil && f.Stat.ChangeTime >= times[max(0, len(times)-watched)] {
			latest = append(latest, f)
		}
	}
	slices.SortStableFunc(latest, func(a, b file) int { return cmp.Compare(b.Stat.ChangeTime, a.Stat.ChangeTime) })
	return slices.Clone(latest[:min(len(latest), watched)])
}

// isCurrent reports whether the listing may still stand for the sources.
func (i idle) isCurrent(now time.Time) bool {
	return now.Before(i.until) && !slices.ContainsFunc(i.latest, func(f file) bool {
		path := pathOf(f.URI)
		info, err := os.Stat(path)
		return err != nil || fileOf(path, info) != f
	})
}
