package main

import (
	"fmt"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// bars names the rows of docs/performance.md that the chart shows, by their first cells. One without a row is a heading.
var bars = []struct{ label, row string }{
	{"From a file", ""},
	{"sluice", "orders | sluice"},
	{"DuckDB, without Iceberg", "orders | DuckDB, same job"},
	{"ClickHouse, without Iceberg", "orders | ClickHouse, same job"},
	{"Polars, without Iceberg", "orders | Polars, same job"},
	{"Flink SQL", "orders | Flink SQL"},
	{"From a Kafka topic", ""},
	{"sluice", "sluice, from the topic"},
	{"Kafka Connect's Iceberg sink", "Kafka Connect's Iceberg sink"},
}

// chart draws docs/speed.svg from the figures in docs/performance.md, so that the two agree.
func (b *bench) chart() error {
	const title, left, longest, top, step = "JSON events landed in a second, on two cores", 220, 380, 56, 26
	page, err := os.ReadFile(filepath.Join(b.root, "docs/performance.md"))
	if err != nil {
		return err
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="700" height="%d" font-family="sans-serif" font-size="14" fill="#222">
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
<text x="16" y="28" font-size="16" font-weight="bold">%s</text>
`, top+step*len(bars), title)
	var fastest float64
	for i, bar := range bars {
		y := top + step*i
		if bar.row == "" {
			fmt.Fprintf(&svg, `<text x="16" y="%d" font-weight="bold">%s</text>`+"\n", y, bar.label)
			continue
		}
		cell := regexp.MustCompile(`(?m)^\| ` + regexp.QuoteMeta(bar.row) + ` \| ([\d.]+) \|`).FindSubmatch(page)
		if cell == nil {
			return fmt.Errorf("docs/performance.md has no row %q", bar.row)
		}
		seconds, _ := strconv.ParseFloat(string(cell[1]), 64) // the pattern has only numbers
		rate, colour := float64(b.events)/seconds, "#9aa5b1"
		if fastest = max(fastest, rate); bar.label == "sluice" {
			colour = "#1f6feb"
		}
		width := longest * rate / fastest
		fmt.Fprintf(&svg, `<text x="28" y="%d">%s</text><rect x="%d" y="%d" width="%.0f" height="18" fill="%s"/><text x="%.0f" y="%[1]d">%[8]s</text>`+"\n",
			y, html.EscapeString(bar.label), left, y-14, width, colour, left+width+8, humanize.Comma(int64(rate/1000)*1000))
	}
	return os.WriteFile(filepath.Join(b.root, "docs/speed.svg"), []byte(svg.String()+"</svg>\n"), 0o666)
}
