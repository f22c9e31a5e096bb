package main

import (
	"bufio"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
)

// changeMaker makes the same changes of accounts on every run. Each key comes once, and then keys come at random.
type changeMaker struct {
	random     *rand.Rand
	keys, made int
}

func newChangeMaker(keys int) *changeMaker {
	return &changeMaker{random: rand.New(rand.NewPCG(3, 3)), keys: keys}
}

func (m *changeMaker) next() (id, cents int, micros int64) {
	if id = m.made; id >= m.keys {
		id = m.random.IntN(m.keys)
	}
	m.made++
	return id, m.random.IntN(1e7), 1_767_225_600_000_000 + int64(m.made)*100
}

const accountsContract = `name: accounts
tables: {facts: shop.changes, dead_letters: shop.dlq}
fields: {id: long, email: string, plan: string, balance: "decimal(12,2)", updated: {type: timestamp, unit: us}}
current: {table: shop.accounts, key: id, order: updated}
`

func planOf(cents int) string { return []string{"free", "team", "business"}[cents%3] }

func (m *changeMaker) writeJSON(to io.Writer, n int) error {
	out := bufio.NewWriter(to)
	for range n {
		id, cents, micros := m.next()
		fmt.Fprintf(out, `{"id":%d,"email":"user%[1]d@example.com","plan":%q,"balance":%d.%02d,"updated":%d}`+"\n",
			id, planOf(cents), cents/100, cents%100, micros)
	}
	return out.Flush()
}

// connectSchema spells a struct whose fields are given as name:type, or as name:type:logical-type.
func connectSchema(name string, fields ...string) string {
	for i, f := range fields {
		if parts := strings.Split(f, ":"); !strings.HasPrefix(f, "{") {
			fields[i] = fmt.Sprintf(`{"type":%q,"optional":true,"field":%q`, parts[1], parts[0])
			if len(parts) > 2 {
				fields[i] += fmt.Sprintf(`,"name":%q,"version":1`, parts[2])
			}
			fields[i] += "}"
		}
	}
	return fmt.Sprintf(`{"type":"struct","fields":[%s],"optional":true,"name":"shop.public.accounts.%s","field":%[2]q}`,
		strings.Join(fields, ","), name)
}

// debezium returns what makes the messages of Debezium's connector for PostgreSQL, with their schemas.
func (m *changeMaker) debezium() func() (key, value []byte) {
	row := func(name string) string {
		return connectSchema(name, "id:int64", "email:string", "plan:string", `{"type":"bytes","optional":true,"field":"balance",`+
			`"name":"org.apache.kafka.connect.data.Decimal","version":1,"parameters":{"scale":"2","connect.decimal.precision":"12"}}`,
			"updated:int64:io.debezium.time.MicroTimestamp")
	}
	keySchema, schema := connectSchema("Key", "id:int64"), connectSchema("Envelope", row("before"), row("after"),
		connectSchema("source", strings.Fields("version:string connector:string name:string ts_ms:int64 snapshot:string:io.debezium.data.Enum "+
			"db:string sequence:string ts_us:int64 ts_ns:int64 schema:string table:string txId:int64 lsn:int64 xmin:int64")...),
		connectSchema("transaction", "id:string", "total_order:int64", "data_collection_order:int64"),
		"op:string", "ts_ms:int64", "ts_us:int64", "ts_ns:int64")
	return func() (key, value []byte) {
		id, cents, micros := m.next()
		times, lsn := fmt.Sprintf(`"ts_ms":%d,"ts_us":%d,"ts_ns":%[2]d000`, micros/1000, micros), 26_000_000+200*m.made
		balance := base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, uint32(cents)))
		value = fmt.Appendf(nil, `{"schema":%s,"payload":{"before":null,"after":{"id":%d,"email":"user%[2]d@example.com","plan":%q,"balance":%q,`+
			`"updated":%d},"source":{"version":"3.7.1.Final","connector":"postgresql","name":"shop",%s,"snapshot":"false","db":"shop",`+
			`"sequence":"[\"%d\",\"%[7]d\"]","schema":"public","table":"accounts","txId":%d,"lsn":%[7]d,"xmin":null},"transaction":null,"op":"u",%[6]s}}`,
			schema, id, planOf(cents), balance, micros, times, lsn, m.made)
		return fmt.Appendf(nil, `{"schema":%s,"payload":{"id":%d}}`, keySchema, id), value
	}
}
