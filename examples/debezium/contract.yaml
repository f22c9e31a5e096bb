# A whole contract. Each table of the database becomes shop.NAME, and its changes shop.NAME_changes.
name: shop_db
source: kafka://127.0.0.1:9092/shop.public.*
debezium: {to: "shop.{table}"}
tables: {dead_letters: shop.dlq}
