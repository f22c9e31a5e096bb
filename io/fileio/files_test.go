package fileio_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/klauspost/compress/zstd"

	"github.com/sluice/sluice/integration/harness"
)

func zstded(text string) string {
	encoder, _ := zstd.NewWriter(nil)
	return string(encoder.EncodeAll([]byte(text), nil))
}

func inUTF16(text string) string {
	out := []byte{0xFE, 0xFF}
	for _, unit := range utf16.Encode([]rune(text)) {
		out = append(out, byte(unit>>8), byte(unit))
	}
	return string(out)
}

func TestEveryFormOfAFileGivesTheSameRows(t *testing.T) {
	clean := harness.Orders(0, 20)
	array := "[" + strings.ReplaceAll(strings.TrimSpace(clean), "\n", ",\n") + "]"
	pretty := strings.NewReplacer("{", "{\n  ", `,"`, ",\n  \"", "}", "\n}").Replace
	for name, text := range map[string]string{
		"BOM, CRLF and blank lines": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n\r\n"),
		"no final newline":          strings.TrimSpace(clean),
		"UTF-16":                    inUTF16(clean),
		"gzip in two members":       harness.Gzipped(clean[:100]) + harness.Gzipped(clean[100:]),
		"zstd of a UTF-16 array":    zstded(inUTF16(array)),
		"array":                     array,
		"pretty array":              pretty(array),
		"pretty values":             pretty(clean),
		"values on one line":        strings.ReplaceAll(clean, "\n", ""),
	} {
		t.Run(name, func(t *testing.T) {
			s := harness.NewFixture(t)
			s.Ingest(18, 2, s.Write("in", text))
			s.Ingest(0, 0, s.Path("in"))
			s.HoldsOrders(20, false)
			s.UseWarehouse("piped")
			s.Stdin = text
			s.Ingest(18, 2, "-")
			s.HoldsOrders(20, false)
		})
	}
}

func TestAFileIsReadOnceUnderEverySpelling(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("in/day 1/a.jsonl", harness.Orders(0, 10))
	s.Write("in/b.jsonl", harness.Orders(10, 20))
	s.Write("in/_SUCCESS", "x")
	s.Write("in/.tmp/c.jsonl", "x")
	s.Must(os.Symlink(s.Path("in"), s.Path("in/loop")))
	s.Must(os.Link(s.Path("in/b.jsonl"), s.Path("hard")))
	s.Ingest(9, 1, s.Path("in/*.jsonl"), s.Path("in/b.jsonl"))
	s.Ingest(9, 1, s.Path("in/**"))
	s.Ingest(0, 0, s.Path("in"), s.Path("in/loop/day 1")+"/../b.jsonl", "file://"+s.Path("in/day%201/a.jsonl"))
	s.Ingest(0, 0, s.Path("hard"))
	s.Ingest(0, 0, s.Path("**/*.json*"))
	s.Ingest(0, 0, s.Dir) // with the warehouse and the contract in it
	s.HoldsOrders(20, false)
}

func TestACopyIsANewFile(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(9, 1, s.Write("a", harness.Orders(0, 10)))
	s.Ingest(9, 1, s.Write("b", harness.Orders(0, 10)))
}

func TestALargeFileIsSplitAtLineEnds(t *testing.T) {
	s := harness.NewFixture(t)
	padded := strings.ReplaceAll(harness.Orders(0, 20_000), "}\n", "}"+strings.Repeat(" ", 1000)+"\r\n")
	defer harness.SetCores(2)()
	s.Ingest(18_000, 2000, s.Write("in", padded))
	if starts := s.Column("orders_ledger", "start_offset"); len(starts) != 6 {
		t.Errorf("expected two entries of a range each, got ranges from %v", starts)
	}
	s.Ingest(9, 1, s.Append("in", harness.Orders(20_000, 20_010)))
	s.HoldsOrders(20_010, false)
}

