package integration

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/linkedin/goavro/v2"
)

func TestHiveFoldersAreReadAndTemporaryNamesWait(t *testing.T) {
	s := newFixture(t)
	s.write("in/_dt=2024-05-01/a.json", order(1))
	s.write("in/b.json", order(2))
	temporary := []string{"b.json._COPYING_", "c.json.tmp", "c.json.part", "c.json.inprogress", "c.json.tmp.4711", "c.json.Ab12cD34", "_temporary/0/dt=1/c.json", "dt=1._COPYING_/c.json"}
	for _, name := range temporary {
		s.write("in/"+name, order(3))
	}
	s.says(0, []string{"Ingested 2 events", fmt.Sprintf("Passed over %d files", len(temporary))}, "ingest", s.path("in"))
	s.ingest(0, 0, s.path("in/*.json*"))
	s.rename("in/c.json.part", "in/c.json")
	s.ingest(1, 0, s.path("in"))
	s.has("facts", "order_id", "1", "2", "3")
}

func TestEqualBytesAloneAreNoRename(t *testing.T) {
	s := newFixture(t)
	for n, text := range []string{order(1), order(1), order(1) + order(2), order(1)} {
		file := s.write(fmt.Sprintf("in/%c.json", 'a'+n), text)
		s.ingest(strings.Count(text, "\n"), 0, s.path("in"))
		s.must(os.Remove(file))
	}
	s.ingest(1, 0, s.write("in/e.json", order(1)))
	s.rename("in/e.json", "in/f.json")
	s.ingest(0, 0, s.path("in"))
}

func TestACopyThatIsShorterThanWhatWasReadDoesNotLandAgain(t *testing.T) {
	s := newFixture(t)
	s.write("in/app.log", orders(0, 100))
	s.ingest(90, 10, s.path("in"))
	s.write("in/app.log.1", orders(0, 80)) // copytruncate copied it before the last 20 were written
	s.write("in/app.log", orders(100, 110))
	s.ingest(9, 1, s.path("in"))
	s.ingest(0, 0, s.path("in"))
	s.must(os.Remove(s.path("in/app.log")))
	s.ingest(0, 0, s.path("in"))
	s.holdsOrders(110, false)
}

func TestAContractIsNoSource(t *testing.T) {
	s := newFixture(t)
	other := s.write("b.yaml", tablesYAML+ordersYAML)
	for _, command := range []string{"ingest", "audit", "check", "rebuild"} {
		s.fails(2, "is a contract, not a source", command, other)
	}
}

func TestRecordsThatHaveLandedDoNotComeAgainInAnotherFile(t *testing.T) {
	s := newFixture(t)
	s.write("in/a", orders(0, 10))
	s.write("in/b", orders(10, 20))
	s.ingest(18, 2, s.path("in"))
	s.write("in/all", orders(0, 20))
	s.must(os.Remove(s.path("in/a")))
	s.must(os.Remove(s.path("in/b")))
	s.fails(1, "it joins", "ingest", s.path("in"))

	s.ingest(9, 1, s.write("c", orders(20, 30)))
	s.run(0, "erase", "--where", "order_id=21", "--reason", "asked")
	s.write("c", strings.Replace(orders(20, 30), order(21), "", 1))
	s.fails(1, "would land twice", "ingest", s.path("c"), "--reingest-changed")
	s.ingest(8, 1, s.path("c"), "--reingest-changed", "--allow-doubles")
}

func TestAFileThatIsOverwrittenWithItsSizeAndTimeKeptIsNoticed(t *testing.T) {
	s := newFixture(t)
	s.ingest(1, 0, s.write("in", order(1)))
	before, err := os.Stat(s.path("in"))
	s.must(err)
	time.Sleep(20 * time.Millisecond) // a tick of the file system's clock
	s.must(os.Chtimes(s.write("in", order(3)), before.ModTime(), before.ModTime()))
	s.fails(1, "it was rewritten", "ingest", s.path("in"))
}

func TestAFileThatCannotLandIsLagAMetricAnAlertAndAFailedAudit(t *testing.T) {
	s := newFixture(t)
	hook := s.alertHook("new_fingerprint: false")
	s.write("in/a.json", orders(0, 10))
	s.write("in/b.csv", "id,total\n1,2\n3,4\n")
	follower := s.watched(s.path("in"))
	s.awaitRoute(follower, "/metrics", `sluice_unreadable_files{stream="orders"} 1`, `"} 17`+"\n")
	s.awaitText(&hook.got, "unreadable_source")
	if stdout, _ := s.run(3, "audit", s.path("in")); strings.Contains(stdout, "All agrees") {
		t.Errorf("the audit said %s", stdout)
	}
	s.must(follower.Process.Signal(os.Interrupt))
	s.exits(follower, 1)
}

func TestACodecThatSluiceLacksIsNamed(t *testing.T) {
	text := []byte(orders(0, 50))
	var zipped bytes.Buffer
	w := zlib.NewWriter(&zipped)
	_, _ = w.Write(text)
	_ = w.Close()
	block := snappy.Encode(nil, text)
	hadoop := append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(text))), uint32(len(block))), block...)
	s := newFixture(t)
	for name, content := range map[string][]byte{"zlib": zipped.Bytes(), "Hadoop's Snappy": hadoop, "raw Snappy": block, "raw deflate": zipped.Bytes()[2:]} {
		s.fails(1, name, "ingest", s.write("in", string(content)))
	}
	s.has("dlq", "id")
}

