"""Prints the seconds that DuckDB takes to read all of a table, as the median of nine: bench_scan.py METADATA_FILE"""

import statistics
import sys
import timeit

import duckdb
from duckdb_extensions import import_extension


def main(metadata: str) -> None:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in "avro", "iceberg":
        import_extension(name, con=connection)
        connection.load_extension(name)
    query = "SELECT max(COLUMNS(*)), min(COLUMNS(*)) FROM iceberg_scan(?)"
    print(
        statistics.median(timeit.repeat(lambda: connection.execute(query, [metadata]).fetchall(), number=1, repeat=9))
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
