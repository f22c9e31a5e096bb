"""Runs a line of the guide to queries: first_query.py duckdb|clickhouse SQL"""

import sys


def main(engine: str, query: str) -> None:
    # The two engines are in different environments.
    if engine == "clickhouse":
        import chdb

        print(chdb.query(query))
    else:
        from read_duckdb import connect

        print(connect().execute(query).fetchall())


if __name__ == "__main__":
    main(*sys.argv[1:])