func TestACutOffLine(t *testing.T) {
	line := harness.Order(1)
	t.Run("is superseded once whole", func(t *testing.T) {
		s := harness.NewFixture(t)
		s.Ingest(1, 1, s.Write("in", harness.Order(2)+line[:10]))
		s.Ingest(0, 0, s.Path("in"))
		s.Ingest(0, 1, s.Append("in", line[10:20]))
		s.Ingest(2, 0, s.Append("in", line[20:]+harness.Order(3)))
		s.Has("facts", "order_id", "1", "2", "3")
		s.Has("dlq", "status", "discarded", "discarded")
	})
	t.Run("lands the rest of an envelope whose start was recovered", func(t *testing.T) {
		for cure, landed := range map[string]int{`{"batch":[$1]}`: 2, `{"batch":[]}`: 0} {
			s := harness.NewFixture(t)
			s.Contract(harness.OrdersYAML + "envelope: {payload: batch}")
			whole := harness.Batched("", "batch", harness.Order(1), harness.Order(2), harness.Order(3), harness.Order(10)) + "\n"
			cut := strings.Index(whole, `"order_id":3`)
			s.Ingest(0, 1, s.Write("in", whole[:cut]))
			s.Replay(1, 0, "--all", "--replace", `^\{"batch":\[(.*),\{$`, "--with", cure)
			s.Ingest(3-landed, 1, s.Append("in", whole[cut:]))
			s.Has("facts", "order_id", "1", "2", "3")
			s.Balances()
		}
	})
	t.Run("stays one dead letter if it only gets its line end", func(t *testing.T) {
		s := harness.NewFixture(t)
		s.Ingest(0, 1, s.Write("in", line[:10]))
		s.Ingest(1, 0, s.Append("in", "\r\n"+harness.Order(3)))
		s.Has("dlq", "status", "open")
	})
	t.Run("is skipped if a replay has landed it", func(t *testing.T) {
		s := harness.NewFixture(t)
		s.Ingest(0, 1, s.Write("in", line[:len(line)-2]))
		s.Replay(1, 0, "--all", "--replace", "$", "--with", "}")
		s.Ingest(1, 0, s.Append("in", "}\n"+harness.Order(3)))
		s.Has("facts", "order_id", "1", "3")
	})
	t.Run("in an array", func(t *testing.T) {
		s := harness.NewFixture(t)
		s.Ingest(1, 1, s.Write("in", "["+harness.Order(2)+","+line[:10]))
		s.Ingest(1, 0, s.Append("in", line[10:]+"]"))
		s.Ingest(1, 0, s.Write("in", "["+harness.Order(2)+","+line+","+harness.Order(3)+"]"))
		s.Has("facts", "order_id", "1", "2", "3")
	})
}

func TestRotation(t *testing.T) {
	for name, rotate := range map[string]func(s *harness.Fixture){
		"by renaming": func(s *harness.Fixture) { s.Rename("in/app.log", "in/app.log.1") },
		"by copying":  func(s *harness.Fixture) { s.Write("in/app.log.1", harness.Orders(0, 20)) },
		"by compressing": func(s *harness.Fixture) {
			s.Write("in/app.log.1.gz", harness.Gzipped(harness.Orders(0, 20)))
			s.Must(os.Remove(s.Path("in/app.log")))
		},
	} {
		for _, source := range []string{"in", "in/app.log"} {
			t.Run(name+" of "+source, func(t *testing.T) {
				s := harness.NewFixture(t)
				s.Write("in/app.log", harness.Orders(0, 10))
				s.Ingest(9, 1, s.Path(source))
				s.Append("in/app.log", harness.Orders(10, 20))
				rotate(s)
				s.Write("in/app.log", "")
				s.Ingest(9, 1, s.Path(source))
				s.Append("in/app.log", harness.Orders(20, 30))
				s.Ingest(9, 1, s.Path(source))
				s.Ingest(0, 0, s.Path("in"))
				s.HoldsOrders(30, false)
			})
		}
	}
}

