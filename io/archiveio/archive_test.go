package archiveio_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

func TestTheSoundRecordsOfADamagedSegmentLandAndTheRestIsANamedLoss(t *testing.T) {
	s := harness.NewFixture(t)
	e := s.StartEndpoint("collect", "--commit-every", "1h")
	s.PostsOrders(e, 0, 100, http.StatusOK)
	e.Ask("POST", "/", harness.Order(101))
	s.Stops(e.Process, "Collected 101 records")
	segment := s.Stored(".segment")[0]
	content, err := os.ReadFile(segment)
	s.Must(err)
	content[len(content)/2] ^= 1  // among the hundred, which have parity
	content[len(content)-20] ^= 1 // in the last record, which has a frame to itself
	s.Must(os.WriteFile(segment, content, 0o666))

	s.Fails(1, "the other 100 are sound", "ingest")
	s.HoldsOrders(100, false)
	s.Says(3, []string{"lost: " + segment, "after the one at offset"}, "audit")
	s.Command(0, "audit", "--accept")
	s.Ingest(0, 0)
	s.Command(0, "audit", "--deep")
}

func TestTheAuditSeesThatAReceiversNewestSegmentsAreGone(t *testing.T) {
	s := harness.NewFixture(t)
	s.Ingest(0, 0)
	e := s.StartEndpoint("collect")
	s.PostsOrders(e, 0, 10, http.StatusOK)
	s.Stops(e.Process, "Collected")
	s.Must(os.RemoveAll(s.Path("warehouse/_archive")))
	s.Says(3, []string{"gone from the archive, and had not landed"}, "audit")
	s.Command(0, "audit", "--accept")
	s.Command(0, "audit")
}

func TestWhatIsAcknowledgedAfterTheArchiveWasRemovedLands(t *testing.T) {
	s := harness.NewFixture(t)
	e := s.StartEndpoint("collect", "--commit-every", "1h")
	s.PostsOrders(e, 0, 10, http.StatusOK)
	s.Must(os.RemoveAll(s.Path("warehouse/_archive")))
	s.PostsOrders(e, 10, 20, http.StatusOK)
	s.Ingest(18, 2)
	s.Must(os.RemoveAll(s.Path("warehouse/_archive")))
	s.PostsOrders(e, 20, 30, http.StatusOK)
	s.Ingest(9, 1)
}

func TestAnEnvelopeCannotMultiplyItsHeaders(t *testing.T) {
	s := harness.NewFixture(t)
	s.Contract("envelope: {payload: events}\nfields: {a: int, long: {type: string, meta: headers.long}}")
	e := s.StartEndpoint("collect")
	for _, events := range []int{25_000, 10} {
		e.Ask("POST", "/", `{"events":[{}`+strings.Repeat(",{}", events-1)+"]}", "Long", strings.Repeat("x", 60_000))
	}
	s.Stops(e.Process, "Collected")
	s.Ingest(0, 1+10)
}

func TestAWarehouseInS3TablesIsRefused(t *testing.T) {
	s := harness.NewFixture(t)
	s.Deployment = []string{"--catalog", "http://127.0.0.1:1", "--warehouse", "s3://63a8e430--table-s3/side"}
	s.Fails(2, "another bucket", "ingest", "--listen", "127.0.0.1:0")
}
