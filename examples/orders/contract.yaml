# OrderCompleted: one event for each order that a customer has placed.
name: order_completed
source: events.jsonl
tables:
  facts: shop.fact_order_ingested
  dead_letters: shop.dlq_order_completed
fields:
  order_id: string
  user_id: string
  total_value: decimal(18,2)
  event_time: {type: timestamp, from: event_ts, unit: ms}
partition: [days(event_time)]
rules:
  total_not_negative: total_value >= 0
