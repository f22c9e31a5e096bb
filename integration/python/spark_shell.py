"""Runs each line of standard input as Spark SQL, and prints its rows and then an empty line: spark_shell.py JARS

A line that begins with / is a warehouse, whose catalog.db later statements use.
"""

import sys

from pyspark.sql import SparkSession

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
                print_rows(row.asDict(recursive=True) for row in session.sql(line).collect())
        except Exception as error:
            print("ERROR", " ".join(str(error).split())[:1000])
        print(flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
