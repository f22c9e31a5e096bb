# One topic has all of a shop's Segment calls, and each kind gets a table.
name: segment
source: events.jsonl
tables: {dead_letters: segment.dead_letters}
fields:
  message_id: {type: string, from: messageId}
  user_id: {type: string, from: [userId, anonymousId]}
  event_time: {type: timestamp, from: timestamp}
partition: [days(event_time)]
dedupe: {key: [message_id], time: event_time, within: 1d}
route:
  # A track call has an `event`. The others, such as identify, have only a `type`.
  by: [event, type]
  # There is no `others`, so a name that nobody knows, such as a misspelt one, waits as a dead letter.
  to:
    Order Completed:
      table: segment.order_completed
      fields:
        order_id: {type: string, from: properties.order_id}
        total: {type: "decimal(18,2)", from: properties.total}
        currency: {type: string, from: properties.currency}
        products:
          type: list
          from: properties.products
          of: {type: struct, fields: {sku: string, price: "decimal(18,2)", quantity: int}}
      rules: {paid: total > 0}
    Payment Info Added:
      table: segment.payment_info_added
      fields:
        checkout_id: {type: string, from: properties.checkout_id}
        payment_method: {type: string, from: properties.payment_method}
    identify:
      table: segment.identifies
      unknown: add  # each new trait becomes a field of the column `traits`
    Heartbeat: skip
