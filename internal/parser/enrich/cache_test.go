package enrich

import (
	"strconv"
	"testing"
	"time"
)

func TestTheCacheIsBoundedAndKeepsWhatIsUsed(t *testing.T) {
	c, used := &cache{ttl: time.Hour, maxBytes: 100 * entryOverhead}, cacheKey{key: "used"}
	c.put(used, Answer{})
	for n := range 1000 {
		c.put(cacheKey{key: strconv.Itoa(n)}, Answer{})
		if _, ok := c.get(used); !ok || len(c.young)+len(c.old) > 100 {
			t.Fatalf("after %d keys it has %d, and the used one: %t", n, len(c.young)+len(c.old), ok)
		}
	}
	c.ttl = -time.Second
	c.put(used, Answer{})
	if _, ok := c.get(used); ok {
		t.Fatal("an answer outlived its ttl")
	}
}
