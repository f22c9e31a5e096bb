"""Prints what a query makes of a table, which it knows as t: bench_table.py METADATA_FILE QUERY"""

import sys

import duckdb
from pyiceberg.table import StaticTable


def main(metadata: str, query: str) -> None:
    db = duckdb.connect()
    db.register("t", StaticTable.from_metadata(metadata).scan().to_arrow())
    for row in db.execute(query).fetchall():
        print(*row)


if __name__ == "__main__":
    main(*sys.argv[1:])
