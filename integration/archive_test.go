package integration

import (
	"net/http"
	"os"
	"strings"
	"testing"
)

func TestTheSoundRecordsOfADamagedSegmentLandAndTheRestIsANamedLoss(t *testing.T) {
	s := newFixture(t)
	e := s.startEndpoint("collect", "--commit-every", "1h")
	s.postsOrders(e, 0, 100, http.StatusOK)
	e.ask("POST", "/", order(101))
	s.stops(e.process, "Collected 101 records")
	segment := s.stored(".segment")[0]
	content, err := os.ReadFile(segment)
	s.must(err)
	content[len(content)/2] ^= 1  // among the hundred, which have parity
	content[len(content)-20] ^= 1 // in the last record, which has a frame to itself
	s.must(os.WriteFile(segment, content, 0o666))

	s.fails(1, "the other 100 are sound", "ingest")
	s.holdsOrders(100, false)
	s.says(3, []string{"lost: " + segment, "after the one at offset"}, "audit")
	s.run(0, "audit", "--accept")
	s.ingest(0, 0)
	s.run(0, "audit", "--deep")
}

func TestTheAuditSeesThatAReceiversNewestSegmentsAreGone(t *testing.T) {
	s := newFixture(t)
	s.ingest(0, 0)
	e := s.startEndpoint("collect")
	s.postsOrders(e, 0, 10, http.StatusOK)
	s.stops(e.process, "Collected")
	s.must(os.RemoveAll(s.path("warehouse/_archive")))
	s.says(3, []string{"gone from the archive, and had not landed"}, "audit")
	s.run(0, "audit", "--accept")
	s.run(0, "audit")
}

func TestWhatIsAcknowledgedAfterTheArchiveWasRemovedLands(t *testing.T) {
	s := newFixture(t)
	e := s.startEndpoint("collect", "--commit-every", "1h")
	s.postsOrders(e, 0, 10, http.StatusOK)
	s.must(os.RemoveAll(s.path("warehouse/_archive")))
	s.postsOrders(e, 10, 20, http.StatusOK)
	s.ingest(18, 2)
	s.must(os.RemoveAll(s.path("warehouse/_archive")))
	s.postsOrders(e, 20, 30, http.StatusOK)
	s.ingest(9, 1)
}

func TestAnEnvelopeCannotMultiplyItsHeaders(t *testing.T) {
	s := newFixture(t)
	s.contract("envelope: {payload: events}\nfields: {a: int, long: {type: string, meta: headers.long}}")
	e := s.startEndpoint("collect")
	for _, events := range []int{25_000, 10} {
		e.ask("POST", "/", `{"events":[{}`+strings.Repeat(",{}", events-1)+"]}", "Long", strings.Repeat("x", 60_000))
	}
	s.stops(e.process, "Collected")
	s.ingest(0, 1+10)
}

func TestAWarehouseInS3TablesIsRefused(t *testing.T) {
	s := newFixture(t)
	s.deployment = []string{"--catalog", "http://127.0.0.1:1", "--warehouse", "s3://63a8e430--table-s3/side"}
	s.fails(2, "another bucket", "ingest", "--listen", "127.0.0.1:0")
}
