package integration

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/klauspost/compress/zstd"
)

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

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
	clean := orders(0, 20)
	array := "[" + strings.ReplaceAll(strings.TrimSpace(clean), "\n", ",\n") + "]"
	pretty := strings.NewReplacer("{", "{\n  ", `,"`, ",\n  \"", "}", "\n}").Replace
	for name, text := range map[string]string{
		"BOM, CRLF and blank lines": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n\r\n"),
		"no final newline":          strings.TrimSpace(clean),
		"UTF-16":                    inUTF16(clean),
		"gzip in two members":       gzipped(clean[:100]) + gzipped(clean[100:]),
		"zstd of a UTF-16 array":    zstded(inUTF16(array)),
		"array":                     array,
		"pretty array":              pretty(array),
		"pretty values":             pretty(clean),
		"values on one line":        strings.ReplaceAll(clean, "\n", ""),
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t)
			s.ingest(18, 2, s.write("in", text))
			s.ingest(0, 0, s.path("in"))
			s.holdsOrders(20, false)
			s.useWarehouse("piped")
			s.stdin = text
			s.ingest(18, 2, "-")
			s.holdsOrders(20, false)
		})
	}
}

func TestAFileIsReadOnceUnderEverySpelling(t *testing.T) {
	s := newFixture(t)
	s.write("in/day 1/a.jsonl", orders(0, 10))
	s.write("in/b.jsonl", orders(10, 20))
	s.write("in/_SUCCESS", "x")
	s.write("in/.tmp/c.jsonl", "x")
	s.must(os.Symlink(s.path("in"), s.path("in/loop")))
	s.must(os.Link(s.path("in/b.jsonl"), s.path("hard")))
	s.ingest(9, 1, s.path("in/*.jsonl"), s.path("in/b.jsonl"))
	s.ingest(9, 1, s.path("in/**"))
	s.ingest(0, 0, s.path("in"), s.path("in/loop/day 1")+"/../b.jsonl", "file://"+s.path("in/day%201/a.jsonl"))
	s.ingest(0, 0, s.path("hard"))
	s.ingest(0, 0, s.path("**/*.json*"))
	s.ingest(0, 0, s.dir) // with the warehouse and the contract in it
	s.holdsOrders(20, false)
}

func TestACopyIsANewFile(t *testing.T) {
	s := newFixture(t)
	s.ingest(9, 1, s.write("a", orders(0, 10)))
	s.ingest(9, 1, s.write("b", orders(0, 10)))
}

func TestALargeFileIsSplitAtLineEnds(t *testing.T) {
	s := newFixture(t)
	padded := strings.ReplaceAll(orders(0, 20_000), "}\n", "}"+strings.Repeat(" ", 1000)+"\r\n")
	defer setCores(2)()
	s.ingest(18_000, 2000, s.write("in", padded))
	if starts := s.column("orders_ledger", "start_offset"); len(starts) != 6 {
		t.Errorf("expected two entries of a range each, got ranges from %v", starts)
	}
	s.ingest(9, 1, s.append("in", orders(20_000, 20_010)))
	s.holdsOrders(20_010, false)
}

func TestACutOffLine(t *testing.T) {
	line := order(1)
	t.Run("is superseded once whole", func(t *testing.T) {
		s := newFixture(t)
		s.ingest(1, 1, s.write("in", order(2)+line[:10]))
		s.ingest(0, 0, s.path("in"))
		s.ingest(0, 1, s.append("in", line[10:20]))
		s.ingest(2, 0, s.append("in", line[20:]+order(3)))
		s.has("facts", "order_id", "1", "2", "3")
		s.has("dlq", "status", "discarded", "discarded")
	})
	t.Run("lands the rest of an envelope whose start was recovered", func(t *testing.T) {
		for cure, landed := range map[string]int{`{"batch":[$1]}`: 2, `{"batch":[]}`: 0} {
			s := newFixture(t)
			s.contract(ordersYAML + "envelope: {payload: batch}")
			whole := batched("", "batch", order(1), order(2), order(3), order(10)) + "\n"
			cut := strings.Index(whole, `"order_id":3`)
			s.ingest(0, 1, s.write("in", whole[:cut]))
			s.replay(1, 0, "--all", "--replace", `^\{"batch":\[(.*),\{$`, "--with", cure)
			s.ingest(3-landed, 1, s.append("in", whole[cut:]))
			s.has("facts", "order_id", "1", "2", "3")
			s.balances()
		}
	})
	t.Run("stays one dead letter if it only gets its line end", func(t *testing.T) {
		s := newFixture(t)
		s.ingest(0, 1, s.write("in", line[:10]))
		s.ingest(1, 0, s.append("in", "\r\n"+order(3)))
		s.has("dlq", "status", "open")
	})
	t.Run("is skipped if a replay has landed it", func(t *testing.T) {
		s := newFixture(t)
		s.ingest(0, 1, s.write("in", line[:len(line)-2]))
		s.replay(1, 0, "--all", "--replace", "$", "--with", "}")
		s.ingest(1, 0, s.append("in", "}\n"+order(3)))
		s.has("facts", "order_id", "1", "3")
	})
	t.Run("in an array", func(t *testing.T) {
		s := newFixture(t)
		s.ingest(1, 1, s.write("in", "["+order(2)+","+line[:10]))
		s.ingest(1, 0, s.append("in", line[10:]+"]"))
		s.ingest(1, 0, s.write("in", "["+order(2)+","+line+","+order(3)+"]"))
		s.has("facts", "order_id", "1", "2", "3")
	})
}

