package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

// connectTable is the orders' table as the sink can fill it: by the keys' own names, and with nothing required, since a record
// that the table refuses stops the task.
const connectTable = `name: %s
tables: {facts: shop.%[1]s, dead_letters: shop.%[1]s_unused}
fields:
  order_id: {type: string, optional: true}
  user_id: {type: string, optional: true}
  total_value: {type: "decimal(18,2)", optional: true}
  event_ts: {type: timestamp, optional: true}
partition: [days(event_ts)]
`

// connectSink has a task for each core, large polls, and a commit every few seconds in the place of every five minutes.
// The short sessions let a worker take over soon after a kill.
const connectSink = `name=%s
connector.class=org.apache.iceberg.connect.IcebergSinkConnector
tasks.max=%d
topics=%[1]s
key.converter=org.apache.kafka.connect.converters.ByteArrayConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
value.converter.schemas.enable=false
errors.tolerance=all
errors.deadletterqueue.topic.name=%[1]s-dlq
errors.deadletterqueue.topic.replication.factor=1
errors.deadletterqueue.context.headers.enable=true
consumer.override.max.poll.records=10000
consumer.override.session.timeout.ms=6000
consumer.override.heartbeat.interval.ms=1000
iceberg.kafka.session.timeout.ms=6000
iceberg.kafka.heartbeat.interval.ms=1000
iceberg.tables=shop.%[1]s
iceberg.catalog.type=hadoop
iceberg.catalog.warehouse=file://%[3]s
iceberg.control.topic=%[1]s-control
iceberg.control.commit.interval-ms=3000
iceberg.control.commit.timeout-ms=10000
`

// kafkaDefaultJava is what Kafka's own scripts give a worker.
const kafkaDefaultJava = "-Xms256M -Xmx2G -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35"

// prepareSink makes the empty table, the topics and the settings of a connector, all named after the topic that it reads.
func (b *bench) prepareSink(name string, tasks int) error {
	err := errors.Join(
		os.WriteFile(b.path(name+".properties"), fmt.Appendf(nil, connectSink, name, tasks, b.path("peer")), 0o666),
		os.WriteFile(b.path("sink.yaml"), fmt.Appendf(nil, connectTable, name), 0o666), os.WriteFile(b.path("empty"), nil, 0o666),
		createTopics(1, name+"-control", name+"-dlq"))
	if err == nil {
		_, err = measure(b.command(b.sluice, "ingest", "sink.yaml", "empty", "--catalog", "hadoop", "--warehouse", "peer"))
	}
	return err
}

// startConnect runs a worker with the connectors that prepareSink has set up.
func (b *bench) startConnect(names ...string) (*process, error) {
	command := b.command(b.root+"/integration/servers/connect.sh", "icebergsink", broker, b.path("connect"))
	for _, name := range names {
		command.Args = append(command.Args, name+".properties")
	}
	command.Env = append(os.Environ(), "CONNECT_JAVA="+kafkaDefaultJava)
	return start(command)
}

// hasDied reports whether a connector's first task has, which leaves its worker running.
func hasDied(worker *process, name string) bool {
	return strings.Contains(worker.said(), "WorkerSinkTask{id="+name+"-0} Task threw an uncaught and unrecoverable exception")
}

// connectUntil runs the connector of the orders until its table has some rows, and then kills it.
func (b *bench) connectUntil(rows int64) (cost, error) {
	worker, err := b.startConnect("orders")
	if err != nil {
		return cost{}, err
	}
	err = worker.await(10*time.Minute, func() bool { return b.peerRows("orders") >= rows || hasDied(worker, "orders") })
	if hasDied(worker, "orders") {
		err = errors.New(worker.said())
	}
	return worker.kill(), err
}

// connectOnBacklog lands the orders' topic, and checks the sums against those of sluice's warehouse.
func (b *bench) connectOnBacklog(parsable int64) (cost, error) {
	if err := b.prepareSink("orders", 2); err != nil {
		return cost{}, err
	}
	c, err := b.connectUntil(parsable)
	if err != nil {
		return c, err
	}
	const sums = "SELECT count(*), sum(total_value), sum(epoch_ms(%s)) FROM t WHERE order_id IS NOT NULL"
	theirs, err1 := b.query(b.peerMetadata("orders"), fmt.Sprintf(sums, "event_ts"))
	ours, err2 := b.query(b.ownMetadata("facts"), fmt.Sprintf(sums, "event_time"))
	if err := errors.Join(err1, err2); err != nil {
		return c, err
	}
	if ours != theirs {
		return c, fmt.Errorf("sluice has %s but Kafka Connect has %s", ours, theirs)
	}
	return c, nil
}
