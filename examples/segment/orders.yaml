# One topic has all of a shop's track calls, and each kind has a contract. This one skips the other kinds by
# name, so a name that nobody knows, such as a misspelt one, becomes a dead letter here and nowhere else.
name: segment_orders
source: events.jsonl
tables: {facts: segment.order_completed, dead_letters: segment.dead_letters}
fields:
  message_id: {type: string, from: messageId}
  event: string
  user_id: {type: string, from: [userId, anonymousId]}
  order_id: {type: string, from: properties.order_id}
  total: {type: "decimal(18,2)", from: properties.total}
  currency: {type: string, from: properties.currency}
  products:
    type: list
    from: properties.products
    of: {type: struct, fields: {sku: string, price: "decimal(18,2)", quantity: int}}
  event_time: {type: timestamp, from: timestamp}
partition: [days(event_time)]
skip:
  other_kinds: event.event in ['Payment Info Added']
rules:
  known_event: event == 'Order Completed'
dedupe: {key: [message_id], time: event_time, within: 1d}
