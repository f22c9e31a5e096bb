package kafkaio

import (
	"context"
	"encoding/json"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// fromCopies returns parts for as much of some stretches of a partition as the archive has, and the rest.
func fromCopies(copies archive.Copies, key string, stretches [][2]int64) (parts []part, rest [][2]int64, err error) {
	if len(stretches) == 0 {
		return nil, nil, nil
	}
	all, err := copies.List(key)
	for _, stretch := range stretches {
		at, end := stretch[0], stretch[1]
		for _, c := range all {
			if c.End <= at || c.Start >= end || at == end || c.Start == c.End {
				continue
			}
			if c.Start > at {
				rest, at = append(rest, [2]int64{at, c.Start}), c.Start
			}
			parts, at = append(parts, part{Key: key, Start: at, End: min(c.End, end), Copy: c.URI}), min(c.End, end)
		}
		if at < end {
			rest = append(rest, [2]int64{at, end})
		}
	}
	return parts, rest, err
}

// Copier adds what a topic has to the archive, and lands nothing.
type Copier struct {
	Planner
	// Reached is what is landed or copied. A nil one begins after the archive's last copies.
	Reached *ledger.State
}

// Copy takes one round, and returns its records' number.
func (c *Copier) Copy(ctx context.Context) (records int64, sourceErrors []batch.SourceError, err error) {
	if c.Reached == nil {
		copies, err := c.Copies.List("")
		if err != nil {
			return 0, nil, err
		}
		for i := range copies {
			copies[i].Start = 0 // a gap between them was reported when it was met
		}
		c.Reached = ledger.NewState()
		archive.AddCopies(c.Reached, copies)
	}
	plan, err := c.Plan(ctx, c.Reached)
	units, sourceErrors := plan.Units, plan.Errors
	reader := readFn{Options: c.Reading}
	reader.Options.Copy, reader.Options.Limit.Folder = true, ""
	for i := 0; i < len(units) && err == nil; i++ {
		var claim ledger.Claim
		before := records
		reader.ProcessElement(ctx, units[i], func(b batch.Records) {
			records += int64(len(b.Items))
			if b.Last() {
				err = json.Unmarshal(b.Claim, &claim)
			}
		})
		if claim.Error != nil {
			return before, sourceErrors, claim.Error
		}
		for _, r := range claim.Ranges {
			if r.IsStart && err == nil {
				err = c.Copies.Save(ledger.Range{Key: r.Key, URI: r.URI, Start: r.End, End: r.End}, &archive.Draft{})
			}
		}
		c.hasMore = c.hasMore || claim.Stale
		if err == nil && !claim.Stale {
			c.Reached.Add(claim.Ranges...)
		}
	}
	return records, sourceErrors, err
}
