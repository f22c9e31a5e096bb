package enrich

import (
	"encoding/json"
	"math"
	"net/netip"
	"strconv"
	"time"

	"github.com/oschwald/maxminddb-golang/v2"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
)

// networks is a file in MaxMind's format.
type networks struct {
	reader *maxminddb.Reader
	// records are cached by their place in the file, since many addresses share one.
	records *cache
}

var damaged = Answer{Code: failure.CodeSyntax, Message: "the file's record for this address cannot be read"}

// readNetworks takes bytes, and does not map the file: a mapped one that is overwritten kills the process.
func readNetworks(spec *contract.Lookup, data []byte) (table, error) {
	reader, err := maxminddb.OpenBytes(data)
	if err != nil {
		return nil, mistakef(spec.Line, "%s is not in MaxMind's format (.mmdb)", spec.MaxMind)
	}
	return networks{reader, &cache{ttl: math.MaxInt32 * time.Second, maxBytes: spec.CacheBytes}}, nil
}

func (n networks) find(key []byte) Answer {
	address, err := netip.ParseAddr(string(key))
	if address = address.Unmap(); err != nil || address.Is6() && n.reader.Metadata.IPVersion == 4 {
		return Answer{}
	}
	result := n.reader.Lookup(address)
	if result.Err() != nil {
		return damaged
	} else if !result.Found() {
		return Answer{}
	}
	place := cacheKey{key: strconv.FormatUint(uint64(result.Offset()), 36)}
	a, ok := n.records.get(place)
	if !ok {
		var record any
		if err = result.Decode(&record); err == nil {
			a.JSON, err = json.Marshal(record)
		}
		if err != nil {
			a = damaged
		}
		n.records.put(place, a)
	}
	return a
}
