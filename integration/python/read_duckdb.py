"""Prints a table's rows as JSON Lines, read by DuckDB: read_duckdb.py METADATA_FILE [QUERY]

A query knows the table as facts.
"""

import sys

import duckdb
from duckdb_extensions import import_extension

from rows import print_rows


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in "avro", "iceberg":
        import_extension(name, con=connection)
        connection.load_extension(name)
    return connection


def main(metadata: str, query: str = "FROM facts") -> None:
    result = connect().execute(f"WITH facts AS (FROM iceberg_scan(?)) {query}", [metadata])
    names = [column[0] for column in result.description]
    print_rows(dict(zip(names, row, strict=True)) for row in result.fetchall())


if __name__ == "__main__":
    main(*sys.argv[1:])
