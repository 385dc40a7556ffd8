"""Sums the low ten bits of some columns on a Spark cluster whose nodes all have the same pqfs mount.

python spark_job.py MASTER WORKERS /mnt/lake/TABLE COLUMN...
"""

import json
import sys

from pyspark.sql import SparkSession, functions

master, workers, path, *columns = sys.argv[1:]

settings = {
    # Without these three, a small table is read in a few splits, before the second worker has joined.
    "spark.cores.max": 2 * int(workers),
    "spark.scheduler.minRegisteredResourcesRatio": 1,
    "spark.sql.files.maxPartitionBytes": "32m",
    "spark.ui.enabled": False,
}
with SparkSession.builder.master(master).config(map=settings).getOrCreate() as spark:
    # With no scheme, Spark would look on the cluster's default filesystem.
    table = spark.read.parquet(f"file://{path}")
    sums = table.agg(*(functions.sum(table[column] % 1024).alias(column) for column in columns))
    print(json.dumps(sums.collect()[0].asDict()))
