package erase

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/stream"
	"github.com/sluice/sluice/internal/stream/growth"
)

// Report is what was removed or, in a dry run, would be.
type Report struct {
	// Rows counts the rows erased from the stream's tables, and from the streams that share a fact table with it.
	Rows
	// OtherTables has the counts of its rebuilds and its original, by their fact tables or, with routes, their ledgers.
	OtherTables map[string]*Rows `json:"other_tables"`
	// Archived counts records, and Oversize files.
	Archived int64 `json:"archived_records"`
	Oversize int   `json:"oversize_files"`
	// Snapshots were expired, so that the Files which still had the rows could be deleted.
	Snapshots int `json:"expired_snapshots"`
	Files     int `json:"deleted_files"`
	// NearMatches counts the events that were left, though they have a value somewhere else than in its field. NearPlaces names some.
	NearMatches int64    `json:"near_matches"`
	NearPlaces  []string `json:"near_places"`
	// Unreachable lists the copies that a person must see to.
	Unreachable []string `json:"unreachable"`
}

// Rows counts what left a pair of tables.
type Rows struct {
	Facts       int64 `json:"facts"`
	DeadLetters int64 `json:"dead_letters"`
}

const nearPlacesListed = 20

func newReport() *Report {
	return &Report{OtherTables: map[string]*Rows{}, NearPlaces: []string{}, Unreachable: []string{}}
}

func (r *Report) unreachablef(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.Unreachable, text) {
		r.Unreachable = append(r.Unreachable, text)
	}
}

func (r *Report) noteNear(uri string, offset int64, index int) {
	r.NearMatches++
	if len(r.NearPlaces) == nearPlacesListed {
		return
	}
	text := fmt.Sprintf("offset %d of %s", offset, uri)
	if index != failure.NoIndex {
		text = fmt.Sprintf("index %d of %s", index, text)
	}
	r.NearPlaces = append(r.NearPlaces, text)
}

// listWaiting tells of what was not searched, since it has yet to land from a file or topic.
func (e *erasure) listWaiting(ctx context.Context, m stream.Snapshot) error {
	in := e.inputs
	if e.kin == nil {
		return nil
	} else if e != e.erasures[0] {
		in.Names = e.stream.Contract.Sources
	}
	survey, err := sources.NewSurvey(e.driver, in)
	if err != nil {
		return err
	}
	lags, _, err := survey.Lag(ctx, m.State)
	for i := 0; i < len(lags)-1 && err == nil; i++ { // the last is the archive's
		if lag := lags[i]; lag.Amount > 0 {
			e.unreachablef("%d %s of %s have yet to land, and were not searched; run this again once they have",
				lag.Amount, lag.Unit, lag.Source)
		}
	}
	return err
}

// softDeletes has what a store keeps of a deleted file under its defaults, by the scheme of its URIs.
var softDeletes = map[string]string{
	"gs":    "Cloud Storage's soft delete keeps deleted files, for 7 days unless the bucket says otherwise",
	"abfs":  azureSoftDelete,
	"abfss": azureSoftDelete,
}

const azureSoftDelete = "Azure's soft delete, where it is on, keeps deleted files for the account's retention period"

func (e *erasure) listOthers(_ context.Context, m stream.Snapshot) error {
	c := e.stream.Contract
	if c.DeadLetterTopic != "" && e.rows.DeadLetters > 0 {
		e.unreachablef("%s has a copy of each dead letter, until its retention ends", c.DeadLetterTopic)
	}
	for _, source := range slices.Concat(c.Sources, e.inputs.Names) {
		if sources.IsSubscription(source) {
			e.unreachablef("%s may keep messages, if it or its topic retains them", source)
		}
	}
	for _, location := range append(e.stream.Locations(), e.stream.Spec().Lake.Warehouse) {
		if scheme, _, _ := strings.Cut(location, ":"); softDeletes[scheme] != "" {
			e.unreachablef("%s", softDeletes[scheme])
		}
	}
	if !m.HasTables() {
		return nil
	}
	for _, other := range e.stream.OthersIn(m.Letters) {
		if !slices.ContainsFunc(e.erasures, func(each *erasure) bool { return each.stream.Contract.Ledger() == other.Ledger }) {
			e.unreachablef("the dead letters in %s of the stream %s, which has a fact table of its own; erase with its contract too",
				m.Letters.Name, other.Stream)
		}
	}
	for _, a := range m.History.Actions {
		if e.subject.IsIn(strings.Join(a.Command, " ")) {
			e.unreachablef("the ledger's history, and the resolutions of its dead letters, have the repair or reason of the run %s", a.Run)
		}
	}
	versions, err := e.stream.KeptContracts(m)
	for _, kept := range versions {
		if e.subject.IsIn(string(kept.Encode())) {
			e.unreachablef("version %s of the contract, which %s keeps in its folder _contracts, has the value in its text",
				kept.Version, m.Ledger.Name)
		}
	}
	for _, t := range m.Facts {
		values, _ := json.Marshal([]any{t.Name, growth.ClaimsIn(m.Ledger)[t.Name], growth.AddedIn(t, c.ForTable(t.Name))}) // all are texts
		if (c.HasUnknown(contract.Add) || c.Routing != nil) && e.subject.IsIn(string(values)) {
			e.unreachablef("a table or a column that was named after the value, in the stream %s; drop it, and after a table run audit --accept",
				c.Name)
		}
	}
	e.unreachablef("backups, older versions in a versioned bucket, and whatever was made from %s", m.FactsName())
	return err
}
