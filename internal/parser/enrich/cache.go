package enrich

import (
	"sync"
	"time"
)

// cache keeps answers in two generations. When the young one has half of the bytes, the old one is dropped, and with it
// what nobody has asked for since.
type cache struct {
	ttl      time.Duration
	maxBytes int

	mu         sync.Mutex
	young, old map[cacheKey]cached
	youngBytes int
}

// cacheKey has the run, so that a replay from the console does not get the misses of an earlier one.
type cacheKey struct{ run, key string }

type cached struct {
	Answer
	expires time.Time
}

// entryOverhead is about what an entry takes beside its key and answer.
const entryOverhead = 200

func (c *cache) get(key cacheKey) (Answer, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, isYoung := c.young[key]
	if !isYoung {
		entry = c.old[key]
	}
	if !time.Now().Before(entry.expires) {
		return Answer{}, false
	}
	if !isYoung {
		c.add(key, entry)
	}
	return entry.Answer, true
}

func (c *cache) put(key cacheKey, a Answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.add(key, cached{a, time.Now().Add(c.ttl)})
}

func (c *cache) add(key cacheKey, entry cached) {
	size := entryOverhead + len(key.key) + cap(entry.JSON)
	if size > c.maxBytes/2 {
		return
	}
	if c.young == nil || c.youngBytes+size > c.maxBytes/2 {
		c.old, c.young, c.youngBytes = c.young, map[cacheKey]cached{}, 0
	}
	c.young[key] = entry
	c.youngBytes += size
}
