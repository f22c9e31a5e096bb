package harness

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"time"

	"github.com/linkedin/goavro/v2"
)

const OrderSchema = `{"type":"record","name":"Order","fields":[
	{"name":"order_id","type":"long"}, {"name":"user_id","type":["null","string"]},
	{"name":"total","type":{"type":"bytes","logicalType":"decimal","precision":18,"scale":2}},
	{"name":"event_ts","type":{"type":"long","logicalType":"timestamp-micros"}}]}`

var OrderCodec, _ = goavro.NewCodec(OrderSchema)

// AvroOrder is order(n) as goavro takes it.
func AvroOrder(n int) any {
	var user any
	if n%10 != 0 {
		user = goavro.Union("string", fmt.Sprint("u", n%97))
	}
	return map[string]any{"order_id": n, "user_id": user, "total": big.NewRat(25, 2), "event_ts": time.UnixMilli(1_700_000_000_000)}
}

func Datum(n int) string {
	encoded, _ := OrderCodec.BinaryFromNative(nil, AvroOrder(n))
	return string(encoded)
}

func Framed(id uint32, body string) string {
	return string(binary.BigEndian.AppendUint32([]byte{0}, id)) + body
}