func TestARotatedLogIsReadToItsEnd(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(9, 1, s.Write("app.log", harness.Orders(0, 10)))
	s.Rename("app.log", "app.log.1")
	s.Ingest(9, 1, s.Write("app.log", harness.Orders(10, 20)))
	s.Append("app.log.1", harness.Orders(20, 30)) // its writer has not reopened it yet
	s.Ingest(9, 1, s.Path("app.log"))
	s.Append("app.log.1", harness.Orders(30, 40))
	s.Rename("app.log.1", "app.log.2")
	s.Ingest(9, 1, s.Path("app.log"))
	s.HoldsOrders(40, false)
}

func TestARotationSeenHalfwayLandsNothingTwice(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(9, 1, s.Write("in/app.log", harness.Orders(0, 10)))
	s.Write("in/app.log.1", harness.Orders(0, 10))
	s.Ingest(0, 0, s.Path("in"))
	s.Write("in/app.log", harness.Orders(10, 20))
	s.Ingest(9, 1, s.Path("in"))
	s.Write("in/app.log.1.gz", harness.Gzipped(harness.Orders(0, 10)))
	s.Ingest(0, 0, s.Path("in"))
	s.Must(os.Remove(s.Path("in/app.log.1")))
	s.Write("in/app.log.2", harness.Orders(20, 30))
	s.Ingest(9, 1, s.Path("in"))
	s.HoldsOrders(30, false)
}

func TestLessThanALineSettlesNoFraming(t *testing.T) {
	s := harness.NewFixture(t)
	bare := func(n int) string { return strings.TrimSpace(harness.Order(n)) }
	s.Ingest(1, 0, s.Write("a", bare(1)))
	s.Ingest(2, 0, s.Append("a", bare(2)+bare(3)))
	s.Ingest(1, 0, s.Write("b", "[\n"+bare(4)))
	s.Ingest(2, 0, s.Append("b", ",\n"+bare(5)+",\n"+bare(6)+"\n]\n"))
	s.Ingest(2, 0, s.Write("c", strings.Replace(bare(7), "u7", strings.Repeat("u", 100_000), 1)+bare(8)))
}

func TestAChangedFileIsNamedAndOthersLand(t *testing.T) {
	long := harness.Orders(0, 1000)
	for name, changed := range map[string]string{
		"shortened":            harness.Orders(0, 500),
		"edited in its middle": strings.Replace(long, `"order_id":555`, `"order_id":556`, 1),
	} {
		t.Run(name, func(t *testing.T) {
			s := harness.NewFixture(t)
			s.Ingest(900, 100, s.Write("in/a", long))
			s.Write("in/a", changed)
			s.Write("in/b", harness.Orders(1000, 1010))
			s.Fails(1, "in/a: it was rewritten or shortened", "ingest", s.Path("in"))
			s.HoldsOrders(1010, false)
			events := strings.Count(changed, "\n")
			s.Ingest(events*9/10, events/10, s.Path("in"), "--reingest-changed", "--allow-doubles")
			s.Ingest(0, 0, s.Path("in"))
		})
	}
}

func TestATouchedFileGivesNothing(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(9, 1, s.Write("in", harness.Orders(0, 10)))
	s.Must(os.Chtimes(s.Path("in"), time.Now(), time.Now().Add(time.Hour)))
	s.Ingest(0, 0, s.Path("in"))
}

func TestACutOffArchiveIsCompletedLater(t *testing.T) {
	for format, whole := range map[string]string{
		"gzip": harness.Gzipped(harness.Orders(10, 30_000)), "zstd": zstded(harness.Orders(10, 30_000)),
	} {
		t.Run(format, func(t *testing.T) {
			s := harness.NewFixture(t)
			s.Write("in/a", whole[:len(whole)*3/4])
			s.Write("in/b", harness.Orders(0, 10))
			s.Fails(1, "in/a: its "+format+" data is cut off", "ingest", s.Path("in"))
			s.HoldsOrders(10, false)
			s.Write("in/a", whole)
			s.Command(0, "ingest", s.Path("in"))
			s.HoldsOrders(30_000, false)
		})
	}
}

