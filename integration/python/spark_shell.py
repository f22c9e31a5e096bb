"""Runs each line of standard input as Spark SQL, and prints its rows and then an empty line: spark_shell.py JARS

A line that begins with / is a warehouse, whose catalog.db later statements use.
"""

import sys
from decimal import Context, Decimal, Inexact

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import DecimalType

from rows import print_rows

CATALOG = "spark.sql.catalog.default"


def session_on(spark: SparkSession, warehouse: str) -> SparkSession:
    session = spark.newSession()
    session.conf.set(CATALOG, "org.apache.iceberg.spark.SparkCatalog")
    session.conf.set(f"{CATALOG}.type", "jdbc")
    session.conf.set(f"{CATALOG}.uri", f"jdbc:sqlite:{warehouse}/catalog.db?busy_timeout=10000")
    session.conf.set(f"{CATALOG}.warehouse", f"file://{warehouse}")
    session.conf.set(f"{CATALOG}.cache-enabled", "false")
    session.conf.set("spark.sql.defaultCatalog", "default")
    return session


def print_result(result: DataFrame) -> None:
    # On its way to Python, a very small decimal gains zeros.
    scales = {f.name: f.dataType.scale for f in result.schema if isinstance(f.dataType, DecimalType)}
    rows = [row.asDict(recursive=True) for row in result.collect()]
    for row in rows:
        for name, scale in scales.items():
            if row[name] is not None:
                row[name] = row[name].quantize(Decimal(10) ** -scale, context=Context(prec=38, traps=[Inexact]))
    print_rows(rows)


def main(jars: str) -> None:
    spark = session = (
        SparkSession.Builder()
        .master("local[1]")
        .config("spark.driver.extraClassPath", jars)
        .config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.sql.shuffle.partitions", "1")
        .config("spark.sql.extensions", "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions")
        .getOrCreate()
    )
    for line in sys.stdin:
        try:
            if line.startswith("/"):
                session = session_on(spark, line.strip())
            else:
                print_result(session.sql(line))
        except Exception as error:  # noqa: BLE001 (the test judges it)
            print("ERROR", " ".join(str(error).split())[:1000])
        print(flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
