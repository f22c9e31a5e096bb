"""ClickHouse's same job: bench_clickhouse.py INPUT OUT"""

import os
import sys

from chdb.session import Session

FIELDS = "order_id Nullable(String), user_id Nullable(String), total_value Nullable(Decimal(18, 2)), event_ts Nullable(Int64)"


def main(source: str, out: str) -> None:
    for folder in "facts", "dlq":
        os.makedirs(f"{out}/{folder}")
    cores = os.cpu_count()
    with Session() as db:
        db.query(f"SET max_threads = {cores}, max_insert_threads = {cores}")
        db.query("SET output_format_parquet_compression_method = 'zstd', output_format_compression_level = 1")
        db.query(f"""
            CREATE TEMPORARY TABLE judged ENGINE = Memory AS
            WITH JSONExtract(line, 'Tuple({FIELDS})') AS event
            SELECT event.order_id AS order_id, event.user_id AS user_id, event.total_value AS total_value,
                   fromUnixTimestamp64Milli(event.event_ts, 'UTC') AS event_time,
                   if(isNull(order_id) OR isNull(user_id) OR isNull(total_value) OR isNull(event_time), line, NULL) AS payload
            FROM file('{source}', LineAsString)""")
        db.query(f"""
            INSERT INTO FUNCTION file('{out}/facts/{{_partition_id}}.parquet') PARTITION BY toDate(assumeNotNull(event_time))
            SELECT * EXCEPT payload FROM judged WHERE isNull(payload)""")
        db.query(f"""
            INSERT INTO FUNCTION file('{out}/dlq/all.parquet')
            SELECT payload, now() AS failure_time FROM judged WHERE isNotNull(payload)""")


if __name__ == "__main__":
    main(*sys.argv[1:])
