package alert

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/zeebo/xxh3"

	"github.com/sluice/sluice/internal/batch"
)

// UnreadKey is a key of the events that no field reads.
type UnreadKey struct {
	Path      string    `json:"path"`
	LooksLike string    `json:"looks_like,omitempty"`
	First     time.Time `json:"first_seen"`
}

func (k UnreadKey) String() string { return k.Path }

// withoutKeys returns the memory as it may be stored. A key may name a person, and no erasure looks there.
func (m memory) withoutKeys() memory {
	m.Outbox = slices.Clone(m.Outbox)
	for i := range m.Outbox {
		m.Outbox[i].Keys = nil
	}
	return m
}

// rememberedKeys is more than a stream keeps, so that none of those is announced twice.
const rememberedKeys = 2 * batch.MaxDriftPaths

func (j *judge) seeKeys(s Observation) {
	if !j.rules.NewKey {
		j.KnownKeys = nil
		return
	}
	if s.UnreadKeys == nil {
		return
	}
	if j.KnownKeys == nil {
		j.KnownKeys, j.skipsOldKeys = []uint64{}, true
	}
	var fresh []UnreadKey
	for _, k := range s.UnreadKeys {
		switch hash := xxh3.HashString(k.Path); {
		case slices.Contains(j.KnownKeys, hash):
		case j.skipsOldKeys && k.First.Before(j.began):
			j.KnownKeys = append(j.KnownKeys, hash)
		default:
			fresh = append(fresh, k)
		}
	}
	j.announcedKeys = slices.DeleteFunc(j.announcedKeys, func(t time.Time) bool { return s.Now.Sub(t) >= announcementPeriod })
	if fresh == nil || len(j.announcedKeys) >= announcements {
		return
	}
	summary := "events have " + english.Plural(len(fresh), "new key", "") + " that no field reads"
	for _, k := range fresh {
		j.KnownKeys = append(j.KnownKeys, xxh3.HashString(k.Path))
	}
	if i := slices.IndexFunc(fresh, func(k UnreadKey) bool { return k.LooksLike != "" }); i >= 0 {
		summary += fmt.Sprintf("; the key of the field %s looks renamed", fresh[i].LooksLike)
	}
	j.KnownKeys, j.announcedKeys = j.KnownKeys[max(0, len(j.KnownKeys)-rememberedKeys):], append(j.announcedKeys, s.Now)
	j.tell(s, Message{Alert: NewKey, Summary: summary, Keys: fresh[:min(len(fresh), listed)]}, Firing, s.Now)
}
