package fileio_test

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

	"github.com/sluice/sluice/integration/harness"
)

func TestHiveFoldersAreReadAndTemporaryNamesWait(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("in/_dt=2024-05-01/a.json", harness.Order(1))
	s.Write("in/b.json", harness.Order(2))
	temporary := []string{
		"b.json._COPYING_", "c.json.tmp", "c.json.part", "c.json.inprogress",
		"c.json.tmp.4711", "c.json.Ab12cD34", "_temporary/0/dt=1/c.json", "dt=1._COPYING_/c.json",
	}
	for _, name := range temporary {
		s.Write("in/"+name, harness.Order(3))
	}
	s.Says(0, []string{"Ingested 2 events", fmt.Sprintf("Passed over %d files", len(temporary))}, "ingest", s.Path("in"))
	s.Ingest(0, 0, s.Path("in/*.json*"))
	s.Rename("in/c.json.part", "in/c.json")
	s.Ingest(1, 0, s.Path("in"))
	s.Has("facts", "order_id", "1", "2", "3")
}

func TestEqualBytesAloneAreNoRename(t *testing.T) {
	s := harness.NewFixture(t)
	for n, text := range []string{harness.Order(1), harness.Order(1), harness.Order(1) + harness.Order(2), harness.Order(1)} {
		file := s.Write(fmt.Sprintf("in/%c.json", 'a'+n), text)
		s.Ingest(strings.Count(text, "\n"), 0, s.Path("in"))
		s.Must(os.Remove(file))
	}
	s.Ingest(1, 0, s.Write("in/e.json", harness.Order(1)))
	s.Rename("in/e.json", "in/f.json")
	s.Ingest(0, 0, s.Path("in"))
}

func TestACopyThatIsShorterThanWhatWasReadDoesNotLandAgain(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("in/app.log", harness.Orders(0, 100))
	s.Ingest(90, 10, s.Path("in"))
	s.Write("in/app.log.1", harness.Orders(0, 80)) // copytruncate copied it before the last 20 were written
	s.Write("in/app.log", harness.Orders(100, 110))
	s.Ingest(9, 1, s.Path("in"))
	s.Ingest(0, 0, s.Path("in"))
	s.Must(os.Remove(s.Path("in/app.log")))
	s.Ingest(0, 0, s.Path("in"))
	s.HoldsOrders(110, false)
}

func TestAContractIsNoSource(t *testing.T) {
	s := harness.NewFixture(t)
	other := s.Write("b.yaml", harness.TablesYAML+harness.OrdersYAML)
	for _, command := range []string{"ingest", "audit", "check", "rebuild"} {
		s.Fails(2, "is a contract, not a source", command, other)
	}
}

func TestRecordsThatHaveLandedDoNotComeAgainInAnotherFile(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("in/a", harness.Orders(0, 10))
	s.Write("in/b", harness.Orders(10, 20))
	s.Ingest(18, 2, s.Path("in"))
	s.Write("in/all", harness.Orders(0, 20))
	s.Must(os.Remove(s.Path("in/a")))
	s.Must(os.Remove(s.Path("in/b")))
	s.Fails(1, "it joins", "ingest", s.Path("in"))

	s.Ingest(9, 1, s.Write("c", harness.Orders(20, 30)))
	s.Command(0, "erase", "--where", "order_id=21", "--reason", "asked")
	s.Write("c", strings.Replace(harness.Orders(20, 30), harness.Order(21), "", 1))
	s.Fails(1, "would land twice", "ingest", s.Path("c"), "--reingest-changed")
	s.Ingest(8, 1, s.Path("c"), "--reingest-changed", "--allow-doubles")
}

func TestAFileThatIsOverwrittenWithItsSizeAndTimeKeptIsNoticed(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(1, 0, s.Write("in", harness.Order(1)))
	before, err := os.Stat(s.Path("in"))
	s.Must(err)
	time.Sleep(20 * time.Millisecond) // a tick of the file system's clock
	s.Must(os.Chtimes(s.Write("in", harness.Order(3)), before.ModTime(), before.ModTime()))
	s.Fails(1, "it was rewritten", "ingest", s.Path("in"))
}

func TestAFileThatCannotLandIsLagAMetricAnAlertAndAFailedAudit(t *testing.T) {
	s := harness.NewFixture(t)
	hook := s.AlertHook("new_fingerprint: false")
	s.Write("in/a.json", harness.Orders(0, 10))
	s.Write("in/b.csv", "id,total\n1,2\n3,4\n")
	follower := s.Watched(s.Path("in"))
	s.AwaitRoute(follower, "/metrics", `sluice_unreadable_files{stream="orders"} 1`, `"} 17`+"\n")
	s.AwaitText(&hook.Got, "unreadable_source")
	if stdout, _ := s.Command(3, "audit", s.Path("in")); strings.Contains(stdout, "All agrees") {
		t.Errorf("the audit said %s", stdout)
	}
	s.Must(follower.Process.Signal(os.Interrupt))
	s.Exits(follower, 1)
}

func TestACodecThatSluiceLacksIsNamed(t *testing.T) {
	text := []byte(harness.Orders(0, 50))
	var zipped bytes.Buffer
	w := zlib.NewWriter(&zipped)
	_, _ = w.Write(text)
	_ = w.Close()
	block := snappy.Encode(nil, text)
	hadoop := append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(text))), uint32(len(block))), block...)
	s := harness.NewFixture(t)
	for name, content := range map[string][]byte{
		"zlib": zipped.Bytes(), "Hadoop's Snappy": hadoop, "raw Snappy": block, "raw deflate": zipped.Bytes()[2:],
	} {
		s.Fails(1, name, "ingest", s.Write("in", string(content)))
	}
	s.Has("dlq", "id")
}

