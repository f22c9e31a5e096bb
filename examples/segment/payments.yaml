# The second contract on the topic of orders.yaml. It takes its own kind alone.
name: segment_payments
source: events.jsonl
tables: {facts: segment.payment_info_added, dead_letters: segment.dead_letters}
fields:
  message_id: {type: string, from: messageId}
  user_id: {type: string, from: [userId, anonymousId]}
  checkout_id: {type: string, from: properties.checkout_id}
  payment_method: {type: string, from: properties.payment_method}
  event_time: {type: timestamp, from: timestamp}
partition: [days(event_time)]
skip:
  other_kinds: "!has(event.event) || event.event != 'Payment Info Added'"
dedupe: {key: [message_id], time: event_time, within: 1d}
