package harness

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"strings"
)

func Gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

const (
	TablesYAML = "name: orders\ntables: {facts: shop.facts, dead_letters: shop.dlq}\n"
	OrdersYAML = `fields:
  order_id: long
  user_id: string
  total: decimal(18,2)
  event_time: {type: timestamp, from: event_ts}
partition: [days(event_time)]
`
	AddUser = `.user_id = "u"`
)

// Order returns the n-th event as a line. Every tenth has no user_id.
func Order(n int) string {
	user := fmt.Sprintf(`"user_id":"u%d",`, n%97)
	if n%10 == 0 {
		user = ""
	}
	return fmt.Sprintf(`{"order_id":%d,%s"total":12.5,"event_ts":%d}`+"\n", n, user, 1_700_000_000_000+n%2*86_400_000)
}

func Orders(from, to int) string {
	var text strings.Builder
	for n := from; n < to; n++ {
		text.WriteString(Order(n))
	}
	return text.String()
}

// HoldsOrders checks that each of the orders 0 to n is a fact or an open dead
// letter, once, and that the ledger adds up to the same.
func (s *Fixture) HoldsOrders(n int, recovered bool) {
	s.Helper()
	seen, open := make([]int, n), 0
	note := func(r Row) {
		var id int
		if _, err := fmt.Sscan(r.Text("order_id"), &id); err != nil || id >= n {
			s.Fatalf("an order that was never sent: %v", r)
		}
		seen[id]++
	}
	facts, letters := s.Rows("facts"), s.Rows("dlq")
	for _, fact := range facts {
		note(fact)
	}
	for _, letter := range letters {
		if letter.Text("status") == "open" {
			note(s.Decode(letter.Text("payload")))
			open++
		}
	}
	if i := slices.IndexFunc(seen, func(times int) bool { return times != 1 }); i >= 0 {
		s.Fatalf("order %d is there %d times", i, seen[i])
	}
	if want := (n + 9) / 10; len(letters) != want || recovered && open > 0 || !recovered && open != want {
		s.Fatalf("%d dead letters, of which %d are open, for %d broken orders", len(letters), open, want)
	}
	if events, landed := s.LedgerSum("events"), s.LedgerSum("facts"); events != n || landed != len(facts) {
		s.Fatalf("the ledger has %d events and %d facts, not %d and %d", events, landed, n, len(facts))
	}
}
