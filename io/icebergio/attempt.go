package icebergio

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/sluice/sluice/internal/base/fault"
	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/stream"
)

// attempt is a writer's work on the attempt in hand. A runner hands a writer
// one attempt's batches in a row; if it does not, the receipt is incomplete.
type attempt struct {
	stream.Receipt
	inOrder bool
}

// take calls write for a batch, unless the attempt has failed. It first calls drop if the batch begins another attempt.
func (a *attempt) take(stamp batch.Stamp, drop func(), write func() error) {
	if stamp.Attempt != a.Attempt {
		drop()
		*a = attempt{Receipt: stream.Receipt{Attempt: stamp.Attempt, Began: time.Now()}, inOrder: true}
	}
	a.inOrder = a.inOrder && stamp.Seq == a.Batches
	if a.inOrder {
		a.Batches++
	}
	a.Report.Error = cmp.Or(a.Report.Error, stamp.Abort)
	if a.inOrder && a.Report.Error == nil {
		a.Report.Error = fault.From(write())
	}
}

// end emits a writer's receipt after the attempt's last batch. All receipts have one key, so that one step gets them all.
func (a *attempt) end(writer string, stamp batch.Stamp, drop func(), emit func(int, []byte)) error {
	if !stamp.Last() {
		return nil
	}
	drop()
	a.Writer, a.Complete = writer, a.inOrder
	encoded, err := json.Marshal(a.Receipt)
	if err == nil {
		emit(0, encoded)
	}
	*a = attempt{}
	return err
}

// groupCounter counts a batch's failures by their diagnoses, which failures of one kind share.
type groupCounter struct {
	all    []batch.Group
	places map[*failure.Diagnosis]int
	last   *failure.Diagnosis
	place  int
}

func (c *groupCounter) add(d *failure.Diagnosis, source string, offset int64) {
	if d != c.last {
		place, isKnown := c.places[d]
		if !isKnown {
			if c.places == nil {
				c.places = map[*failure.Diagnosis]int{}
			}
			place, c.places[d] = len(c.all), len(c.all)
			c.all = append(c.all, batch.Group{
				Fingerprint: d.Fingerprint, Type: d.Type, Message: d.Message, Route: d.Route, Source: source, Offset: offset,
			})
		}
		c.last, c.place = d, place
	}
	c.all[c.place].Count++
}
