"""Real readers, each as the body of a program that prints its answer for the table at `sys.argv[1]`.

The table has the columns of `lab.tables.numbers`, in folders named `day=N`. Each reader counts the rows of day 1 and 2
whose c0 is at least 30,000, and sums c3 modulo 1,000 over them.
"""

import os
from pathlib import Path

from lab.mounts import CHECKOUT

TOOLS = Path(os.environ.get("PQFS_TOOLS") or CHECKOUT / "target/tools").absolute()

SQL = "SELECT count(*), sum(c3 % 1000) FROM t WHERE day IN (1, 2) AND c0 >= 30000"
FILTERS = '[("day", "in", [1, 2]), ("c0", ">=", 30000)]'
POLARS = """
    import polars as pl
    assert pl.__version__.startswith("{}."), "run scripts/setup"
    rows = pl.scan_parquet(path, hive_partitioning=True).filter(pl.col("day").is_in([1, 2]), pl.col("c0") >= 30000)
    print(*rows.select(pl.len(), (pl.col("c3") % 1000).sum()).collect().row(0))
"""

QUERIES = {
    "duckdb": f"""
    import duckdb
    t = duckdb.read_parquet(path + "/**/*.parquet", hive_partitioning=True)
    print(*duckdb.sql("{SQL}").fetchone())
    """,
    "pandas": f"""
    import pandas
    rows = pandas.read_parquet(path, columns=["c3"], filters={FILTERS})
    print(len(rows), (rows.c3 % 1000).sum())
    """,
    "pyarrow-mmap": f"""
    import pyarrow.parquet
    rows = pyarrow.parquet.read_table(path, columns=["c3"], filters={FILTERS}, memory_map=True)
    print(len(rows), (rows["c3"].to_numpy() % 1000).sum())
    """,
    "polars-1": f"\n    sys.path.insert(0, {str(TOOLS / 'polars1')!r})" + POLARS.format(1),
    "polars-2": POLARS.format(2),
    "datafusion": f"""
    import datafusion, pyarrow
    context = datafusion.SessionContext()
    context.register_parquet("t", path + "/", table_partition_cols=[("day", pyarrow.int32())])
    print(*context.sql("{SQL}").to_pylist()[0].values())
    """,
    "fastparquet": f"""
    import fastparquet
    rows = fastparquet.ParquetFile(path).to_pandas(["c0", "c3"], filters={FILTERS})
    rows = rows[rows.c0 >= 30000]
    print(len(rows), (rows.c3 % 1000).sum())
    """,
}


def program(body):
    return "\n    import sys\n    path = sys.argv[1]" + body


def duckdb_with(*extensions):
    """Lines that make `db`, with extensions from their Python packages, so that DuckDB downloads nothing."""
    return f"""
    import duckdb, importlib.resources, pathlib
    db = duckdb.connect(config={{"autoinstall_known_extensions": False}})
    for name in {extensions!r}:
        package = pathlib.Path(importlib.resources.files("duckdb_extension_" + name))
        db.load_extension(str(next(package.rglob("*.duckdb_extension"))))
    """
