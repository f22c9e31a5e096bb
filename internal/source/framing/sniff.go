package framing

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/avro"
	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/base/textfile"
)

// Framing is how an input lays out its records.
type Framing string

// The framings.
const (
	Auto   Framing = "auto"
	Lines  Framing = "lines"
	Array  Framing = "array"
	Stream Framing = "stream"
	Whole  Framing = "whole"
)

// Names lists the framings as the flag takes them.
func Names() []string {
	return []string{string(Auto), string(Lines), string(Array), string(Stream), string(Whole)}
}

// A sample is sampleBytes, or up to longSampleBytes if its first object is longer than that.
const sampleBytes, longSampleBytes = 64 << 10, 16 << 20

// Sample reads what Sniff needs. For an input that is live, it does not wait
// for more once the sample ends in a whole object.
func Sample(input io.Reader, isLive bool, room []byte) (sample []byte, isAll bool, err error) {
	sample = room[:0]
	for size := sampleBytes; len(sample) < size; {
		sample = slices.Grow(sample, size-len(sample))
		n, err := input.Read(sample[len(sample):size])
		sample = sample[:len(sample)+n]
		if errors.Is(err, io.EOF) {
			return sample, true, nil
		} else if err != nil {
			return nil, false, err
		}
		if text := bytes.TrimSpace(sample); isLive && bytes.HasSuffix(text, []byte("}")) &&
			(jsonscan.Valid(text) || isObject(text[bytes.LastIndexByte(text, '\n')+1:])) {
			break
		}
		if len(sample) == size && size < longSampleBytes && sample[0] == '{' && !bytes.ContainsRune(sample, '\n') {
			if values, isValid := countValues(sample, false); values == 0 && isValid {
				size *= 4
			}
		}
	}
	return sample, false, nil
}

// Sniff tells the framing from the start of a decoded input, or says what else the input plainly is.
func Sniff(sample []byte, isAll bool) (Framing, error) {
	if kind := byMagic(sample); kind != "" {
		return "", notJSON(kind)
	}
	if kind := byCodec(sample); kind != "" {
		return "", notJSON(kind)
	}
	text := bytes.TrimLeft(bytes.TrimPrefix(sample, []byte(jsonscan.BOM)), " \t\r\n")
	if len(text) == 0 {
		return Lines, nil
	}
	lines := firstLines(text, isAll)
	if isObject(lines[0]) && (len(lines) == 1 || isObject(lines[1])) &&
		!bytes.Contains(text, []byte("\n{\n")) && !bytes.Contains(text, []byte("\n{\r\n")) {
		return Lines, nil
	}
	if isBinary(text, lines) {
		return "", notJSON(binaryData)
	}
	values, isValid := countValues(text, isAll)
	objects := objectLines(lines)
	switch {
	case text[0] == '[' && isValid && values == 0:
		return Array, nil // and more of it is to come
	case objects > 0 && 2*objects >= len(lines)-1 && (!isValid || values == 0 || values >= len(lines)):
		return Lines, nil // though some of them are broken
	case text[0] == '[' && len(lines) > 1 && jsonscan.Valid(lines[0]):
		return Lines, nil
	case text[0] == '[' && (isValid || bytes.HasPrefix(bytes.TrimLeft(text[1:], " \t\r\n"), []byte("{"))):
		return Array, nil
	case text[0] == '{' && len(lines) == 1:
		if values > 1 || values == 1 && isValid && !isAll { // objects with nothing between them, as Firehose writes them
			return Stream, nil
		}
		if len(lines[0]) == 1 && bytes.ContainsRune(text, '\n') {
			return Stream, nil // the first line of a pretty-printed value that is still being written
		}
		return Lines, nil
	case text[0] == '{' && isValid && values != len(lines) && (values > 0 || lines[1][0] != '{'), hasPrettyValue(lines):
		return Stream, nil
	case objects == 0 && !slices.ContainsFunc(lines, func(line []byte) bool { return line[0] == '{' }):
		if kind := byText(text, lines); kind != "" {
			return "", notJSON(kind)
		}
	}
	return Lines, nil
}

func notJSON(kind string) error {
	switch kind {
	case avroContainer:
		return &Unreadable{IsAvro}
	case "CSV":
		return &Unreadable{IsCSV}
	}
	return &Unreadable{"it is " + kind + ", not JSON; convert it, or give --framing to read it all the same"}
}

// firstLines returns the lines that are not blank, without their ends, and without one that the sample cuts.
func firstLines(text []byte, isAll bool) (lines [][]byte) {
	for line := range bytes.Lines(text) {
		isWhole := isAll || line[len(line)-1] == '\n' || len(lines) == 0
		if line = bytes.TrimRight(line, " \t\r\n"); len(line) > 0 && isWhole {
			lines = append(lines, line)
		}
		if len(lines) == 1000 {
			break
		}
	}
	return lines
}

func isObject(line []byte) bool {
	line = bytes.TrimLeft(line, " \t")
	return len(line) > 0 && line[0] == '{' && jsonscan.Valid(line)
}

// objectLines counts the lines that are an object and no part of something larger.
func objectLines(lines [][]byte) (n int) {
	for i, line := range lines {
		if isObject(line) && (i+1 == len(lines) || !strings.ContainsRune("]},", rune(bytes.TrimLeft(lines[i+1], " \t\r")[0]))) {
			n++
		}
	}
	return n
}

