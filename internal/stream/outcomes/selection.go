package outcomes

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"slices"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/lake"
)

// Selection is the events whose rows a backfill replaces. It has no payload. Once sorted, it is safe for concurrent use.
type Selection struct {
	// Events is by the key of their source.
	Events map[string][]Selected
	// Pasts has the repairs of those that were dead letters.
	Pasts map[Place][]batch.Past
}

// Selected is an event of a source.
type Selected struct {
	Offset int64
	batch.Landing
}

// Place says where a record is in its source.
type Place struct {
	Key    string
	Offset int64
}

// NewSelection returns one of no event.
func NewSelection() *Selection {
	return &Selection{Events: map[string][]Selected{}, Pasts: map[Place][]batch.Past{}}
}

// Add takes an event of a record that has its past.
func (s *Selection) Add(b *batch.Records, r batch.Record, landing batch.Landing) {
	key := b.Origins[r.Origin].Key
	s.Events[key] = append(s.Events[key], Selected{r.Offset, landing})
	if r.Detail != 0 && b.Details[r.Detail-1].Past != nil {
		s.Pasts[Place{key, r.Offset}] = slices.Clone(b.Details[r.Detail-1].Past)
	}
}

// Save sorts it, and writes it where workers can read it.
func (s *Selection) Save(storage lake.Storage, uri string) error {
	for _, events := range s.Events {
		slices.SortFunc(events, func(a, b Selected) int { return cmp.Or(cmp.Compare(a.Offset, b.Offset), a.Index-b.Index) })
	}
	var out bytes.Buffer
	if err := gob.NewEncoder(&out).Encode(s); err != nil {
		return err
	}
	return storage.WriteFile(uri, out.Bytes())
}

// LoadSelection reads what Save wrote.
func LoadSelection(storage lake.Storage, uri string) (*Selection, error) {
	content, err := lake.ReadFile(storage, uri)
	s := NewSelection()
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(content)).Decode(s)
	}
	return s, err
}

// Apply leaves a batch with the selected records, each with its past. It changes no memory that the batch shares.
func (s *Selection) Apply(b *batch.Records) {
	var items []batch.Record
	var details []batch.Detail
	var events []Selected
	origin, last := int32(-1), int64(0)
	for _, r := range b.Items {
		key := b.Origins[r.Origin].Key
		if r.Origin != origin || r.Offset < last { // else the search goes on from the last record's place
			events = s.Events[key]
			at, _ := slices.BinarySearchFunc(events, r.Offset, func(e Selected, offset int64) int { return cmp.Compare(e.Offset, offset) })
			events = events[at:]
		}
		origin, last = r.Origin, r.Offset
		var only []batch.Landing
		for ; len(events) > 0 && events[0].Offset <= r.Offset; events = events[1:] {
			if events[0].Offset == r.Offset {
				only = append(only, events[0].Landing)
			}
		}
		if only != nil {
			detail := cmp.Or(b.DetailOf(r), &batch.Detail{})
			detail.Only, detail.Past = only, s.Pasts[Place{key, r.Offset}]
			details = append(details, *detail)
			r.Detail = int32(len(details))
			items = append(items, r)
		}
	}
	b.Items, b.Details = items, details
}
