package stream

import (
	"crypto/rand"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/lake"
	"github.com/sluice/sluice/internal/parser/decode"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Mode says what a run may do to the tables.
type Mode int

// The modes. Update and Maintain become DryRun if they find no tables.
const (
	// Create makes the tables, or brings them in line with the contract.
	Create Mode = iota
	// Update is Create for tables that exist.
	Update
	// Maintain leaves the fact table's columns as they are, though they may not fit the contract.
	Maintain
	// DryRun reports what Create would do, and writes nothing.
	DryRun
	// Inspect is DryRun for tables that need not fit the contract.
	Inspect
	// Offline is DryRun as if there were no tables, and needs no catalog.
	Offline
)

// IsDryRun reports whether the run writes nothing.
func (s Spec) IsDryRun() bool { return s.Mode == DryRun || s.Mode == Inspect || s.Mode == Offline }

// Spec says where and how one run writes. It travels with the job, and does not change once its stream is open.
type Spec struct {
	Lake lake.Config
	// Contract is a contract's Bundle.
	Contract string
	// Properties is the path of a file of Kafka's settings, or empty.
	Properties string
	// Run names this run, and is unique.
	Run  string
	Mode Mode
	// Writer is set for an ingest, which stands down once one that started later commits with another contract.
	Writer ledger.Writer
	// RebuildOf names the ledger that this run rebuilds. Its dead letters are no news, so they go to no topic.
	RebuildOf string
	// Command is what the history of the stream says of a run that changes dead letters.
	Command []string
	// MaxFailureRate, if set, is the largest share of dead letters that a commit may have.
	MaxFailureRate *float64
	// AcceptsDrops has Open forget the fact tables of a stream with routes that were dropped.
	AcceptsDrops bool
	// Show is how many facts each unit puts into its report.
	Show int
	// Reveal shows private values.
	Reveal bool
	// IsBackfill is set if each event takes the place of its own row, and so is no duplicate of that.
	IsBackfill bool
	// RetryFor is how long to retry an outage, or fault.Forever.
	RetryFor time.Duration
}

// RunTime is the layout of the time with which a run's name begins.
const RunTime = "20060102T150405Z"

// NewRun returns a name for Spec.Run.
func NewRun() string {
	return time.Now().UTC().Format(RunTime) + "-" + strings.ToLower(rand.Text()[:8])
}

// ParserOptions says how the run's parsers reach registries and lookups.
func (s Spec) ParserOptions() decode.Options {
	return decode.Options{Properties: s.Properties, Run: s.Run, RetryFor: s.RetryFor}
}
