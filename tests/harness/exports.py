"""Runs `pqfs export`, and reads what it wrote."""

import itertools

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from lab import tables
from lab.origin import S3

_serial = itertools.count()


def put(scene, key, columns, **options):
    """Puts a table, or a dict of columns, at the origin. Options are those of `pyarrow.parquet.write_table`."""
    return scene.put(key, tables.encode(pa.table(columns) if isinstance(columns, dict) else columns, **options))


def _run(scene, targets, options):
    folder = scene.folder / f"export-{next(_serial)}"
    folder.mkdir()
    urls = [f"{S3}/{target}" if isinstance(target, str) and "://" not in target else target for target in targets]
    return scene.pqfs("export", *urls, output=folder / "out.parquet", **options), folder


def export(scene, *targets, **options):
    """Exports keys at the origin, URLs or paths to a new file, and returns its path."""
    done, folder = _run(scene, targets, options)
    assert done.returncode == 0, done.stderr
    (out,) = folder.iterdir()
    return out


def refusal(scene, *targets, **options):
    """The one line that an export fails with, having left nothing behind."""
    done, folder = _run(scene, targets, options)
    assert done.returncode in (1, 2) and not list(folder.iterdir()), done.stderr
    (line,) = (line for line in done.stderr.splitlines() if not line.startswith("pqfs: warning:"))
    return line


def rows(path):
    """The rows of a file, on which pyarrow, DuckDB and Polars must agree."""
    found = pq.read_table(path).to_pylist()
    assert duckdb.execute("FROM read_parquet(?)", [str(path)]).to_arrow_table().to_pylist() == found
    assert pl.read_parquet(path).to_dicts() == found
    return found
