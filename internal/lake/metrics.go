package lake

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sluice/sluice/internal/lake/parquet"
	"github.com/sluice/sluice/internal/lake/tables"
)

// metricsMode is what a manifest may say of a column. One above 0 is the length to which its bounds are truncated.
type metricsMode int

const (
	noMetrics      metricsMode = -1
	countsOnly     metricsMode = 0
	defaultMetrics metricsMode = 16
	fullMetrics    metricsMode = math.MaxInt
)

const (
	columnMetricsPrefix = table.MetricsModeColumnConfPrefix + "."
	// maxInferredKey limits how many columns get metrics if the table sets no default mode.
	maxInferredKey = "write.metadata.metrics.max-inferred-column-defaults"
	// footerStatsPrefix and a column's name make the property that keeps its bounds out of Parquet's footers.
	footerStatsPrefix = "write.parquet.stats-enabled.column."
)

var truncateMode = regexp.MustCompile(`^truncate\(([1-9][0-9]{0,8})\)$`)

// parseMetricsMode gives countsOnly for what it does not know, since a misspelt mode was likely meant to hide values.
func parseMetricsMode(text string) metricsMode {
	text = strings.ToLower(strings.TrimSpace(text))
	if match := truncateMode.FindStringSubmatch(text); match != nil {
		length, _ := strconv.Atoi(match[1])
		return metricsMode(length)
	}
	switch text {
	case "none":
		return noMetrics
	case "full":
		return fullMetrics
	}
	return countsOnly
}

// metricsModes has the mode and the type of each primitive field, by its id.
type metricsModes map[int]columnMetrics

type columnMetrics struct {
	mode metricsMode
	of   iceberg.Type
}

func (t *Table) metricsModes() metricsModes { return metricsModesOf(t.Schema(), t.Properties()) }

func metricsModesOf(schema *iceberg.Schema, properties iceberg.Properties) metricsModes {
	fallback, left := defaultMetrics, properties.GetInt(maxInferredKey, math.MaxInt)
	if text, isSet := properties[table.DefaultWriteMetricsModeKey]; isSet {
		fallback = parseMetricsMode(text)
		left = math.MaxInt
	}
	modes := metricsModes{}
	// Iceberg counts a struct's primitive fields before those within its nested ones. A struct's own mode holds for all in it.
	var visit func(fields []iceberg.NestedField, prefix, inherited string)
	visit = func(fields []iceberg.NestedField, prefix, inherited string) {
		for _, f := range fields {
			if !isPrimitive(f.Type) {
				continue
			}
			mode := fallback
			if text := properties.Get(prefix+f.Name, inherited); text != "" {
				mode = parseMetricsMode(text)
			} else if left <= 0 {
				mode = noMetrics
			}
			modes[f.ID] = columnMetrics{mode, f.Type}
			left--
		}
		for _, f := range fields {
			if nested, ok := f.Type.(iceberg.NestedType); ok {
				visit(nested.Fields(), prefix+f.Name+".", properties.Get(prefix+f.Name, inherited))
			}
		}
	}
	visit(schema.Fields(), columnMetricsPrefix, "")
	return modes
}

// limit returns as much of a file's statistics as the modes allow.
func (modes metricsModes) limit(all []parquet.ColumnStats) (allowed []parquet.ColumnStats) {
	for _, stats := range all {
		switch c, exists := modes[stats.ID]; {
		case !exists || c.mode == noMetrics:
			continue
		case c.mode == countsOnly:
			stats.Lower, stats.Upper = nil, nil
		case c.mode != fullMetrics:
			stats.Lower, stats.Upper = parquet.Truncate(c.of, stats.Lower, stats.Upper, int(c.mode))
		}
		allowed = append(allowed, stats)
	}
	return allowed
}

// hiddenInFooters lists the columns that a table's properties single out to have no bounds.
func hiddenInFooters(properties iceberg.Properties) (names []string) {
	for key, value := range properties {
		if name, isMode := strings.CutPrefix(key, columnMetricsPrefix); isMode && parseMetricsMode(value) <= countsOnly {
			names = append(names, name)
		}
		if name, isSwitch := strings.CutPrefix(key, footerStatsPrefix); isSwitch && strings.EqualFold(value, "false") {
			names = append(names, name)
		}
	}
	return names
}

// privateModes returns the modes that a layout's private columns need beyond a table's properties.
// As properties, they bind all who rewrite the table's files.
func privateModes(layout tables.Layout, schema *iceberg.Schema, properties iceberg.Properties) iceberg.Properties {
	needed, modes := iceberg.Properties{}, metricsModesOf(schema, properties)
	for _, name := range layout.Private {
		f, _ := schema.FindFieldByNameCaseInsensitive(name)
		stored, _ := schema.FindColumnName(f.ID)
		if key := columnMetricsPrefix + stored; properties[key] == "" && modes[f.ID].mode > countsOnly {
			needed[key] = "counts"
		}
	}
	return needed
}

// MayHaveNulls is false if a file has a value for a field in every row.
// It reads the footer if the table's metrics modes keep the count out of the manifest.
func (t *Table) MayHaveNulls(task Task, fieldID int) bool {
	if nulls, isKnown := task.File.NullValueCounts()[fieldID]; isKnown {
		return nulls > 0
	}
	may := true
	_ = t.withFile(task.File, func(file *parquet.File) error { // whoever reads the rows meets the error
		may = file.MayHaveNulls(fieldID)
		return nil
	})
	return may
}
