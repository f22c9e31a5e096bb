package csvformat_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	fields = "format: csv\nfields: {order_id: long, note: {type: string, optional: true}, zip: string}\n"
	rows   = "1,\"a, \"\"b\"\"\nc\",007\n2,,5\" 9\n"
	header = "order_id,note,zip\n"
)

var landed = []string{`{"order_id":1,"note":"a, \"b\"\nc","zip":"007"}`, `{"order_id":2,"note":null,"zip":"5\" 9"}`}

func TestFilesAsPeopleSaveThemGiveTheSameRows(t *testing.T) {
	for name, c := range map[string][2]string{
		"clean":         {header + rows},
		"gzip":          {harness.Gzipped(header + rows)},
		"no last end":   {header + strings.TrimSuffix(rows, "\n")},
		"title":         {"\ufeffOrders, May\n\n" + header + "\n" + rows + ",,"},
		"names":         {"\"Order ID\", Note ,ZIP,,\n" + rows},
		"joined":        {header + strings.Replace(rows, "007\n", "007\n"+header, 1)},
		"excel":         {"sep=;\r\norder_id;note;zip\r\n1;\"a, \"\"b\"\"\nc\";007\r\n2;;\"5\"\" 9\"\r\n"},
		"old mac":       {"order_id\tnote\tzip\r1\t\"a, \"\"b\"\"\nc\"\t007\r2\t\t5\" 9\r"},
		"without names": {rows, "csv: {header: false}"},
		"null":          {strings.Replace(rows, "2,,", `2,\N,`, 1), `csv: {header: [order_id, note, zip], null: '\N'}`},
	} {
		t.Run(name, func(t *testing.T) {
			s := harness.NewFixture(t)
			s.Contract(fields + c[1])
			s.Ingest(2, 0, s.Write("in", c[0]))
			s.Ingest(0, 0, s.Path("in"))
			s.SameRows(s.Lines("facts"), landed)
			s.Balances(s.Path("in"))
			s.UseWarehouse("piped")
			s.Stdin = c[0]
			s.Ingest(2, 0, "-")
			s.SameRows(s.Lines("facts"), landed)
		})
	}
}

func TestWhatIsNoTableIsNamed(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(fields)
	s.Fails(1, "csv: {header: false}", "ingest", s.Write("in", rows))
	s.Fails(1, "Excel workbook", "ingest", s.Write("in", "PK\x03\x04"))
	s.Ingest(0, 0, s.Write("in", strings.TrimSpace(header)))
	s.Ingest(1, 3, s.Append("in", "\n1,a\n2,a,b,c\n3,a,b\n4,\"a,b\n"))
	said := strings.Join(s.Column("dlq", "error_message"), "\n")
	for _, want := range []string{"fewer cells", "more cells", "quote is not closed"} {
		if !strings.Contains(said, want) {
			t.Errorf("no dead letter says %s:\n%s", want, said)
		}
	}
}

func TestAFileGrowsAndItsDeadLettersOutliveIt(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(fields)
	s.Ingest(1, 0, s.Write("in", "zip;note;order_id\n9;a;1"))
	s.Ingest(1, 2, s.Append("in", "\n9;a;x\n9;a;3\n9;\"cut"))
	s.Ingest(1, 0, s.Append("in", " short\";4\n"))
	s.Balances(s.Path("in"))
	s.Must(os.Remove(s.Path("in")))
	s.Replay(1, 0, "--all", "--jq", ".order_id = 2")
	s.Has("facts", "order_id", "1", "2", "3", "4")
}

func TestALargeFileIsSplitBetweenRows(t *testing.T) {
	const count = 200_000
	defer harness.SetCores(4)()
	s, text := harness.NewFixture(t), []byte(header)
	for n := range count {
		text = fmt.Appendf(text, "%d,\"%s\",1\n", n, strings.Repeat("1,line,1\n", 9))
	}
	s.Contract(fields)
	if s.Ingest(count, 0, s.Write("in", string(text))); len(s.Files("facts")) < 2 {
		t.Error("one core read it all")
	}
}

func TestARequestIsAFile(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(fields)
	e := s.StartEndpoint("ingest")
	e.Ask("POST", "/", header+rows)
	e.Ask("POST", "/", rows)
	s.Stops(e.Process, "")
	s.SameRows(s.Lines("facts"), landed)
	s.Has("dlq", "error_type", "PARSE_ERROR")
}

func TestInitDraftsTypes(t *testing.T) {
	s := harness.NewFixture(t)
	s.Init(s.Write("in", "Report\n\nid;zip;total;day;paid\n1;007;1.50;2024-05-01;true\n2;100;2;2024-05-02;false\n"))
	s.Ingest(2, 0, s.Path("in"))
	for name, want := range map[string]string{"id": "long", "zip": "string", "total": "decimal(18, 2)", "day": "date", "paid": "boolean"} {
		if got, _ := s.Table("facts").Schema().FindTypeByName(name); got == nil || got.String() != want {
			t.Errorf("%s is a %v", name, got)
		}
	}
}
