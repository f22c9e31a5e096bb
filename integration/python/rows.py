"""Spells an engine's rows as sluice's --show does, so that tests can compare them."""

import base64
import datetime as dt
import json
from collections.abc import Iterable
from decimal import Decimal


def spell(value: object) -> str:
    if isinstance(value, dt.datetime):
        utc = value.astimezone(dt.UTC) if value.tzinfo else value
        text = utc.replace(tzinfo=None).isoformat(timespec="microseconds")
        return json.dumps(text.rstrip("0").rstrip(".") + "Z")
    if isinstance(value, dt.date):
        return json.dumps(value.isoformat())
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, bytes | bytearray):
        return json.dumps(base64.b64encode(value).decode())
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(k)}:{spell(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(spell, value)) + "]"
    return json.dumps(value)


def print_rows(rows: Iterable[object]) -> None:
    for row in rows:
        print(spell(row))
