# Snowplow-style batches: each record has an array of self-describing events, which are checked against the schemas
# that they name, and enriched from a product list. For countries, add a `maxmind` lookup on the ip.
name: cart_events
source: batches.jsonl
tables: {facts: web.add_to_cart, dead_letters: web.dead_letters}
envelope: {payload: data}
json_schema:
  iglu: iglu
  self_describing: [ue]
fields:
  event_id: {type: string, from: eid}
  ip: string
  sku: {type: string, from: ue.data.sku}
  quantity: {type: int, from: ue.data.quantity}
  event_time: {type: timestamp, from: dtm}
enrich:
  product:
    file: products.csv
    key: sku
    on_miss: dead_letter
    fields: {category: string, list_price: "decimal(9,2)"}
partition: [days(event_time)]
lineage: true
