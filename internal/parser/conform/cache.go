package conform

import (
	"maps"
	"time"
)

const (
	// missLife is how long it is believed that a schema is lacking. One that is there never changes.
	missLife = time.Second
	// maxCached bounds a cache when events make up names.
	maxCached = 2000
)

// cache remembers what was found for good, and what was not for a moment.
type cache[T any] struct {
	entries map[string]cached[T]
}

type cached[T any] struct {
	value T
	// until is zero for what was found.
	until time.Time
}

func (c *cache[T]) get(key string) (value T, ok bool) {
	entry, ok := c.entries[key]
	return entry.value, ok && (entry.until.IsZero() || time.Now().Before(entry.until))
}

func (c *cache[T]) put(key string, value T, isMiss bool) {
	if len(c.entries) >= maxCached { // misses go first, so that made-up names do not cost the real ones
		maps.DeleteFunc(c.entries, func(_ string, entry cached[T]) bool { return !entry.until.IsZero() })
	}
	if c.entries == nil || len(c.entries) >= maxCached {
		c.entries = map[string]cached[T]{}
	}
	entry := cached[T]{value: value}
	if isMiss {
		entry.until = time.Now().Add(missLife)
	}
	c.entries[key] = entry
}
