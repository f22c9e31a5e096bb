// Package textfile reads the text files that stand beside a stream, such as schemas, lookups and settings, as editors save them.
package textfile

import (
	"bytes"
	"encoding/csv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns a file's text without its byte order mark, and in UTF-8 if the mark was that of UTF-16.
func Decode(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // bytes that do not decode become U+FFFD
	return text
}

const sampleRows = 100

// CSV returns a reader of text, with the separator under which most of the first rows have the same number of cells.
// The text is a table if that holds for over half of those rows, and at least two.
func CSV(text []byte) (reader *csv.Reader, isTable bool) {
	reader = csv.NewReader(bytes.NewReader(text))
	mostRows, mostCells := 0, 0
	for _, separator := range ",;\t|" {
		trial := csv.NewReader(bytes.NewReader(text))
		trial.Comma, trial.FieldsPerRecord, trial.LazyQuotes = separator, -1, true
		rowsByCells, all := map[int]int{}, 0
		for row, err := trial.Read(); err == nil && all < sampleRows; row, err = trial.Read() {
			rowsByCells[len(row)]++
			all++
		}
		for cells, rows := range rowsByCells {
			if cells > 1 && (rows > mostRows || rows == mostRows && cells > mostCells) {
				reader.Comma, mostRows, mostCells = separator, rows, cells
				isTable = rows > 1 && 2*rows > all
			}
		}
	}
	return reader, isTable
}
