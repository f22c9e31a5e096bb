# PaymentInfoAdded: a customer has entered how they will pay. Each record wraps
# one event or several, and traffic from bots is counted but not kept.
name: payment_info_added
source: events.jsonl
tables:
  facts: shop.fact_payment_info_added
  dead_letters: shop.dlq_payment_info_added
envelope: {payload: payload}
fields:
  checkout_id: string
  user_id: {type: string, from: [user_id, user.id]}
  payment_method: string
  step: {type: int, default: 1}
  card:
    type: struct
    optional: true
    fields:
      brand: string
      last4: string
  event_time: {type: timestamp, from: event_ts, unit: ms}
partition: [days(event_time)]
rules:
  known_method: payment_method in ['card', 'paypal', 'invoice']
  card_has_details: payment_method != 'card' || card != null
skip:
  bots: has(event.agent) && event.agent.contains('bot')
unknown: keep
lineage: true