func TestRotation(t *testing.T) {
	for name, rotate := range map[string]func(s *fixture){
		"by renaming": func(s *fixture) { s.rename("in/app.log", "in/app.log.1") },
		"by copying":  func(s *fixture) { s.write("in/app.log.1", orders(0, 20)) },
		"by compressing": func(s *fixture) {
			s.write("in/app.log.1.gz", gzipped(orders(0, 20)))
			s.must(os.Remove(s.path("in/app.log")))
		},
	} {
		for _, source := range []string{"in", "in/app.log"} {
			t.Run(name+" of "+source, func(t *testing.T) {
				s := newFixture(t)
				s.write("in/app.log", orders(0, 10))
				s.ingest(9, 1, s.path(source))
				s.append("in/app.log", orders(10, 20))
				rotate(s)
				s.write("in/app.log", "")
				s.ingest(9, 1, s.path(source))
				s.append("in/app.log", orders(20, 30))
				s.ingest(9, 1, s.path(source))
				s.ingest(0, 0, s.path("in"))
				s.holdsOrders(30, false)
			})
		}
	}
}

func TestARotatedLogIsReadToItsEnd(t *testing.T) {
	s := newFixture(t)
	s.ingest(9, 1, s.write("app.log", orders(0, 10)))
	s.rename("app.log", "app.log.1")
	s.ingest(9, 1, s.write("app.log", orders(10, 20)))
	s.append("app.log.1", orders(20, 30)) // its writer has not reopened it yet
	s.ingest(9, 1, s.path("app.log"))
	s.append("app.log.1", orders(30, 40))
	s.rename("app.log.1", "app.log.2")
	s.ingest(9, 1, s.path("app.log"))
	s.holdsOrders(40, false)
}

func TestARotationSeenHalfwayLandsNothingTwice(t *testing.T) {
	s := newFixture(t)
	s.ingest(9, 1, s.write("in/app.log", orders(0, 10)))
	s.write("in/app.log.1", orders(0, 10))
	s.ingest(0, 0, s.path("in"))
	s.write("in/app.log", orders(10, 20))
	s.ingest(9, 1, s.path("in"))
	s.write("in/app.log.1.gz", gzipped(orders(0, 10)))
	s.ingest(0, 0, s.path("in"))
	s.must(os.Remove(s.path("in/app.log.1")))
	s.write("in/app.log.2", orders(20, 30))
	s.ingest(9, 1, s.path("in"))
	s.holdsOrders(30, false)
}

func TestLessThanALineSettlesNoFraming(t *testing.T) {
	s := newFixture(t)
	bare := func(n int) string { return strings.TrimSpace(order(n)) }
	s.ingest(1, 0, s.write("a", bare(1)))
	s.ingest(2, 0, s.append("a", bare(2)+bare(3)))
	s.ingest(1, 0, s.write("b", "[\n"+bare(4)))
	s.ingest(2, 0, s.append("b", ",\n"+bare(5)+",\n"+bare(6)+"\n]\n"))
	s.ingest(2, 0, s.write("c", strings.Replace(bare(7), "u7", strings.Repeat("u", 100_000), 1)+bare(8)))
}

func TestAChangedFileIsNamedAndOthersLand(t *testing.T) {
	long := orders(0, 1000)
	for name, changed := range map[string]string{
		"shortened":            orders(0, 500),
		"edited in its middle": strings.Replace(long, `"order_id":555`, `"order_id":556`, 1),
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t)
			s.ingest(900, 100, s.write("in/a", long))
			s.write("in/a", changed)
			s.write("in/b", orders(1000, 1010))
			s.fails(1, "in/a: it was rewritten or shortened", "ingest", s.path("in"))
			s.holdsOrders(1010, false)
			events := strings.Count(changed, "\n")
			s.ingest(events*9/10, events/10, s.path("in"), "--reingest-changed", "--allow-doubles")
			s.ingest(0, 0, s.path("in"))
		})
	}
}

