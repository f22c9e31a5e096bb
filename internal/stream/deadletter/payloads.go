package deadletter

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/column"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/lake/tables"
)

// RepairableBytes is how large an oversize record a repair may load, to make it smaller.
const RepairableBytes = 256 << 20

// payloads makes records of dead letters, and reads only the columns that the contract has a use for.
type payloads struct {
	lake    lake.Config
	purpose Purpose
	// limit is how large an oversize record is loaded.
	limit              int64
	needsID, needsMeta bool

	// What the last row had, which the next most likely shares.
	origin batch.Origin
	schema string
	group  *failure.Diagnosis
	groups map[string]*failure.Diagnosis
}

func newPayloads(c *contract.Contract, config lake.Config, purpose Purpose) payloads {
	p := payloads{
		lake: config, purpose: purpose, limit: int64(c.MaxRecordBytes), needsID: c.Lineage,
		group: &failure.Diagnosis{}, groups: map[string]*failure.Diagnosis{},
		// The events of a wrapper that now opens inherit it, and headers may have a schema's id or a part of the event.
		needsMeta: c.Envelope != nil || c.Registry != "" || c.Format == contract.CloudEventsFormat ||
			slices.ContainsFunc(c.AllFields(), func(f contract.Field) bool { return f.Meta != "" }),
	}
	if purpose == ForRepair {
		p.limit = max(p.limit, RepairableBytes)
	}
	return p
}

func (p *payloads) columns() []int {
	columns := []int{tables.ErrorType, tables.Fingerprint, tables.Route}
	if p.purpose == ForDiscard {
		return columns
	}
	if p.needsID {
		columns = append(columns, tables.ID)
	}
	if p.needsMeta {
		columns = append(columns, tables.SourceTime, tables.Key, tables.Headers, tables.Wrapper)
	}
	return append(columns, tables.Payload, tables.PayloadBytes, tables.PayloadRef, tables.Source, tables.SourceKey,
		tables.SourceOffset, tables.EventIndex, tables.Unwrapped, tables.WriterSchema)
}

// add appends a row's record to out, and its number to replay.
func (p *payloads) add(v []*column.Vector, row int, number int64, out *batch.Records, replay *batch.Replay) error {
	if fingerprint := v[tables.Fingerprint].Bytes(row); string(fingerprint) != p.group.Fingerprint {
		if p.group = p.groups[string(fingerprint)]; p.group == nil {
			p.group = &failure.Diagnosis{Type: failure.Type(v[tables.ErrorType].Bytes(row)), Fingerprint: string(fingerprint)}
			p.group.Route = string(v[tables.Route].Bytes(row))
			p.groups[p.group.Fingerprint] = p.group
		}
	}
	picked := batch.Picked{Row: number, Group: p.group}
	if p.purpose == ForDiscard {
		out.Add(nil, p.origin, 0, nil)
		replay.Picked = append(replay.Picked, picked)
		return nil
	}
	payload := v[tables.Payload].Bytes(row)
	if !v[tables.PayloadBytes].IsNull(row) {
		payload = v[tables.PayloadBytes].Bytes(row)
	}
	var detail *batch.Detail
	if isUnwrapped := v[tables.Unwrapped].Ints[row] != 0; isUnwrapped || p.needsID ||
		p.needsMeta || !v[tables.WriterSchema].IsNull(row) || !v[tables.PayloadRef].IsNull(row) {
		detail = &batch.Detail{Unwrapped: isUnwrapped, EventIndex: failure.NoIndex}
		if !v[tables.EventIndex].IsNull(row) {
			detail.EventIndex = int(v[tables.EventIndex].Ints[row])
		}
		if p.needsID {
			detail.ID = string(v[tables.ID].Bytes(row))
		}
		if p.needsMeta {
			detail.Meta = MetaAt(v, row).Clone()
			detail.Wrapper = string(v[tables.Wrapper].Bytes(row))
		}
		p.schema = tables.TextAt(v[tables.WriterSchema], row, p.schema)
		detail.WriterSchema = p.schema
	}
	if !v[tables.PayloadRef].IsNull(row) {
		ref := string(v[tables.PayloadRef].Bytes(row))
		switch whole, err := p.loadOversize(ref); {
		case errors.Is(err, fs.ErrNotExist):
			replay.Passed = append(replay.Passed, batch.Passed{Picked: picked, Why: "the file in payload_ref is gone"})
			return nil
		case err != nil:
			return fmt.Errorf("cannot read the payload of a dead letter: %w", err)
		case whole == nil:
			detail.Oversize = &batch.Oversize{Ref: ref}
		default:
			payload = whole
		}
	}
	p.origin.URI, p.origin.Key = tables.TextAt(v[tables.Source], row, p.origin.URI), tables.TextAt(v[tables.SourceKey], row, p.origin.Key)
	out.Add(payload, p.origin, v[tables.SourceOffset].Ints[row], detail)
	replay.Picked = append(replay.Picked, picked)
	return nil
}

// loadOversize returns an oversize record's bytes, or nil if they are still too many.
func (p *payloads) loadOversize(uri string) ([]byte, error) {
	storage, err := p.lake.StorageAt(uri)
	if err != nil {
		return nil, err
	}
	size, err := lake.Size(storage, uri)
	if err != nil || size > p.limit {
		return nil, err
	}
	file, err := storage.Open(uri)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	whole := make([]byte, size)
	_, err = io.ReadFull(file, whole)
	return whole, err
}