// countValues counts the whole values that text begins with. It is valid if no more than a cut-off value follows.
func countValues(text []byte, isAll bool) (values int, isValid bool) {
	for i := 0; jsonscan.SkipSpace(text, i) < len(text); values++ {
		var ok bool
		if i, ok = jsonscan.Skip(text, i); !ok {
			return values, i == len(text) || !isAll && i > len(text)-4 // the sample may end within a character
		}
	}
	return values, true
}

// hasPrettyValue reports whether an object opens on one line and has its members on the next.
func hasPrettyValue(lines [][]byte) bool {
	for i, line := range lines[:len(lines)-1] {
		if string(line) == "{" && bytes.HasPrefix(bytes.TrimLeft(lines[i+1], " \t"), []byte(`"`)) {
			return true
		}
	}
	return false
}

const avroContainer, binaryData = "an Avro container", "binary data"

// Why files of other formats cannot be read as JSON.
const (
	IsAvro = "it is an Avro container, not JSON; add `format: avro` to the contract"
	IsCSV  = "it is CSV, not JSON; add `format: csv` to the contract, or give --framing to read it all the same"
)

// magics only name a refusal. They are our own, since libraries of file types lack those that data
// engineers bring: ORC, Snappy, LZO, SequenceFiles.
var magics = []struct {
	offset      int
	magic, kind string
}{
	{0, "PAR1", "Parquet"}, {0, "ORC\x0a", "ORC"}, {0, "ORC\x11", "ORC"}, {0, avro.Magic, avroContainer}, {0, "ARROW1", "an Arrow file"},
	{0, "PK\x03\x04", "a zip archive (or an Excel workbook)"}, {0, "PK\x05\x06", "a zip archive"}, {257, "ustar", "a tar archive"},
	{0, "7z\xbc\xaf", "a 7z archive"}, {0, "Rar!\x1a", "a RAR archive"}, {4, "1AY&SY", "bzip2"}, {0, "\xfd7zXZ", "xz"},
	{0, "\x04\x22\x4d\x18", "LZ4"}, {4, "sNaPpY", "Snappy"},
	{0, gzipMagic, "gzip within compression"}, {0, zstdMagic, "zstd within compression"},
	{0, "\x82SNAPPY\x00", "Snappy"}, {0, "\x02\x21\x4c\x18", "LZ4"}, {0, "\x89LZO\x00", "LZO"}, {0, "LZIP\x01", "lzip"},
	{0, "\x5d\x00\x00", "LZMA"}, {0, "\x1f\x9d", "in the format of compress (.Z)"}, {0, "SEQ\x06", "a Hadoop SequenceFile"},
	{0, "age-encryption.org/", "encrypted"}, {0, "-----BEGIN PGP MESSAGE", "encrypted"}, {0, "Salted__", "encrypted"},
	{0, "%PDF-", "a PDF"}, {0, "\x89PNG", "a PNG image"}, {0, "\xff\xd8\xff", "a JPEG image"}, {0, "GIF8", "a GIF image"},
	{0, "SQLite format 3", "a SQLite database"}, {0, "\xd0\xcf\x11\xe0", "an Office document"}, {0, "\x7fELF", "a program"},
	{0, "\xff\xfe\x00\x00", "UTF-32 text"}, {0, "\x00\x00\xfe\xff", "UTF-32 text"},
	{0, "{\x00", "UTF-16 text without a byte order mark"}, {0, "[\x00", "UTF-16 text without a byte order mark"},
	{0, "\x00{\x00", "UTF-16 text without a byte order mark"}, {0, "\x00[\x00", "UTF-16 text without a byte order mark"},
}

// byMagic names a format by its signature, unless a line of JSON shows that to be chance.
func byMagic(sample []byte) string {
	for _, m := range magics {
		if len(sample) > m.offset && bytes.HasPrefix(sample[m.offset:], []byte(m.magic)) {
			first, rest, _ := bytes.Cut(sample, []byte("\n"))
			second, _, _ := bytes.Cut(rest, []byte("\n"))
			if isChance := m.offset > 0 && sample[0] == '{' || len(m.magic) <= 3 && isObject(second) || isObject(first); !isChance {
				return m.kind
			}
		}
	}
	return ""
}

// byText names what text is that has no line of JSON, or is empty if it may be broken records.
func byText(text []byte, lines [][]byte) string {
	lower := bytes.ToLower(text[:min(len(text), 16)])
	switch {
	case bytes.HasPrefix(lower, []byte("<?xml")):
		return "XML"
	case bytes.HasPrefix(lower, []byte("<!doctype html")) || bytes.HasPrefix(lower, []byte("<html>")) && len(lines) > 1:
		return "HTML"
	case len(text) >= 64 && bytes.Count(text, []byte{0}) > len(text)/1024:
		return binaryData
	case isYAML(lines):
		return "YAML"
	}
	if _, isTable := textfile.CSV(text); isTable {
		return "CSV"
	}
	return ""
}

var yamlLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\s*(- |[a-z_][\w.-]*:( |$))`) })

// isYAML reports whether most lines, comments aside, are a key or an item.
func isYAML(lines [][]byte) bool {
	entries, others := 0, 0
	for _, line := range lines {
		if yamlLine().Match(line) {
			entries++
		} else if !bytes.HasPrefix(bytes.TrimSpace(line), []byte("#")) {
			others++
		}
	}
	return entries > 1 && entries > others
}
