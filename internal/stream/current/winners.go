package current

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/sluice/sluice/internal/lake"
)

// winner is what the index has of a key. Each part is a maximum, so facts may come in any order, and more than once.
type winner struct {
	version
	// tombstone is the place of the key's last, which deletes it unless the version came later.
	tombstone []byte
	// ref is the fact, among the files of the election that has this number.
	election uint64
	ref
	exists bool
}

func (w *winner) isAlive() bool {
	return w.exists && (len(w.tombstone) == 0 || bytes.Compare(w.Place, w.tombstone) > 0)
}

func (w *winner) encode(out []byte) []byte {
	exists := uint64(0)
	if w.exists {
		exists = 1
	}
	for _, n := range [...]uint64{exists, w.election, uint64(w.file), uint64(w.row), uint64(len(w.Order)), uint64(len(w.tombstone))} {
		out = binary.AppendUvarint(out, n)
	}
	return append(append(append(out, w.Order...), w.tombstone...), w.Place...)
}

func decodeWinner(item []byte) winner {
	if item == nil {
		return winner{}
	}
	var n [6]uint64
	for i := range n {
		var size int
		n[i], size = binary.Uvarint(item)
		item = item[size:]
	}
	return winner{
		version: version{item[:n[4]], item[n[4]+n[5]:]}, tombstone: item[n[4]:][:n[5]],
		election: n[1], ref: ref{uint32(n[2]), uint32(n[3])}, exists: n[0] == 1,
	}
}

// ballot is a change that waits to be compared with the index. It has no pointers, so the garbage collector passes it over.
type ballot struct {
	key key
	ref
	start                  uint32
	orderBytes, placeBytes uint32
	op                     byte
}

// ballotBytes bounds the changes that are sorted in memory, so that the index is read in the order of its keys.
const ballotBytes = 48 << 20

// election finds which facts of some files are the latest of their keys, and takes them into the index.
type election struct {
	*view
	shelf *shelf
	tasks []lake.Task
	// truncate is the mirror's last, or nil.
	truncate *version
	// see, if set, is told of each change, and replace of each key whose row is outdated.
	see     func(*change) error
	replace func(locations cursor, k key) error

	// elected has the rows of each file that have won.
	elected []*roaring.Bitmap
	number  uint64
	ballots []ballot
	texts   []byte
}

func (e *election) run(ctx context.Context) error {
	e.number = rand.Uint64() | 1
	for range e.tasks {
		e.elected = append(e.elected, roaring.New())
	}
	err := e.eachChange(ctx, e.tasks, func(c *change) error {
		if e.see != nil {
			if err := e.see(c); err != nil {
				return err
			}
		}
		if c.op == opTruncate || e.truncate != nil && !e.isAfter(c.version, *e.truncate) {
			return nil
		}
		e.ballots = append(e.ballots, ballot{c.key, c.ref, uint32(len(e.texts)), uint32(len(c.Order)), uint32(len(c.Place)), c.op})
		const ballotSize = 40
		if e.texts = append(append(e.texts, c.Order...), c.Place...); len(e.texts)+ballotSize*len(e.ballots) < ballotBytes {
			return nil
		}
		return e.count()
	})
	if err == nil {
		err = e.count()
	}
	e.ballots, e.texts = nil, nil
	return err
}

// count takes the waiting changes into the index.
func (e *election) count() (err error) {
	slices.SortFunc(e.ballots, func(a, b ballot) int {
		if a.key.Hi != b.key.Hi {
			return cmp.Compare(a.key.Hi, b.key.Hi)
		}
		return cmp.Or(cmp.Compare(a.key.Lo, b.key.Lo), cmp.Compare(a.start, b.start))
	})
	winners, err1 := e.shelf.cursor(winnerItem)
	locations, err2 := e.shelf.cursor(locationItem)
	if err := cmp.Or(err1, err2); err != nil {
		return err
	}
	var item []byte
	for ballots := e.ballots; len(ballots) > 0 && err == nil; {
		n := 1
		for n < len(ballots) && ballots[n].key == ballots[0].key {
			n++
		}
		item, err = e.countKey(winners, locations, ballots[:n], item[:0])
		ballots = ballots[n:]
	}
	e.ballots, e.texts = e.ballots[:0], e.texts[:0]
	return errors.Join(err, winners.Close(), locations.Close(), e.shelf.flush())
}

// countKey takes the changes of one key. It returns the room that it was lent.
func (e *election) countKey(winners, locations cursor, ballots []ballot, room []byte) ([]byte, error) {
	k := ballots[0].key
	item, err := winners.get(k)
	if err != nil {
		return room, err
	}
	before := decodeWinner(item)
	w, hasWon, hasTombstone := before, false, false
	for _, b := range ballots {
		texts := e.texts[b.start:]
		switch own := (version{texts[:b.orderBytes], texts[b.orderBytes:][:b.placeBytes]}); {
		case b.op == opTombstone && bytes.Compare(own.Place, w.tombstone) >= 0:
			w.tombstone, hasTombstone = own.Place, true
		case b.op != opTombstone && (!w.exists || e.isAfter(own, w.version)):
			w.version, w.ref, w.election, w.exists, hasWon = own, b.ref, e.number, true, true
		}
	}
	if !hasWon && !hasTombstone {
		return room, nil
	}
	if before.election == e.number {
		e.elected[before.file].Remove(before.row)
	}
	if w.election == e.number && w.isAlive() {
		e.elected[w.file].Add(w.row)
	}
	if e.replace != nil && (hasWon || !w.isAlive()) {
		err = e.replace(locations, k)
	}
	room = w.encode(room)
	return room, cmp.Or(err, e.shelf.put(winnerItem, k, room))
}
