package harness

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// LandEveryType fills all three tables, with a column that older files lack.
func (s *Fixture) LandEveryType() {
	s.Contract(EveryTypeYAML + "partition: [days(ts), bucket(3, s)]")
	s.Ingest(3, 2, s.Write("in", EveryTypeEvents+"\xff\x00\n"))
	s.Contract(EveryTypeYAML + "lineage: true")
	s.Replay(1, 1, "--all", "--jq", ".i = 0")
}

// LandManyRows fills pages enough for every way that they are encoded, and returns the facts' digest in SQL.
func (s *Fixture) LandManyRows() (query, want string) {
	const n = 100_000
	s.Contract("fields: {n: long, id: string, kind: {type: string, optional: true}, later: string, amount: 'decimal(9,2)', same: long}")
	var text strings.Builder
	var ids, kinds, later, amounts int
	for i := range n {
		kind := "null"
		if i%7 != 0 {
			kind, kinds = fmt.Sprintf(`"%d"`, i%5), kinds+i%5
		}
		fmt.Fprintf(&text, `{"n":%d,"id":"o-%09d","kind":%s,"later":"%d","amount":%d,"same":7}`+"\n",
			i, i*7919%n, kind, max(i-80_000, 0), i*31%500)
		ids, later, amounts = ids+i*7919%n*(i%3), later+max(i-80_000, 0), amounts+i*31%500
	}
	s.Ingest(n, 0, s.Write("many", text.String()))
	return "SELECT concat_ws(' ', sum(CAST(substr(id, 3) AS BIGINT) * mod(n, 3)), sum(CAST(kind AS BIGINT)), sum(CAST(later AS BIGINT)), sum(amount), sum(same)) AS digest FROM facts",
		fmt.Sprintf(`{"digest":"%d %d %d %d.00 %d"}`, ids, kinds, later, amounts, 7*n)
}

// SameRows compares rows of JSON, whatever their order and escapes.
func (s *Fixture) SameRows(got, want []string) {
	s.Helper()
	for _, line := range got {
		i := slices.IndexFunc(want, func(other string) bool { return reflect.DeepEqual(s.Decode(line), s.Decode(other)) })
		if i < 0 {
			s.Fatalf("read %s which is not among\n%s", line, strings.Join(want, "\n"))
		}
		want = slices.Delete(slices.Clone(want), i, i+1)
	}
	if len(want) > 0 {
		s.Fatalf("did not read %s", want)
	}
}

const EveryTypeYAML = `fields:
  i: int
  l: {type: long, optional: true}
  s: {type: string, optional: true}
  small: {type: decimal(9,2), optional: true}
  medium: {type: decimal(18,2), optional: true}
  large: {type: decimal(38,10), optional: true}
  d: {type: double, optional: true}
  b: {type: boolean, optional: true}
  ts: {type: timestamp, optional: true}
  day: {type: date, optional: true}
  bin: {type: binary, optional: true}
  j: {type: json, optional: true}
  list: {type: list, optional: true, of: {type: list, optional: true, of: {type: int, optional: true}}}
  map: {type: map, optional: true, of: {type: struct, fields: {n: decimal(20,1), tags: {type: list, of: string}}}}
  st: {type: struct, optional: true, fields: {a: boolean, inner: {type: struct, optional: true, fields: {x: {type: string, optional: true}}}}}
`

// EveryTypeFacts is three rows as they are stored, and as events give them but for j.
var EveryTypeFacts = []string{
	`{"i":-2147483648,"l":-9223372036854775808,"s":"","small":-9999999.99,"medium":-0.01,"large":-9999999999999999999999999999.9999999999,"d":-1.5,"b":false,` +
		`"ts":"1969-12-31T23:59:59.999999Z","day":"1969-12-31","bin":"","j":"[]","list":[],"map":{},"st":{"a":false,"inner":null}}`,
	`{"i":1,"l":null,"s":null,"small":null,"medium":null,"large":null,"d":null,"b":null,"ts":null,"day":null,"bin":null,"j":null,"list":null,"map":null,"st":null}`,
	`{"i":2147483647,"l":9007199254740993,"s":"Zoë/../東京 %20 a string of more than sixteen characters","small":0.10,"medium":9999999999999999.99,"large":0.0000000001,"d":0.1,"b":true,` +
		`"ts":"2024-05-01T10:00:00.123456Z","day":"2024-02-29","bin":"AP8=","j":"[]","list":[[1,null],null,[],[2]],` +
		`"map":{"k":{"n":1234567890123456789.5,"tags":["a","b"]},"l":{"n":-1.0,"tags":[]}},"st":{"a":true,"inner":{"x":null}}}`,
}

// EveryTypeEvents is those three, and one that fails.
var EveryTypeEvents = strings.ReplaceAll(strings.Join(EveryTypeFacts, "\n"), `"j":"[]"`, `"j":[ ]`) + "\n" + `{"i":"x"}` + "\n"

// EveryPartition is each transform on each type that it takes.
var EveryPartition = []string{
	"[]", "[i, l, s, medium]", "[large, d, b, ts, day, bin]", "[hours(ts), days(day)]",
	"[days(ts), months(day)]", "[months(ts), years(day)]", "[years(ts)]",
	"[bucket(7, i), bucket(7, l), bucket(7, s), bucket(7, medium), bucket(7, large), bucket(7, ts), bucket(7, day), bucket(7, bin)]",
	"[truncate(16, l), truncate(3, s), truncate(50, medium), truncate(1, bin)]",
}
