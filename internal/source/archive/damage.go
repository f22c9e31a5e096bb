package archive

import (
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/source/framing"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Damage says which records of a segment cannot be read. All its other records are sound.
type Damage struct {
	// stretches counts the damaged ones. The first begins at byte start, and the last ends before end.
	stretches  int
	start, end int64
	// sound counts the records that were read. Of those, before precedes all damage, and after follows it.
	sound         int
	before, after neighbour
}

// neighbour is a sound record next to damage. It tells a sender what to send again.
type neighbour struct {
	exists bool
	offset int64
	time   time.Time
}

func (n neighbour) String() string {
	if n.time.IsZero() {
		return fmt.Sprintf("the one at offset %d", n.offset)
	}
	return fmt.Sprintf("the one at offset %d (%s)", n.offset, n.time.Format(time.RFC3339Nano))
}

func (d *Damage) noteSound(one *batch.Records) {
	d.sound++
	record := neighbour{exists: true, offset: one.Items[0].Offset}
	if len(one.Details) > 0 {
		record.time = one.Details[0].SourceTime
	}
	if d.stretches == 0 {
		d.before = record
	} else if !d.after.exists {
		d.after = record
	}
}

func (d *Damage) noteDamaged(p piece) {
	if d.stretches == 0 {
		d.start = p.start
	}
	d.stretches++
	d.end = p.start + int64(len(p.stored))
	d.after = neighbour{}
}

func (d *Damage) Error() string {
	if d.sound == 0 {
		return "it is damaged, and all its records are lost"
	}
	text := fmt.Sprintf("it is damaged within its bytes %d to %d, and records are lost", d.start, d.end-1)
	switch {
	case d.before.exists && d.after.exists:
		text += fmt.Sprintf(" between %s and %s", d.before, d.after)
	case d.before.exists:
		text += fmt.Sprintf(" after %s", d.before)
	case d.after.exists:
		text += fmt.Sprintf(" before %s", d.after)
	}
	return fmt.Sprintf("%s; the other %d are sound", text, d.sound)
}

// Unwrap makes damage one of the things that no retry cures.
func (d *Damage) Unwrap() error { return &framing.Unreadable{Why: d.Error()} }

func isDamage(err error) bool { return errors.As(err, new(*Damage)) }

// DamagedIn returns a loss for each of a receiver's segments that landed without its damaged records.
func DamagedIn(t *ledger.Track) (losses []ledger.Loss) {
	for _, loss := range t.Losses {
		if t.Gaps(loss.Start, loss.End) == nil { // any other loss is of segments that never landed
			losses = append(losses, loss)
		}
	}
	return losses
}

// Accepting returns the range that records a receiver's loss as accepted.
func Accepting(key string, loss ledger.Loss) ledger.Range {
	loss.Accepted = true
	return ledger.Range{Key: key, URI: key, Start: loss.End, End: loss.End, Losses: []ledger.Loss{loss}}
}

func acceptDamage(state *ledger.State) (accepted []ledger.Range) {
	for _, t := range state.Sorted(KeyPrefix) {
		for _, loss := range DamagedIn(t) {
			if !loss.Accepted {
				accepted = append(accepted, Accepting(t.Key, loss))
			}
		}
	}
	return accepted
}

// DescribeDamage reads a segment that landed with a loss, to say which records that took.
func (a Archive) DescribeDamage(key string, number int64) string {
	err := each(a.Storage, a.URI(key, number), func(string, *batch.Records) error { return nil })
	if isDamage(err) {
		return err.Error()
	}
	return "it was damaged when it landed, and only its sound records did"
}
