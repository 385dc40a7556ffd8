"""`--where` against other writers' statistics: a row group in which DuckDB finds a match is never pruned."""

import json

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

from lab.origin import S3

GROUP = 2048
TABLE = f"""
    SELECT i // {GROUP} AS g, (i::UBIGINT + 9223372036854771000)::UBIGINT AS big, (i * 400000)::UINTEGER AS u,
        ((i - 4000) / 100)::DECIMAL(30, 2) AS wide, ((i - 4000) / 100)::DECIMAL(9, 2) AS price,
        CASE WHEN i = 7 THEN 'NaN' ELSE (i / 10)::FLOAT END AS f, {{'xmin': i / 1000}} AS bbox,
        repeat('é', 10) || lpad(i::TEXT, 5, '0') AS s, CASE WHEN i > 5000 THEN i > 7000 END AS flag,
        DATE '2026-01-01' + (i // 100)::INT AS day, TIMESTAMP '2026-01-01' + to_minutes(i) AS naive,
        TIMESTAMPTZ '2026-01-01 00:00:00Z' + to_minutes(i) AS zoned
    FROM range({4 * GROUP}) AS numbers(i)
"""
# With how many row groups may be kept beyond those that match.
CONDITIONS = {
    "big > 9223372036854775808": 0,
    "u >= 2500000000": 0,
    "wide < -19.53 OR price > 21.44": 0,
    "f > 700": 2,
    "bbox.xmin BETWEEN 4.2 AND 5": 0,
    "s IN ('éééééééééé02047', 'éééééééééé07000')": 0,
    "NOT flag": 0,
    "flag IS NULL AND day >= DATE '2026-01-22'": 0,
    "naive BETWEEN '2026-01-02 10:08' AND '2026-01-02T12:00:00.5'": 0,
    "zoned >= '2026-01-05 08:24:00+02'": 0,
    "zoned < '2026-01-02 06:00'": 0,
}


@pytest.mark.parametrize("writer", ["duckdb", "pyarrow", "polars"])
def test_matching_row_groups_are_kept_and_others_are_pruned(scene, writer):
    database, path = duckdb.connect(), scene.root / "t.parquet"
    database.execute(f"CREATE TABLE t AS {TABLE}")
    rows = database.table("t").to_arrow_table()
    if writer == "duckdb":
        database.table("t").write_parquet(str(path), row_group_size=GROUP)
    elif writer == "pyarrow":
        pq.write_table(rows, path, row_group_size=GROUP)
    else:
        pl.from_arrow(rows).write_parquet(path, row_group_size=GROUP)
    assert pq.read_metadata(path).num_row_groups == 4

    def kept(condition, groups):
        done = scene.pqfs("plan", f"{S3}/t.parquet", "--json", where=condition, row_groups=groups, check=True)
        return json.loads(done.stdout)["row_groups"]

    for condition, slack in CONDITIONS.items():
        matching = set()
        for zone in ("UTC", "America/Los_Angeles", "Pacific/Auckland"):
            database.execute(f"SET TimeZone = '{zone}'")
            matching |= {str(g) for (g,) in database.sql(f"SELECT DISTINCT g FROM t WHERE {condition}").fetchall()}
        assert kept(condition, ",".join(matching)) == len(matching), condition
        assert kept(condition, None) <= len(matching) + slack, condition
