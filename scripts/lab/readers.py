"""The benchmark's readers. Each takes a folder, or `s3://data` for its own S3 client, and returns a call to time.

Imports and connections are made before that call, so start-up is left out of the figures.
"""

import os
import subprocess
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

Run = Callable[[], Any]
Reader = Callable[[str], Run]


def duckdb_sql(*queries: str, at_once: bool = False) -> Reader:
    def prepare(base: str) -> Run:
        import duckdb

        db = duckdb.connect(config={"autoinstall_known_extensions": False})
        if base.startswith("s3://"):
            import duckdb_extensions

            duckdb_extensions.import_extension("httpfs", con=db)
            db.load_extension("httpfs")
            if threads := os.environ.get("LAB_DUCKDB_THREADS"):
                db.sql(f"SET threads = {int(threads)}")
            host = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
            db.sql(f"CREATE SECRET (TYPE s3, KEY_ID 'k', SECRET 's', ENDPOINT '{host}', URL_STYLE path, USE_SSL false)")
        pool = ThreadPoolExecutor(len(queries) if at_once else 1)
        quoted = base.replace("'", "''")
        return lambda: list(pool.map(lambda sql: db.cursor().sql(sql.format(base=quoted)).fetchall(), queries))

    return prepare


def pandas_sums(file: str, columns: list[str], **options: Any) -> Reader:
    def prepare(base: str) -> Run:
        import pandas
        import pyarrow.dataset
        import pyarrow.fs
        import pyarrow.parquet

        own = {}
        if base.startswith("s3://"):
            keys = {"access_key": "k", "secret_key": "s", "region": "us-east-1"}
            own["filesystem"] = pyarrow.fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], **keys)
        path = f"{base.removeprefix('s3://')}/{file}"
        return lambda: pandas.read_parquet(path, columns=columns, **own, **options).sum().tolist()

    return prepare


def fastparquet_sums(file: str, columns: list[str]) -> Reader:
    def prepare(base: str) -> Run:
        import fastparquet

        return lambda: fastparquet.ParquetFile(f"{base}/{file}").to_pandas(columns).sum().tolist()

    return prepare


def mmap_sums(file: str, columns: list[str]) -> Reader:
    def prepare(base: str) -> Run:
        import pyarrow.compute
        import pyarrow.parquet as pq

        def run() -> list[int]:
            table = pq.ParquetFile(f"{base}/{file}", memory_map=True).read(columns)
            return [pyarrow.compute.sum(column).as_py() for column in table.columns]

        return run

    return prepare


def polars_sums(file: str, columns: list[str]) -> Reader:
    def prepare(base: str) -> Run:
        import polars

        own: dict[str, Any] = {}
        if base.startswith("s3://"):
            keys = {"aws_access_key_id": "k", "aws_secret_access_key": "s", "aws_region": "us-east-1"}
            endpoint = {"aws_endpoint_url": os.environ["AWS_ENDPOINT_URL"], "aws_allow_http": "true"}
            own = {"storage_options": keys | endpoint, "credential_provider": None}
        return lambda: polars.scan_parquet(f"{base}/{file}", **own).select(polars.col(columns).sum()).collect().rows()

    return prepare


def datafusion_sql(file: str, sql: str, partitions: int) -> Reader:
    def prepare(base: str) -> Run:
        import datafusion
        from datafusion.object_store import AmazonS3

        context = datafusion.SessionContext(datafusion.SessionConfig().with_target_partitions(partitions))
        if base.startswith("s3://"):
            store = AmazonS3("data", "us-east-1", "k", "s", endpoint=os.environ["AWS_ENDPOINT_URL"], allow_http=True)
            context.register_object_store("s3://", store)

        def run() -> Any:
            context.register_parquet("t", f"{base}/{file}")
            return context.sql(sql).to_pydict()

        return run

    return prepare


def copy(file: str, block: int) -> Reader:
    def prepare(base: str) -> Run:
        def run() -> int:
            crc = 0
            with open(f"{base}/{file}", "rb", buffering=0) as source:
                while data := source.read(block):
                    crc = zlib.crc32(data, crc)
            return crc

        return run

    return prepare


def shell(command: str) -> Reader:
    return lambda base: lambda: subprocess.run(["sh", "-c", command], cwd=base, capture_output=True, check=True).stdout
