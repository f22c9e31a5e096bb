"""Polars' same job: bench_polars.py INPUT OUT"""

import datetime as dt
import sys

import polars as pl

FIELDS = pl.Struct({"order_id": pl.String, "user_id": pl.String, "total_value": pl.Float64, "event_ts": pl.Int64})


def main(source: str, out: str) -> None:
    # One broken line fails json_decode and scan_ndjson as a whole, so json_path_match finds those first.
    line = pl.col("line")
    valid = pl.when(line.str.json_path_match("$.user_id").is_not_null()).then(line)
    events = pl.scan_lines(source, name="line").with_columns(event=valid.str.json_decode(FIELDS)).unnest("event")
    is_whole = pl.all_horizontal(pl.exclude("line").is_not_null())
    facts = events.filter(is_whole).select(
        "order_id",
        "user_id",
        pl.col("total_value").round(2).cast(pl.Decimal(18, 2)),
        event_time=pl.from_epoch("event_ts", "ms"),
    )
    failures = events.filter(~is_whole).select(payload=line, failure_time=dt.datetime.now(dt.UTC))
    by_day = pl.PartitionBy(f"{out}/facts", key={"day": pl.col("event_time").dt.date()}, include_key=False)
    pl.collect_all(
        [
            facts.sink_parquet(by_day, compression_level=1, maintain_order=False, mkdir=True, lazy=True),
            failures.sink_parquet(
                f"{out}/dlq/all.parquet", compression_level=1, maintain_order=False, mkdir=True, lazy=True
            ),
        ],
        engine="streaming",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
