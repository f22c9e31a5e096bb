package sluice_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners/direct" //nolint:staticcheck // it opens no port

	"github.com/sluice/sluice"
)

const orders = `
name: orders
tables: {facts: shop.orders, dead_letters: shop.orders_dlq}
fields:
  order_id: string
  total: decimal(18,2)
`

func printCommit(c sluice.Commit) { fmt.Printf("%d facts, %d dead letter\n", c.Facts, c.DeadLetters) }
func printFact(fact string)       { fmt.Println(fact) }
func printLetter(l sluice.DeadLetter) {
	fmt.Println(l.ErrorType, l.ErrorMessage)
}
func printMessage(m sluice.Message) { fmt.Printf("%s %d %s\n", m.Source, m.Offset, m.Payload) }

// From a topic to Iceberg. Any transform of your own may stand between the two.
func Example() {
	broker, stop := startBroker("orders", `{"order_id":"a","total":9.90}`, `{"order_id":"b","total":1}`, `{"order_id":"c"}`)
	defer stop()
	warehouse, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(warehouse)

	ctx := context.Background()
	contract, err := sluice.ParseContract(orders)
	if err != nil {
		log.Panic(err)
	}
	tables, err := sluice.OpenIceberg(ctx, contract, sluice.IcebergOptions{Warehouse: warehouse})
	if err != nil {
		log.Panic(err)
	}
	pipeline, s := beam.NewPipelineWithRoot()
	messages := sluice.ReadKafka(s, "kafka://"+broker+"/orders", sluice.KafkaOptions{})
	beam.ParDo0(s, printCommit, tables.Write(s, messages))
	if _, err := direct.Execute(ctx, pipeline); err != nil {
		log.Panic(err)
	}
	// Output: 2 facts, 1 dead letter
}

func ExampleReadKafka() {
	broker, stop := startBroker("greetings", "hello", "world")
	defer stop()

	pipeline, s := beam.NewPipelineWithRoot()
	beam.ParDo0(s, printMessage, sluice.ReadKafka(s, "kafka://"+broker+"/greetings", sluice.KafkaOptions{}))
	if _, err := direct.Execute(context.Background(), pipeline); err != nil {
		log.Panic(err)
	}
	// Output:
	// kafka://greetings/0 0 hello
	// kafka://greetings/0 1 world
}

func ExampleParse() {
	contract, err := sluice.ParseContract(orders)
	if err != nil {
		log.Panic(err)
	}
	pipeline, s := beam.NewPipelineWithRoot()
	facts, deadLetters := sluice.Parse(s, contract, beam.Create(s, `{"order_id":"a","total":"9.9"}`, `{"total":1}`))
	beam.ParDo0(s, printFact, facts)
	beam.ParDo0(s, printLetter, deadLetters)
	if _, err := direct.Execute(context.Background(), pipeline); err != nil {
		log.Panic(err)
	}
	// Output:
	// {"order_id":"a","total":9.90}
	// SCHEMA_VIOLATION $.order_id: required, but missing
}
