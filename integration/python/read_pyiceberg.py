"""Prints a table's rows as JSON Lines, read by PyIceberg: read_pyiceberg.py WAREHOUSE TABLE [FILTER]"""

import sys
from pathlib import Path

from pyiceberg.catalog.sql import SqlCatalog

from rows import print_rows


def main(warehouse: str, name: str, row_filter: str = "true") -> None:
    catalog = SqlCatalog("default", uri=f"sqlite:///{Path(warehouse).resolve()}/catalog.db")
    rows = catalog.load_table(name).scan(row_filter=row_filter).to_arrow()
    rows.validate(full=True)
    print_rows(rows.to_pylist(maps_as_pydicts="strict"))


if __name__ == "__main__":
    main(*sys.argv[1:])
