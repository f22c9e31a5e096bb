package harness

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/driver/sources"
	"github.com/sluice/sluice/internal/ops/backfill"
)

// CorrectedYAML is OrdersYAML with another total, and a rule that the orders 3, 13 and so on break.
const CorrectedYAML = `fields:
  order_id: long
  user_id: string
  total: {type: "decimal(18,2)", from: order_id}
  event_time: {type: timestamp, from: event_ts}
partition: [days(event_time)]
rules: {not_3: "order_id % 10 != 3"}
`

// SecondDay is the range of the odd orders.
func SecondDay() []string { return []string{"--since", "2023-11-15", "--until", "2023-11-16"} }

func (s *Fixture) BackfillJob(run *driver.Run) error {
	_, err := backfill.Run(s.Context(), run, sources.Inputs{}, backfill.Range{})
	return err
}

func (s *Fixture) Backfills(replaced, deadLetters, kept int, args ...string) {
	s.Helper()
	stdout, _ := s.Command(0, "backfill", append(args, "--json")...)
	var r struct {
		Replaced, Kept int
		DeadLetters    int `json:"dead_letters"`
	}
	s.Must(json.Unmarshal([]byte(stdout), &r))
	if r.Replaced != replaced || r.DeadLetters != deadLetters || r.Kept != kept {
		s.Fatalf("backfill %q gave %+v, not %d replaced, %d dead letters and %d kept", args, r, replaced, deadLetters, kept)
	}
}

// HoldsCorrected checks that each of the orders 0 to n is there once, as CorrectedYAML has it or else as OrdersYAML does.
func (s *Fixture) HoldsCorrected(n int, isCorrected func(id int) bool) {
	s.Helper()
	got := map[string][]string{}
	for _, r := range s.Rows("facts") {
		got[r.Text("order_id")] = append(got[r.Text("order_id")], r.Text("total"))
	}
	for _, l := range s.Rows("dlq") {
		if id := s.Decode(l.Text("payload")).Text("order_id"); l.Text("status") == "open" {
			got[id] = append(got[id], "open")
		}
	}
	for id := range n {
		want := "12.50"
		if id%10 == 0 || id%10 == 3 && isCorrected(id) {
			want = "open"
		} else if isCorrected(id) {
			want = fmt.Sprint(id, ".00")
		}
		if has := strings.Join(got[fmt.Sprint(id)], " and "); has != want {
			s.Fatalf("order %d is %q, not %s", id, has, want)
		}
	}
	if len(got) != n || s.LedgerSum("events") != n || s.LedgerSum("facts") != len(s.Lines("facts")) {
		s.Fatalf("%d orders, and the ledger has %d events and %d facts", len(got), s.LedgerSum("events"), s.LedgerSum("facts"))
	}
}

// CorrectsADay is for any catalog and runner.
func (s *Fixture) CorrectsADay(flags ...string) {
	const n = 3000
	s.Contract(OrdersYAML)
	s.Ingest(n*9/10, n/10, s.Write("in", Orders(0, n)))
	s.Contract(CorrectedYAML)
	s.Backfills(n*4/10, n/10, 0, append(SecondDay(), flags...)...)
	s.HoldsCorrected(n, func(id int) bool { return id%2 == 1 })
	s.Balances()
}
