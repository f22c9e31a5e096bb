package csvformat_test

import (
	"fmt"
	"os"
	"slices"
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
		"spaced":        {"order_id, \"note\", zip\n1, \"a, \"\"b\"\"\nc\", 007\n2, , 5\" 9\n"},
		"joined":        {header + strings.Replace(rows, "007\n", "007\n"+strings.ToUpper(header), 1)},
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
	for _, text := range []string{"order_id,zip\n1,a\n" + header + rows, "1,a,b\n2,a,b\n3,note,zip\n4,a,b\n", "7,zip\n"} {
		s.Fails(1, "plainly its one header", "ingest", s.Write("in", text))
	}
	s.Fails(1, "a second header", "ingest", s.Write("in", header+rows+"zip,note,order_id\n1,a,3\n"))
	s.Ingest(0, 0, s.Write("in", strings.TrimSpace(header)))
	s.Ingest(1, 4, s.Append("in", "\n1,a\n2,a,b,c\n3,a,b\n5,\xfc,b\n4,5\" a,\"b\n6,a,b\n"))
	if groups := slices.Compact(s.Column("dlq", "fingerprint")); len(groups) != 4 {
		t.Errorf("four causes have the groups %s", groups)
	}
	if r := s.Erase("--where", "order_id=2", "--dry-run"); r.DeadLetters != 1 {
		t.Errorf("an erasure would take %+v", r)
	}
	said := strings.Join(s.Column("dlq", "error_message"), "\n")
	for _, want := range []string{"fewer cells", "more cells", "quote is not closed", "CSV UTF-8"} {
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

func TestARowThatLandedUnfinishedDoesNotLandAgain(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract(fields)
	s.Ingest(1, 0, s.Write("in", header+"1,a,12"))
	s.Ingest(1, 1, s.Append("in", "34\n2,a,5\n"))
	s.Says(0, []string{"before its writer had finished"}, "dlq list")
	s.Has("facts", "zip", "12", "5")
}

func TestValuesLandAsDatabasesSpellThem(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("format: csv\nfields: {paid: boolean, raw: binary, doc: json, n: {type: long, from: doc.n}}")
	s.Ingest(1, 0, s.Write("in", "paid,raw,doc\nt,\\x01,\"{\"\"n\"\": 1}\"\n"))
	s.SameRows(s.Lines("facts"), []string{`{"paid":true,"raw":"AQ==","doc":"{\"n\":1}","n":1}`})
	s.UseWarehouse("narrow")
	s.Contract("format: csv\nfields: {n: {type: long, optional: true}}")
	s.Ingest(2, 0, s.Write("in", "n\n1\n\"\"\n"))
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