func TestATouchedFileGivesNothing(t *testing.T) {
	s := newFixture(t)
	s.ingest(9, 1, s.write("in", orders(0, 10)))
	s.must(os.Chtimes(s.path("in"), time.Now(), time.Now().Add(time.Hour)))
	s.ingest(0, 0, s.path("in"))
}

func TestACutOffArchiveIsCompletedLater(t *testing.T) {
	for format, whole := range map[string]string{"gzip": gzipped(orders(10, 30_000)), "zstd": zstded(orders(10, 30_000))} {
		t.Run(format, func(t *testing.T) {
			s := newFixture(t)
			s.write("in/a", whole[:len(whole)*3/4])
			s.write("in/b", orders(0, 10))
			s.fails(1, "in/a: its "+format+" data is cut off", "ingest", s.path("in"))
			s.holdsOrders(10, false)
			s.write("in/a", whole)
			s.run(0, "ingest", s.path("in"))
			s.holdsOrders(30_000, false)
		})
	}
}

func TestWhatIsNotJSONIsRefusedWhole(t *testing.T) {
	s := newFixture(t)
	s.fails(1, "it is CSV", "ingest", s.write("a", "order_id,user_id\n1,u1\n"))
	s.fails(1, "nowhere: it does not exist", "ingest", s.path("nowhere"))
	s.fails(1, "a topic is written kafka://broker:9092/orders", "ingest", "broker:9092/orders")
	s.fails(1, "no file matches", "ingest", s.path("*.jsonl"))
	s.stdin = "PAR1\x15\x00"
	s.fails(1, "standard input: it is Parquet", "ingest", "-")
	s.has("dlq", "id")
	s.ingest(0, 2, s.path("a"), "--framing", "lines")
}

func TestAnOversizeRecordIsKeptWholeAndReplayed(t *testing.T) {
	huge := strings.Replace(order(1), "{", `{"note":"`+strings.Repeat("é", 2_000_000)+`",`, 1)
	for _, source := range []string{"file", "stdin"} {
		t.Run(source, func(t *testing.T) {
			s := newFixture(t)
			s.contract(ordersYAML + "max_record_bytes: 1MB")
			s.stdin = order(2) + huge + order(3)
			s.ingest(2, 1, map[string]string{"file": s.write("in", s.stdin), "stdin": "-"}[source])
			letter := s.rows("dlq")[0]
			kept, err := os.ReadFile(strings.TrimPrefix(letter.text("payload_ref"), "file://"))
			if err != nil || string(kept)+"\n" != huge || !strings.HasPrefix(huge, letter.text("payload")) || letter.text("source_offset") != fmt.Sprint(len(order(2))) {
				t.Fatalf("kept %d of %d bytes (%v), at %s", len(kept), len(huge), err, letter["source_offset"])
			}
			s.replay(0, 1)
			s.replay(1, 0, "--all", "--jq", "del(.note)")
			s.has("facts", "order_id", "1", "2", "3")
		})
	}
}

func TestALineOver64KiBLands(t *testing.T) {
	s := newFixture(t)
	s.ingest(1, 0, s.write("in", strings.Replace(order(1), "u1", strings.Repeat("u", 3_000_000), 1)))
}

func TestEachRunTakesAllOfStandardInput(t *testing.T) {
	s := newFixture(t)
	s.stdin = orders(0, 10)
	s.ingest(9, 1, "-", "--dry-run")
	s.ingest(9, 1, "-")
	s.ingest(9, 1, "-")
	if ids := s.column("dlq", "id"); ids[0] == ids[1] {
		t.Error("two events have one id")
	}
	s.ingest(0, 0)
}

func TestFollow(t *testing.T) {
	s := newFixture(t)
	text := orders(0, 20)
	s.write("in/app.log", text[:len(text)-20])
	p := s.start("ingest", s.path("in"), "--follow", "--commit-every", "50ms")
	s.eventually("the whole lines land", func() bool { return len(s.lines("facts")) == 17 })
	s.append("in/app.log", text[len(text)-20:])
	s.rename("in/app.log", "in/app.log.1")
	s.write("in/app.log", orders(20, 30))
	s.eventually("both files land", func() bool { return s.ledgerSum("events") == 30 })
	entries := len(s.lines("orders_ledger"))
	time.Sleep(300 * time.Millisecond)
	if now := len(s.lines("orders_ledger")); now != entries {
		t.Errorf("an idle follower made the ledger grow from %d rows to %d", entries, now)
	}
	s.append("in/app.log", orders(30, 40))
	s.must(p.Process.Signal(syscall.SIGTERM))
	s.exits(p, 0)
	s.holdsOrders(40, false)
}