func TestWhatIsNotJSONIsRefusedWhole(t *testing.T) {
	s := harness.NewFixture(t)
	s.Fails(1, "it is CSV", "ingest", s.Write("a", "order_id,user_id\n1,u1\n"))
	s.Fails(1, "nowhere: it does not exist", "ingest", s.Path("nowhere"))
	s.Fails(1, "a topic is written kafka://broker:9092/orders", "ingest", "broker:9092/orders")
	s.Fails(1, "no file matches", "ingest", s.Path("*.jsonl"))
	s.Stdin = "PAR1\x15\x00"
	s.Fails(1, "standard input: it is Parquet", "ingest", "-")
	s.Has("dlq", "id")
	s.Ingest(0, 2, s.Path("a"), "--framing", "lines")
}

func TestAnOversizeRecordIsKeptWholeAndReplayed(t *testing.T) {
	huge := strings.Replace(harness.Order(1), "{", `{"note":"`+strings.Repeat("é", 2_000_000)+`",`, 1)
	for _, source := range []string{"file", "stdin"} {
		t.Run(source, func(t *testing.T) {
			s := harness.NewFixture(t)
			s.Contract(harness.OrdersYAML + "max_record_bytes: 1MB")
			s.Stdin = harness.Order(2) + huge + harness.Order(3)
			s.Ingest(2, 1, map[string]string{"file": s.Write("in", s.Stdin), "stdin": "-"}[source])
			letter := s.Rows("dlq")[0]
			kept, err := os.ReadFile(strings.TrimPrefix(letter.Text("payload_ref"), "file://"))
			if err != nil || string(kept)+"\n" != huge || !strings.HasPrefix(huge, letter.Text("payload")) ||
				letter.Text("source_offset") != fmt.Sprint(len(harness.Order(2))) {
				t.Fatalf("kept %d of %d bytes (%v), at %s", len(kept), len(huge), err, letter["source_offset"])
			}
			s.Replay(0, 1)
			s.Replay(1, 0, "--all", "--jq", "del(.note)")
			s.Has("facts", "order_id", "1", "2", "3")
		})
	}
}

func TestALineOver64KiBLands(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(1, 0, s.Write("in", strings.Replace(harness.Order(1), "u1", strings.Repeat("u", 3_000_000), 1)))
}

func TestEachRunTakesAllOfStandardInput(t *testing.T) {
	s := harness.NewFixture(t)
	s.Stdin = harness.Orders(0, 10)
	s.Ingest(9, 1, "-", "--dry-run")
	s.Ingest(9, 1, "-")
	s.Ingest(9, 1, "-")
	if ids := s.Column("dlq", "id"); ids[0] == ids[1] {
		t.Error("two events have one id")
	}
	s.Ingest(0, 0)
}

func TestFollow(t *testing.T) {
	s := harness.NewFixture(t)
	text := harness.Orders(0, 20)
	s.Write("in/app.log", text[:len(text)-20])
	p := s.Start("ingest", s.Path("in"), "--follow", "--commit-every", "50ms")
	s.Eventually("the whole lines land", func() bool { return len(s.Lines("facts")) == 17 })
	s.Append("in/app.log", text[len(text)-20:])
	s.Rename("in/app.log", "in/app.log.1")
	s.Write("in/app.log", harness.Orders(20, 30))
	s.Eventually("both files land", func() bool { return s.LedgerSum("events") == 30 })
	entries := len(s.Lines("orders_ledger"))
	time.Sleep(300 * time.Millisecond)
	if now := len(s.Lines("orders_ledger")); now != entries {
		t.Errorf("an idle follower made the ledger grow from %d rows to %d", entries, now)
	}
	s.Append("in/app.log", harness.Orders(30, 40))
	s.Must(p.Process.Signal(syscall.SIGTERM))
	s.Exits(p, 0)
	s.HoldsOrders(40, false)
}
