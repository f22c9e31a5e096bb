package watch_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/integration/harness"
)

func TestANewKeyIsInTheSummaryTheMetricsAndOneAlert(t *testing.T) {
	s := harness.NewFixture(t)
	const contract = "fields: {id: long, promo_code: {type: string, optional: true}}\n"
	s.Contract(contract)
	s.Says(0, []string{"Keys that no field reads", "2  $.old"}, "ingest", s.Write("in", `{"id":1,"old":1}`+"\n"+`{"id":2,"old":1}`+"\n"))
	s.Contract(contract + "alerts: {new_key: true}")
	p := s.Watched(s.Path("in"))
	s.AwaitRoute(p, "/metrics", `sluice_drift_total{path="$.old",stream="orders"} 2`)
	s.Append("in", `{"id":3,"old":1,"promoCode":"x"}`+"\n")
	s.AwaitText(&p.Said, "1 new key that no field reads; the key of the field promo_code looks renamed\" keys=[$.promoCode]")
	s.AwaitRoute(p, "/metrics", `sluice_drift_looks_renamed{path="$.promoCode",stream="orders"} 1`, `sluice_drift_paths{stream="orders"} 2`)
	s.EndWatched(p)
	if alerts := strings.Count(p.Said.String(), "new key"); alerts != 1 {
		t.Errorf("there were %d alerts:\n%s", alerts, &p.Said)
	}
}
