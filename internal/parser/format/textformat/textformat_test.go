package textformat_test

import (
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestLinesLandFromFilesAndRequests(t *testing.T) {
	const lines = "INFO {\"id\":1}\r\n\npanic\nWARN {\"id\":\"x\"}\nINFO {\"id\":4}"
	s := harness.NewFixture(t)
	s.Contract("format: text\npattern: 'x'\nfields: {id: long}")
	s.Fails(2, "named groups", "ingest", s.Write("in", lines))
	s.Contract(`format: text
pattern: '^(?P<level>[A-Z]+) (?P<body>.*)$'
envelope: {payload: body}
fields: {id: long, level: {type: string, meta: wrapper.level}}`)
	s.Ingest(2, 2, s.Path("in"))
	s.Replay(1, 0, "--type", "PARSE_ERROR", "--replace", "panic", "--with", `FATAL {"id":2}`)
	s.Replay(1, 0, "--all", "--jq", ".id = 3")
	s.Has("facts", "level", "FATAL", "INFO", "INFO", "WARN")
	s.Balances(s.Path("in"))

	e := s.StartEndpoint("ingest")
	e.Ask("POST", "/", lines)
	s.Stops(e.Process, "")
	s.Has("facts", "id", "1", "1", "2", "3", "4", "4")
}
