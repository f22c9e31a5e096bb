// Command avro writes a container file of shipments with goavro, as a producer would.
package main

import (
	_ "embed"
	"log"
	"os"
	"time"

	"github.com/linkedin/goavro/v2"
)

//go:embed shipment.avsc
var schema string

func main() {
	container, err := goavro.NewOCFWriter(goavro.OCFConfig{W: os.Stdout, Schema: schema, CompressionName: goavro.CompressionSnappyLabel})
	if err != nil {
		log.Fatal(err)
	}
	noon := time.Date(2024, time.May, 3, 12, 0, 0, 0, time.UTC)
	err = container.Append([]map[string]any{
		{"order_id": "o-1001", "carrier": goavro.Union("string", "post"), "shipped": noon},
		{"order_id": "o-1002", "carrier": nil, "shipped": noon.Add(time.Hour)},
		{"order_id": "o-1003", "carrier": goavro.Union("string", "courier"), "shipped": noon.Add(2 * time.Hour)},
	})
	if err != nil {
		log.Fatal(err)
	}
}