func TestASyncMarkerInAContainersHeaderIsNoBlock(t *testing.T) {
	var container bytes.Buffer
	const placeholder = "0123456789abcdef"
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{
		W: &container, Schema: `{"type":"record","name":"E","fields":[{"name":"id","type":"long"}]}`, MetaData: map[string][]byte{"sync": []byte(placeholder)},
	})
	s := newFixture(t)
	s.must(err)
	s.must(w.Append([]any{map[string]any{"id": 1}}))
	s.contract("format: avro\nfields: {id: long}")
	text := container.String()
	s.ingest(1, 0, s.write("in", strings.Replace(text, placeholder, text[len(text)-len(placeholder):], 1)))
}

func TestAFollowerWaitsForAHoleToBeFilledIn(t *testing.T) {
	s := newFixture(t)
	first, late, last := orders(0, 10), orders(10, 20), orders(20, 30)
	follower := s.start("ingest", s.write("in", first+strings.Repeat("\x00", len(late))+last), "--follow", "--commit-every", "20ms")
	s.eventually("what is before the hole lands", func() bool { return s.ledgerSum("events") >= 10 })
	file, err := os.OpenFile(s.path("in"), os.O_WRONLY, 0)
	s.must(err)
	defer file.Close()
	_, err = file.WriteAt([]byte(late), int64(len(first)))
	s.must(err)
	s.eventually("all lands", func() bool { return s.ledgerSum("events") >= 30 })
	s.stops(follower, "Ingested")
	s.holdsOrders(30, false)
}

func TestACompressionBombIsRefusedAndNotStored(t *testing.T) {
	var bomb bytes.Buffer
	w, err := zstd.NewWriter(&bomb, zstd.WithEncoderLevel(zstd.SpeedFastest))
	s := newFixture(t)
	s.must(err)
	_, err = io.WriteString(w, `{"a":"`)
	s.must(err)
	for range 200 {
		_, err = w.Write(bytes.Repeat([]byte("x"), 1<<20))
		s.must(err)
	}
	s.must(w.Close())
	s.fails(1, "decompress it first", "ingest", s.write("in", bomb.String()))
	if left := s.stored("_oversize"); len(left) > 0 {
		t.Errorf("it left %q", left)
	}
}

func TestAFollowerOfManyFilesStillSeesNewOnesAndOldOnesThatGrow(t *testing.T) {
	const files = 1100 // more than are listed for every commit
	s := newFixture(t)
	for n := range files {
		s.write(fmt.Sprint("in/", n), order(n))
	}
	follower := s.start("ingest", s.path("in"), "--follow", "--commit-every", "20ms")
	for step, name := range []string{"in/new", "in/0", ""} {
		s.eventually("all lands", func() bool { return s.ledgerSum("events") == files+step })
		if name != "" {
			s.append(name, order(files+step))
		}
	}
	s.stops(follower, "Ingested")
}

func TestAMoveByCopyThatWouldDoubleOrBringBackEventsIsRefused(t *testing.T) {
	s := newFixture(t)
	s.ingest(90, 10, s.write("a", orders(0, 100)))
	s.must(os.Remove(s.path("a")))
	s.fails(1, "would land twice", "ingest", s.write("b", orders(0, 105)))

	s.ingest(2, 0, s.write("c", orders(201, 203)))
	s.run(0, "erase", "--where", "order_id=201", "--reason", "asked")
	s.fails(1, "would come back", "ingest", s.write("d", orders(201, 203)))
}

func TestAFileThatIsUnpackedDoesNotLandAgain(t *testing.T) {
	s := newFixture(t)
	s.write("in/a.json.gz", gzipped(orders(0, 10)))
	s.ingest(9, 1, s.path("in"))
	s.write("in/a.json", orders(0, 10))
	s.ingest(0, 0, s.path("in"))
	s.must(os.Remove(s.path("in/a.json.gz")))
	s.ingest(0, 0, s.path("in"))
	s.holdsOrders(10, false)
}

func TestAnEqualTimeIsNoSignOfAMoveForAFileOfAnotherSize(t *testing.T) {
	s, unpacked := newFixture(t), time.Now().Add(-time.Hour)
	for name, n := range []int{1, 3} {
		file := s.write(fmt.Sprint("in/", name), orders(1, 1+n))
		s.must(os.Chtimes(file, unpacked, unpacked))
		s.ingest(n, 0, s.path("in"))
		s.must(os.Remove(file))
	}
}

func TestARotatedLogThatOnlyBeginsLikeTheLastIsNotPassedOver(t *testing.T) {
	s := newFixture(t)
	s.write("in/app.log", orders(1, 100))
	s.ingest(90, 9, s.path("in"))
	s.must(os.Remove(s.path("in/app.log")))
	s.write("in/app.log.1", order(1)+order(101))
	s.fails(1, "cannot tell whether it is a copy", "ingest", s.path("in"))
	s.ingest(2, 0, s.path("in"), "--allow-doubles")
}
