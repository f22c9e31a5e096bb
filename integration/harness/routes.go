package harness

import (
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// RoutedHead and RoutedYAML are the contract of TypedOrders: one listed route, tables on demand, and columns that grow.
const (
	RoutedHead = "name: orders\ntables: {dead_letters: shop.dlq}\n"
	RoutedYAML = `fields: {order_id: long, user_id: string}
unknown: add
route:
  by: type
  to:
    T0: {table: shop.listed, fields: {total: "decimal(18,2)"}}
  others: "shop.{route}"
`
)

// Routed writes a contract that has no tables.facts.
func (s *Fixture) Routed(body string) {
	s.Write("c.yaml", strings.ReplaceAll(RoutedHead+body, "shop.", s.Namespace+"."))
}

// TypedTables are those of TypedOrders, in the order of their types.
func TypedTables() []string { return []string{"listed", "t1", "t2"} }

// lateKey is one of up to 40 keys, which orders bring as they go on.
func lateKey(n int) string { return fmt.Sprint("k", bits.Len(uint(n))+n/4000%20) }

// TypedOrders returns orders of three types. Each has a key of its own time, also in an object. Every tenth has no user_id.
func TypedOrders(from, to int) string {
	var text strings.Builder
	for n := from; n < to; n++ {
		fmt.Fprintf(&text, `{"type":"T%d","%s":%d,"more":{"%[2]s":["v%[3]d"]},%s`, n%3, lateKey(n), n, Order(n)[1:])
	}
	return text.String()
}

// HoldsTypedOrders checks that each of the orders 0 to n is once in its table with all its keys, or else an open dead letter.
func (s *Fixture) HoldsTypedOrders(n int, recovered bool) {
	s.Helper()
	seen, facts := make([]int, n), 0
	note := func(r Row) int {
		id, err := strconv.Atoi(r.Text("order_id"))
		if err != nil || id >= n {
			s.Fatalf("an order that was never sent: %v", r)
		}
		seen[id]++
		return id
	}
	for kind, table := range TypedTables() {
		for _, r := range s.Rows(table) {
			id := note(r)
			more, _ := r["more"].(map[string]any)
			value, _ := strconv.ParseFloat(r.Text(lateKey(id)), 64)
			if facts++; id%3 != kind || value != float64(id) || fmt.Sprint(more[lateKey(id)]) != fmt.Sprintf("[v%d]", id) {
				s.Fatalf("%s has %v", table, r)
			}
		}
	}
	for _, letter := range s.Rows("dlq") {
		if letter.Text("status") == "open" && (recovered || note(s.Decode(letter.Text("payload")))%10 != 0) {
			s.Fatalf("this is open: %v", letter)
		}
	}
	if i := slices.IndexFunc(seen, func(times int) bool { return times != 1 }); i >= 0 {
		s.Fatalf("order %d is there %d times", i, seen[i])
	}
	if events, landed := s.LedgerSum("events"), s.LedgerSum("facts"); events != n || landed != facts {
		s.Fatalf("the ledger has %d events and %d facts, not %d and %d", events, landed, n, facts)
	}
}

// RoutesAndGrows has rivals make tables and add columns, and a replay add more. It is for any catalog and runner.
func (s *Fixture) RoutesAndGrows(flags ...string) {
	const n = 9000
	s.Routed(RoutedYAML)
	var rivals []*Process
	for k := range 2 {
		rivals = append(rivals, s.Start("ingest", append(flags, s.Write(fmt.Sprint("in/", k), TypedOrders(k*n/2, (k+1)*n/2)))...))
	}
	for _, p := range rivals {
		s.Exits(p, 0)
	}
	s.HoldsTypedOrders(n, false)
	s.Replay(n/10, 0, append(flags, "--all", "--jq", AddUser+" | .mended = true")...)
	s.HoldsTypedOrders(n, true)
	if !s.Table("t1").HasColumn("mended") {
		s.Error("the replay has added no column")
	}
	s.Balances()
}
