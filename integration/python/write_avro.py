"""Writes 1,000 orders as an Avro container, with a second implementation: write_avro.py FILE CODEC SCHEMA"""

import datetime as dt
import json
import sys
from decimal import Decimal

import fastavro


def main(path: str, codec: str, schema: str) -> None:
    at = dt.datetime(2024, 5, 1, tzinfo=dt.UTC)
    orders = (
        {"order_id": n, "user_id": f"u{n}" if n % 10 else None, "total": Decimal("12.50"), "event_ts": at}
        for n in range(1000)
    )
    with open(path, "wb") as out:
        fastavro.writer(out, json.loads(schema), orders, codec=codec, sync_interval=4000)


if __name__ == "__main__":
    main(*sys.argv[1:])
