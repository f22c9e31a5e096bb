package harness

import (
	"fmt"
	"strings"
)

// StatesYAML is the contract of States. A row moves between partitions as its state changes.
const StatesYAML = `fields: {order_id: long, user_id: string, account: long, v: long, state: string}
current: {table: shop.now, key: [account], order: v, deleted: "state == 'closed'", partition: [state]}
`

// stateOf gives the n-th event its account, a version that is not in the order of n, and a state.
func stateOf(n int) (account, v int, state string) {
	return n * 7 % (5 + n/8), n + 40 - n*13%41, []string{"new", "paid", "paid", "closed"}[n*n/3%4]
}

// States returns orders that are also states of accounts. Every tenth has no user_id.
func States(from, to int) string {
	var text strings.Builder
	for n := from; n < to; n++ {
		account, v, state := stateOf(n)
		fmt.Fprintf(&text, `{"account":%d,"v":%d,"state":%q,%s`, account, v, state, Order(n)[1:])
	}
	return text.String()
}

// HoldsStates checks HoldsOrders, and that each account has the row of its latest fact.
func (s *Fixture) HoldsStates(n int, recovered bool) {
	s.Helper()
	s.HoldsOrders(n, recovered)
	isFact, latest := map[string]bool{}, map[int]int{}
	for _, id := range s.Column("facts", "order_id") {
		isFact[id] = true
	}
	for id := range n {
		account, v, _ := stateOf(id)
		before, hasOne := latest[account]
		if _, best, _ := stateOf(before); isFact[fmt.Sprint(id)] && (!hasOne || v >= best) {
			latest[account] = id
		}
	}
	var want []string
	for _, id := range latest {
		if _, _, state := stateOf(id); state != "closed" {
			want = append(want, fmt.Sprint(id))
		}
	}
	s.Has("now", "order_id", want...)
}

// KeepsStates has rivals update a current state, and a replay and upkeep follow. It is for any catalog and runner.
func (s *Fixture) KeepsStates(flags ...string) {
	const n = 3000
	s.Contract(strings.ReplaceAll(StatesYAML, "shop.", s.Namespace+"."))
	for k := range 3 {
		in := s.Append("in", States(k*n/3, (k+1)*n/3))
		for _, p := range []*Process{s.Start("ingest", append(flags, in)...), s.Start("ingest", in)} {
			s.Exits(p, 0)
		}
	}
	s.HoldsStates(n, false)
	s.Replay(n/10, 0, append(flags, "--all", "--jq", AddUser)...)
	s.HoldsStates(n, true)
	s.Balances()
	s.Maintain()
	s.HoldsStates(n, true)
}
