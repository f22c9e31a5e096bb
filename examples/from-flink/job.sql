CREATE CATALOG lake WITH ('type' = 'iceberg', 'catalog-type' = 'hadoop', 'warehouse' = 'file:///lake');

CREATE DATABASE lake.shop;

CREATE TABLE lake.shop.fact_order_ingested (
  order_id STRING, user_id STRING, total_value DECIMAL(18,2), event_time TIMESTAMP(3));

CREATE TABLE lake.shop.dlq_order_completed (
  error_type STRING, error_message STRING, payload STRING, failure_time TIMESTAMP(3));

CREATE TEMPORARY TABLE raw_orders (payload STRING)
WITH ('connector' = 'filesystem', 'path' = 'file:///orders.jsonl', 'format' = 'raw');

CREATE TEMPORARY VIEW parsed AS SELECT
  payload,
  JSON_VALUE(payload, '$.order_id') AS order_id,
  JSON_VALUE(payload, '$.user_id') AS user_id,
  CAST(JSON_VALUE(payload, '$.total_value') AS DECIMAL(18,2)) AS total_value,
  CAST(TO_TIMESTAMP_LTZ(CAST(JSON_VALUE(payload, '$.event_ts') AS BIGINT), 3) AS TIMESTAMP(3)) AS event_time
FROM raw_orders;

EXECUTE STATEMENT SET BEGIN
INSERT INTO lake.shop.fact_order_ingested
  SELECT order_id, user_id, total_value, event_time FROM parsed
  WHERE order_id IS NOT NULL AND user_id IS NOT NULL AND total_value IS NOT NULL AND event_time IS NOT NULL;
INSERT INTO lake.shop.dlq_order_completed
  SELECT 'PARSE_ERROR', 'Missing required fields', payload, LOCALTIMESTAMP FROM parsed
  WHERE order_id IS NULL OR user_id IS NULL OR total_value IS NULL OR event_time IS NULL;
END;
