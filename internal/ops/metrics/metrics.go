// Package metrics serves a follower's figures to Prometheus, and its health to a supervisor.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/batch"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/stream/ledger"
)

// Reading is what is known of a stream.
type Reading struct {
	// Ledger is nil until it has been read. Its counts are left out until then, since zeros would look like a reset.
	Ledger              *ledger.State
	Lags                []batch.Lag
	LedgerUp, SourcesUp bool
	// FactsByTable is set if the stream has routes.
	FactsByTable map[string]int64
	// Drift has the most frequent first.
	Drift []batch.Drift
	// Unreadable counts the files that cannot land as they are.
	Unreadable int
	// Audited and Maintained are when those last ran to their end, or zero.
	Audited, Maintained      time.Time
	AuditProblems            int
	Firing                   map[string]bool
	Undelivered              int
	IsThrottled, IsBuffering bool
	IsSuperseded             bool
	// NotReady says why the process should be sent no work, or is empty.
	NotReady string
}

// Metrics is the figures of one stream, for a Server.
type Metrics struct {
	registry *prometheus.Registry
	read     func() Reading
	commits  prometheus.Histogram
}

// New returns the metrics of a stream. Each request calls read, which must not wait for anything.
func New(stream string, read func() Reading) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry(), read: read, commits: prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "sluice_commit_duration_seconds", Help: "How long this process's commits took.",
		Buckets: prometheus.ExponentialBuckets(0.01, 2, 14),
	})}
	prometheus.WrapRegistererWith(prometheus.Labels{"stream": stream}, m.registry).
		MustRegister(m.commits, collector(func(to scrape) { to.reading(read()) }))
	return m
}

// Committed notes how long a commit took.
func (m *Metrics) Committed(took time.Duration) { m.commits.Observe(took.Seconds()) }

type collector func(scrape)

// Describe names nothing, since which metrics there are depends on what is known.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (collect collector) Collect(out chan<- prometheus.Metric) { collect(out) }

// driftSeries bounds the series that a sender's keys can make.
const driftSeries = 50

func (to scrape) reading(r Reading) {
	if r.Ledger != nil {
		to.ledger(r.Ledger)
	}
	for table, facts := range r.FactsByTable {
		to.counter("table_facts_total",
			"Facts that have landed in one table of a stream with routes, replays included.", facts, "table", table)
	}
	for _, lag := range r.Lags {
		to.gauge("lag_"+lag.Unit, "What a source has and the ledger lacks.", float64(lag.Amount), "source", lag.Source)
	}
	to.gauge("drift_paths", "Keys that events have had and no field reads.", float64(len(r.Drift)))
	for _, d := range r.Drift[:min(len(r.Drift), driftSeries)] {
		to.counter("drift_total", "About how many facts had a key that no field reads.", d.Count, "path", d.Path)
		if d.LooksLike != "" {
			to.gauge("drift_looks_renamed", "1 if such a key comes in the place of an optional field's.", 1, "path", d.Path)
		}
	}
	to.gauge("ledger_up", "1 if the ledger could be read at the last look.", oneIf(r.LedgerUp))
	to.gauge("sources_up", "1 if all sources answered at the last look.", oneIf(r.SourcesUp))
	to.gauge("unreadable_files", "Files that cannot land as they are, at the last look.", float64(r.Unreadable))
	to.gauge("throttled", "1 while the failure rate has the ingest throttled.", oneIf(r.IsThrottled))
	to.gauge("buffering", "1 while the failure rate has the ingest buffering.", oneIf(r.IsBuffering))
	to.gauge("superseded", "1 once this follower has stood down for a later one with another contract.", oneIf(r.IsSuperseded))
	if !r.Audited.IsZero() {
		to.gauge("audit_ok", "1 if the last audit found no problem.", oneIf(r.AuditProblems == 0))
		to.gauge("last_audit_timestamp_seconds", "When an audit last came to a result.", float64(r.Audited.Unix()))
	}
	if !r.Maintained.IsZero() {
		to.gauge("last_upkeep_timestamp_seconds", "When upkeep last ran to its end.", float64(r.Maintained.Unix()))
	}
	for kind, isFiring := range r.Firing {
		to.gauge("alert_firing", "1 while one of the contract's alerts is firing.", oneIf(isFiring), "alert", kind)
	}
	to.gauge("alerts_undelivered", "Messages that the webhook has yet to take.", float64(r.Undelivered))
}

type scrape chan<- prometheus.Metric

func (to scrape) ledger(state *ledger.State) {
	ingested := state.Totals.Minus(state.Amended)
	to.counter("events_total", "Events ingested over the stream's life.", ingested.Events)
	to.counter("facts_total", "Events that were ingested as facts.", ingested.Facts)
	to.counter("skipped_total", "Events that were skipped at ingest.", ingested.Skipped)
	for _, kind := range failure.Types() { // a series that began at its first failure would show no increase
		to.counter("dead_letters_total", "Events that were ingested as dead letters.",
			state.History.Types[string(kind)], "error_type", string(kind))
	}
	to.gauge("open_dead_letters", "Dead letters that are neither recovered nor discarded.", float64(state.Totals.Open()))
	if traffic := state.History.Traffic; len(traffic) > 0 {
		to.gauge("last_commit_timestamp_seconds", "When events last landed.", float64(traffic[len(traffic)-1].To-1))
	}
}

func (to scrape) counter(name, help string, value int64, label ...string) {
	to.send(prometheus.CounterValue, name, help, float64(value), label)
}

func (to scrape) gauge(name, help string, value float64, label ...string) {
	to.send(prometheus.GaugeValue, name, help, value, label)
}

// send takes a label as its name and its value, or none.
func (to scrape) send(kind prometheus.ValueType, name, help string, value float64, label []string) {
	half := len(label) / 2
	to <- prometheus.MustNewConstMetric(prometheus.NewDesc("sluice_"+name, help, label[:half], nil), kind, value, label[half:]...)
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
