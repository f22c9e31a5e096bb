// Package resources holds what the steps of one run share within a process, such as connections and caches.
//
// Beam makes each DoFn anew from its serialized fields, so a DoFn finds these by the name of its run.
// A command closes them with its stream. In a cluster's worker, and in a pipeline of the library, they last as long as the process.
package resources

import (
	"errors"
	"sync"
)

type slot struct {
	mu     sync.Mutex
	value  any
	isOpen bool
	close  func() error
}

var registry = struct {
	sync.Mutex
	byRun map[string]map[string]*slot
}{byRun: map[string]map[string]*slot{}}

// Shared returns a run's resource of a name, and opens it if the run has none. An error is not remembered.
// Close calls release, which may be nil. Without a run, nothing is shared or closed.
func Shared[T any](run, name string, open func() (T, error), release func(T) error) (T, error) {
	if run == "" {
		return open()
	}
	s := slotOf(run, name)
	s.mu.Lock() // a service that hangs holds up only those who need it
	defer s.mu.Unlock()
	if s.isOpen {
		return s.value.(T), nil
	}
	value, err := open()
	if err != nil {
		return value, err
	}
	s.value, s.isOpen = value, true
	if release != nil {
		s.close = func() error { return release(value) }
	}
	return value, nil
}

func slotOf(run, name string) *slot {
	registry.Lock()
	defer registry.Unlock()
	if registry.byRun[run] == nil {
		registry.byRun[run] = map[string]*slot{}
	}
	if registry.byRun[run][name] == nil {
		registry.byRun[run][name] = &slot{}
	}
	return registry.byRun[run][name]
}

// Close closes and forgets all that a run has opened.
func Close(run string) (err error) {
	registry.Lock()
	slots := registry.byRun[run]
	delete(registry.byRun, run)
	registry.Unlock()
	for _, s := range slots {
		s.mu.Lock()
		if s.close != nil {
			err = errors.Join(err, s.close())
		}
		s.mu.Unlock()
	}
	return err
}
