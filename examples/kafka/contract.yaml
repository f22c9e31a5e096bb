# OrderCompleted from Kafka. Each record wraps its event as JSON text.
name: order_completed
source: kafka://127.0.0.1:9092/e00-order-completed-raw
dead_letter_topic: kafka://127.0.0.1:9092/e00-dlq-order-completed
tables:
  facts: shop.fact_order_ingested
  dead_letters: shop.dlq_order_completed
envelope: {payload: payload}
fields:
  order_id: string
  user_id: string
  total_value: decimal(18,2)
  event_time: {type: timestamp, from: event_ts, unit: ms}
  received_time: {type: timestamp, meta: source_time}
partition: [days(event_time)]
