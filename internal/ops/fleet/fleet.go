// Package fleet keeps a follower running for each contract in some files and folders, as those change.
package fleet

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/contract"
)

const (
	scanEvery = 3 * time.Second
	// settleFor is how long a change must last before it counts, so that a file which is being saved does not.
	settleFor = 300 * time.Millisecond
)

// Host is what a Fleet needs done for a stream.
type Host interface {
	// Check says why a contract cannot run. An outage means that it has found no mistake, but could not look for all.
	Check(ctx context.Context, c *contract.Contract) error
	// Follow returns once stop is closed and the last commit is made, or with an error.
	Follow(ctx context.Context, c *contract.Contract, stop <-chan struct{}) error
	// Release frees what the host keeps for a file from one follower to the next, but for what a contract needs. That may be nil.
	Release(file string, except *contract.Contract)
}

// Fleet is the streams of one process.
type Fleet struct {
	Paths []string
	Host  Host

	// seen is the last scan that took effect, and members has a member for each of its files.
	seen    scan
	members map[string]*member
	running sync.WaitGroup

	mu sync.Mutex
	// problems says, by file, why its contract is not the one that runs. owners has the file of each running stream, by its name.
	problems, owners map[string]string
	lastErrors       error
}

// Run follows until stop is closed, and looks at the paths at once whenever reload has a signal.
// It returns the errors with which followers ended then.
func (f *Fleet) Run(ctx context.Context, stop <-chan struct{}, reload <-chan os.Signal) error {
	f.members = map[string]*member{}
	f.mu.Lock()
	f.problems, f.owners = map[string]string{}, map[string]string{}
	f.mu.Unlock()
	first, err := scanPaths(f.Paths)
	if err != nil {
		return err
	}
	if len(first) == 0 {
		slog.WarnContext(ctx, "there is no contract yet; a .yaml file that is added will be followed")
	}
	f.apply(ctx, first)
	ticker := time.NewTicker(scanEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			f.rescan(ctx)
		case <-reload:
			f.rescan(ctx)
		case <-stop:
			for _, m := range f.members {
				m.isLast.Store(true)
			}
			f.apply(ctx, nil)
			f.running.Wait()
			return f.lastErrors
		}
	}
}

func (f *Fleet) rescan(ctx context.Context) {
	now, err := scanPaths(f.Paths)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		slog.WarnContext(ctx, "cannot look for contracts; the streams go on as they are", "error", err)
		return
	}
	if now.equals(f.seen) {
		return
	}
	time.Sleep(settleFor)
	again, _ := scanPaths(f.Paths) // an error makes it differ
	for file := range maps.Keys(now.union(again, f.seen)) {
		if !now.agreesOn(file, again) {
			now.copyFrom(f.seen, file) // the next scan has another look
		}
	}
	f.apply(ctx, now)
}

func (f *Fleet) apply(ctx context.Context, now scan) {
	var leaving []chan struct{}
	for file, m := range f.members {
		if _, isThere := now[file]; !isThere {
			close(m.removed)
			leaving = append(leaving, m.retired)
			delete(f.members, file)
		}
	}
	for _, file := range slices.Sorted(maps.Keys(now)) {
		m := f.members[file]
		if m == nil {
			m = &member{Fleet: f, file: file, versions: make(chan version, 1), removed: make(chan struct{}), retired: make(chan struct{})}
			f.members[file] = m
			f.running.Go(func() {
				defer close(m.retired)
				for _, retired := range leaving { // one may be this file under its old name, with its stream and its port
					<-retired
				}
				m.run(ctx)
			})
		}
		if !now.agreesOn(file, f.seen) {
			m.offer(now[file])
		}
	}
	f.seen = now
}

// Contracts reports, for each file, whether its contract is the one that runs.
func (f *Fleet) Contracts() map[string]bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	isRunning := map[string]bool{}
	for file, problem := range f.problems {
		isRunning[file] = problem == ""
	}
	return isRunning
}

// Streams returns the file of each running stream by its name, and the problem of each file whose contract is not the one that runs.
func (f *Fleet) Streams() (files, problems map[string]string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	problems = maps.Clone(f.problems)
	maps.DeleteFunc(problems, func(_, problem string) bool { return problem == "" })
	return maps.Clone(f.owners), problems
}

// note logs a file's problem, unless that is no news. With nil, it has none.
func (f *Fleet) note(ctx context.Context, file string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	problem := ""
	if err != nil {
		problem = err.Error()
	}
	if problem != "" && problem != f.problems[file] {
		slog.ErrorContext(ctx, "cannot run the contract "+file, "error", problem)
	}
	f.problems[file] = problem
}

// claim makes a file the owner of a stream's name, unless another is.
func (f *Fleet) claim(name, file string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if owner := f.owners[name]; owner != "" && owner != file {
		return fault.Usagef("%s names the stream %s too", owner, name)
	}
	f.owners[name] = file
	return nil
}

func (f *Fleet) disown(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.owners, name)
}
