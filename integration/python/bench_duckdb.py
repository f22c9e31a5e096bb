"""DuckDB's part in the benchmark.

bench_duckdb.py job INPUT OUT     orders as Parquet by day, and the lines that fail in a file of their own
bench_duckdb.py csv_job INPUT OUT the same from CSV, of which a row that fails is kept as JSON
bench_duckdb.py lossy INPUT OUT   the same at its fastest, which drops what fails and some lines beside that
bench_duckdb.py totals FACTS DLQ  counts and sums of two folders of Parquet
"""

import os
import sys
from collections.abc import Callable

import duckdb

# Each line is read as text, since read_json lets a cut line swallow the next.
JUDGE = """
CREATE TEMP TABLE judged AS
WITH lines AS (FROM read_csv($input, columns = {text: VARCHAR}, delim = chr(1), quote = '', escape = '',
                             header = false, auto_detect = false)),
found AS (SELECT text, if(json_valid(text), text ->> ['order_id', 'user_id', 'total_value', 'event_ts'], NULL) AS v
          FROM lines)
SELECT v[1] AS order_id, v[2] AS user_id, try_cast(v[3] AS DECIMAL(18, 2)) AS total_value,
       try(epoch_ms(try_cast(v[4] AS BIGINT))) AS event_time,
       if(order_id IS NULL OR user_id IS NULL OR total_value IS NULL OR event_time IS NULL, text, NULL) AS payload
FROM found
"""


JUDGE_CSV = """
CREATE TEMP TABLE judged AS
WITH typed AS (SELECT r, order_id, user_id, try_cast(total_value AS DECIMAL(18, 2)) AS total_value,
                      try(epoch_ms(try_cast(event_ts AS BIGINT))) AS event_time
               FROM read_csv($input, header = true, all_varchar = true) r)
SELECT * EXCLUDE r,
       if(order_id IS NULL OR user_id IS NULL OR total_value IS NULL OR event_time IS NULL, to_json(r), NULL) AS payload
FROM typed
"""


def csv_job(db: duckdb.DuckDBPyConnection, source: str, out: str) -> None:
    job(db, source, out, JUDGE_CSV)


def job(db: duckdb.DuckDBPyConnection, source: str, out: str, judge: str = JUDGE) -> None:
    os.makedirs(f"{out}/dlq")
    db.execute(judge, {"input": f"{source}/*" if os.path.isdir(source) else source})
    facts = db.sql("SELECT * EXCLUDE payload, event_time::DATE AS day FROM judged WHERE payload IS NULL")
    facts.write_parquet(f"{out}/facts", compression="zstd", partition_by=["day"])
    failures = db.sql("SELECT payload, now() AS failure_time FROM judged WHERE payload IS NOT NULL")
    failures.write_parquet(f"{out}/dlq/all.parquet", compression="zstd")


def lossy(db: duckdb.DuckDBPyConnection, source: str, out: str) -> None:
    os.makedirs(out)
    columns = {"order_id": "VARCHAR", "user_id": "VARCHAR", "total_value": "DECIMAL(18, 2)", "event_ts": "BIGINT"}
    events = db.read_json(source, format="newline_delimited", ignore_errors=True, columns=columns)
    whole = events.filter("COLUMNS(*) IS NOT NULL")
    facts = whole.select("* EXCLUDE event_ts, epoch_ms(event_ts) AS event_time, event_time::DATE AS day")
    facts.write_parquet(f"{out}/facts", compression="zstd", partition_by=["day"])


def totals(db: duckdb.DuckDBPyConnection, facts: str, failures: str) -> None:
    sums = "count(*), sum(total_value), sum(epoch_ms(event_time))"
    ((count, value, times),) = db.read_parquet(f"{facts}/**/*.parquet").aggregate(sums).fetchall()
    ((failed,),) = db.read_parquet(f"{failures}/**/*.parquet").aggregate("count(*)").fetchall()
    print(f"{count:,} facts worth {value:,} whose times add up to {times}, and {failed:,} dead letters.")


if __name__ == "__main__":
    connection = duckdb.connect(config={"preserve_insertion_order": False})
    connection.execute("SET enable_progress_bar = false")
    commands: dict[str, Callable[..., None]] = {"job": job, "csv_job": csv_job, "lossy": lossy, "totals": totals}
    commands[sys.argv[1]](connection, *sys.argv[2:])
