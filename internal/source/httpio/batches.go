package httpio

import (
	"bytes"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/base/jsonscan"
	"github.com/sluice/sluice/internal/base/textfile"
	"github.com/sluice/sluice/internal/batch/failure"
	"github.com/sluice/sluice/internal/contract"
	"github.com/sluice/sluice/internal/source/archive"
	"github.com/sluice/sluice/internal/source/framing"
)

// splitter cuts a body into records. It goes by the Content-Type where that names a
// batch, and otherwise by the body, since log shippers send batches as application/json too.
type splitter struct {
	// isJSON is false if bodies are binary, so that their bytes say nothing of a batch.
	isJSON bool
	// keepsArrays is set if the contract's envelope expects a record to be an array.
	keepsArrays bool
	// keepsWhole is set if a header is an event's key for `dedupe`, so that the others of a batch would count as its duplicates.
	keepsWhole bool
	isText     bool
	// dialect is nil unless bodies are CSV.
	dialect *framing.Dialect
}

func newSplitter(c *contract.Contract) splitter {
	s := splitter{isJSON: c.Format.IsJSON(), isText: c.Format == contract.Text}
	for _, own := range c.ByRoute() {
		isOfEvent := func(name string) bool {
			return !strings.HasPrefix(own.Fields[contract.IndexOf(own.Fields, name)].Meta, "headers.")
		}
		s.keepsWhole = s.keepsWhole || own.Dedupe != nil && !slices.ContainsFunc(own.Dedupe.Key, isOfEvent)
	}
	if c.Format == contract.CSVFormat {
		s.dialect = new(framing.DialectOf(c))
	}
	if c.Envelope != nil {
		path := *c.Envelope
		s.keepsArrays = len(path) == 0 || path[0].IsIndex
	}
	return s
}

// recordSeparator begins each record of a JSON text sequence (RFC 7464).
const recordSeparator = 0x1e

// linesType matches the many spellings of JSON Lines, which has no registered type.
var linesType = regexp.MustCompile(`[/+](x-)?(nd-?json|ld-?json|jsonl|json[-_]?lines)(\+json)?$`)

// rows is records for CSV, whose rows each need the header. A body without one is one record, and so a dead letter.
func (s splitter) rows(body []byte, meta *failure.Meta) (rows iter.Seq[[]byte]) {
	rows, meta.WriterSchema, _ = framing.CutRows(textfile.Decode(body), *s.dialect)
	return rows
}

// records returns the records of a batch, or nil if the body is one record.
func (s splitter) records(contentType string, body []byte) iter.Seq[[]byte] {
	mediaType, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	mediaType = strings.TrimSpace(mediaType)
	text := bytes.TrimPrefix(body, []byte(jsonscan.BOM))
	switch {
	case s.keepsWhole:
		return nil
	case s.isJSON && len(text) > 0 && text[0] == recordSeparator:
		return pieces(text, recordSeparator)
	case s.isText:
		return pieces(text, '\n')
	case mediaType != "application/json" && linesType.MatchString(mediaType):
		return pieces(body, '\n')
	case !s.isJSON:
		return nil
	}
	return s.sniff(bytes.Trim(text, space))
}

const space = " \t\r\n"

// sniff splits only what is plainly a batch, so that one broken event is not cut into fragments.
func (s splitter) sniff(text []byte) iter.Seq[[]byte] {
	isAny := func([]byte) bool { return true }
	switch {
	case len(text) < 2:
		return nil
	case text[0] == '[' && text[len(text)-1] == ']':
		elements := text[1 : len(text)-1]
		if !s.keepsArrays && eachObject(elements, true, isAny) {
			return func(yield func([]byte) bool) { eachObject(elements, true, yield) }
		}
	case text[0] == '{' && objectEnd(text, 0) == len(text):
		return nil
	case text[0] == '{' && eachObject(text, false, isAny):
		return func(yield func([]byte) bool) { eachObject(text, false, yield) }
	}
	if isMostlyObjectLines(text) {
		return pieces(text, '\n')
	}
	return nil
}

// pieces yields what lies between separators, less line ends and blank pieces.
func pieces(text []byte, separator byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for piece := range bytes.SplitSeq(text, []byte{separator}) {
			piece = bytes.TrimSuffix(piece, []byte("\n"))
			piece = bytes.TrimSuffix(piece, []byte("\r"))
			if jsonscan.SkipSpace(piece, 0) < len(piece) && !yield(piece) {
				return
			}
		}
	}
}

// eachObject visits objects that follow each other, and reports whether the text holds nothing else.
// In an array they have commas between them, and other values may follow the first.
func eachObject(text []byte, inArray bool, visit func([]byte) bool) bool {
	first := jsonscan.SkipSpace(text, 0)
	for start := first; start < len(text); {
		end := -1
		if text[start] == '{' {
			end = objectEnd(text, start)
		} else if inArray && start > first {
			end = valueEnd(text, start)
		}
		if end < 0 || !visit(text[start:end]) {
			return false
		}
		start = jsonscan.SkipSpace(text, end)
		if inArray && start < len(text) {
			if text[start] != ',' {
				return false
			}
			start = jsonscan.SkipSpace(text, start+1)
		}
	}
	return true
}

// valueEnd returns where the valid JSON value at start ends, or -1.
func valueEnd(text []byte, start int) int {
	if end, isValid := jsonscan.Skip(text, start); isValid {
		return end
	}
	return -1
}

// objectEnd returns where the object at start closes, or -1. It need not be valid, so that a bad event fails alone.
func objectEnd(text []byte, start int) int {
	if end := valueEnd(text, start); end >= 0 {
		return end
	}
	depth, inString := 0, false
	for i := start; i < len(text); i++ {
		switch c := text[i]; {
		case inString && c == '\\':
			i++
		case inString && c == '\n': // a string was cut short, so its braces cannot be told from the next line's
			return -1
		case c == '"':
			inString = !inString
		case !inString && c == '{':
			depth++
		case !inString && c == '}':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}

// isMostlyObjectLines recognizes JSON Lines of which some are broken.
func isMostlyObjectLines(text []byte) bool {
	lines, objects := 0, 0
	for line := range pieces(text, '\n') {
		lines++
		if line[0] == '{' && jsonscan.Valid(line) {
			objects++
		}
	}
	return lines > 1 && 2*objects >= lines
}

// messageBytes is about what a message takes besides its payload and headers.
const messageBytes = 160

// messages makes one of each record of a body. Each is stored with all headers, so short records cost far more than their bytes.
func (s *share) messages(records iter.Seq[[]byte], bodyBytes int, meta failure.Meta) ([]archive.Message, *refusal) {
	each := int64(messageBytes + meta.Size() + len(meta.WriterSchema))
	most := min((s.budget.limit-s.bytes)/each, int64(meta.MaxCopies(bodyBytes)))
	count := int64(0)
	for range records {
		count++
		if count > most {
			return nil, tooManyRecords
		}
	}
	if refused := s.grow(count * each); refused != nil {
		return nil, refused
	}
	messages := make([]archive.Message, 0, count)
	for record := range records {
		messages = append(messages, archive.Message{Payload: record, Meta: meta})
	}
	return messages, nil
}
