# The producer's schema allows a shipment without a carrier. The contract does not.
name: shipments
format: avro
tables: {facts: shop.shipments, dead_letters: shop.shipments_dlq}
fields:
  order_id: string
  carrier: string
  shipped: timestamp