func TestASyncMarkerInAContainersHeaderIsNoBlock(t *testing.T) {
	var container bytes.Buffer
	const placeholder = "0123456789abcdef"
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{
		W: &container, Schema: `{"type":"record","name":"E","fields":[{"name":"id","type":"long"}]}`,
		MetaData: map[string][]byte{"sync": []byte(placeholder)},
	})
	s := harness.NewFixture(t)
	s.Must(err)
	s.Must(w.Append([]any{map[string]any{"id": 1}}))
	s.Contract("format: avro\nfields: {id: long}")
	text := container.String()
	s.Ingest(1, 0, s.Write("in", strings.Replace(text, placeholder, text[len(text)-len(placeholder):], 1)))
}

func TestAFollowerWaitsForAHoleToBeFilledIn(t *testing.T) {
	s := harness.NewFixture(t)
	first, late, last := harness.Orders(0, 10), harness.Orders(10, 20), harness.Orders(20, 30)
	follower := s.Start("ingest", s.Write("in", first+strings.Repeat("\x00", len(late))+last), "--follow", "--commit-every", "20ms")
	s.Eventually("what is before the hole lands", func() bool { return s.LedgerSum("events") >= 10 })
	file, err := os.OpenFile(s.Path("in"), os.O_WRONLY, 0)
	s.Must(err)
	defer file.Close()
	_, err = file.WriteAt([]byte(late), int64(len(first)))
	s.Must(err)
	s.Eventually("all lands", func() bool { return s.LedgerSum("events") >= 30 })
	s.Stops(follower, "Ingested")
	s.HoldsOrders(30, false)
}

func TestACompressionBombIsRefusedAndNotStored(t *testing.T) {
	var bomb bytes.Buffer
	w, err := zstd.NewWriter(&bomb, zstd.WithEncoderLevel(zstd.SpeedFastest))
	s := harness.NewFixture(t)
	s.Must(err)
	_, err = io.WriteString(w, `{"a":"`)
	s.Must(err)
	for range 200 {
		_, err = w.Write(bytes.Repeat([]byte("x"), 1<<20))
		s.Must(err)
	}
	s.Must(w.Close())
	s.Fails(1, "decompress it first", "ingest", s.Write("in", bomb.String()))
	if left := s.Stored("_oversize"); len(left) > 0 {
		t.Errorf("it left %q", left)
	}
}

func TestAFollowerOfManyFilesStillSeesNewOnesAndOldOnesThatGrow(t *testing.T) {
	const files = 1100 // more than are listed for every commit
	s := harness.NewFixture(t)
	for n := range files {
		s.Write(fmt.Sprint("in/", n), harness.Order(n))
	}
	follower := s.Start("ingest", s.Path("in"), "--follow", "--commit-every", "20ms")
	for step, name := range []string{"in/new", "in/0", ""} {
		s.Eventually("all lands", func() bool { return s.LedgerSum("events") == files+step })
		if name != "" {
			s.Append(name, harness.Order(files+step))
		}
	}
	s.Stops(follower, "Ingested")
}

func TestAMoveByCopyThatWouldDoubleOrBringBackEventsIsRefused(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(90, 10, s.Write("a", harness.Orders(0, 100)))
	s.Must(os.Remove(s.Path("a")))
	s.Fails(1, "would land twice", "ingest", s.Write("b", harness.Orders(0, 105)))

	s.Ingest(2, 0, s.Write("c", harness.Orders(201, 203)))
	s.Command(0, "erase", "--where", "order_id=201", "--reason", "asked")
	s.Fails(1, "would come back", "ingest", s.Write("d", harness.Orders(201, 203)))
}

func TestAFileThatIsUnpackedDoesNotLandAgain(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("in/a.json.gz", harness.Gzipped(harness.Orders(0, 10)))
	s.Ingest(9, 1, s.Path("in"))
	s.Write("in/a.json", harness.Orders(0, 10))
	s.Ingest(0, 0, s.Path("in"))
	s.Must(os.Remove(s.Path("in/a.json.gz")))
	s.Ingest(0, 0, s.Path("in"))
	s.HoldsOrders(10, false)
}

func TestAnEqualTimeIsNoSignOfAMoveForAFileOfAnotherSize(t *testing.T) {
	s, unpacked := harness.NewFixture(t), time.Now().Add(-time.Hour)
	for name, n := range []int{1, 3} {
		file := s.Write(fmt.Sprint("in/", name), harness.Orders(1, 1+n))
		s.Must(os.Chtimes(file, unpacked, unpacked))
		s.Ingest(n, 0, s.Path("in"))
		s.Must(os.Remove(file))
	}
}

func TestARotatedLogThatOnlyBeginsLikeTheLastIsNotPassedOver(t *testing.T) {
	s := harness.NewFixture(t)
	s.Write("in/app.log", harness.Orders(1, 100))
	s.Ingest(90, 9, s.Path("in"))
	s.Must(os.Remove(s.Path("in/app.log")))
	s.Write("in/app.log.1", harness.Order(1)+harness.Order(101))
	s.Fails(1, "cannot tell whether it is a copy", "ingest", s.Path("in"))
	s.Ingest(2, 0, s.Path("in"), "--allow-doubles")
}
