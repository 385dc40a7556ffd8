"""Sample Parquet files whose sizes are easy to reason about, and where their parts lie."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def encode(table: pa.Table, **options: Any) -> bytes:
    """The bytes of `table` as a Parquet file; `options` are those of `pyarrow.parquet.write_table`."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, **options)
    return bytes(sink.getvalue())


def numbers(seed: int = 0, rows: int = 100_000, groups: int = 8) -> bytes:
    """Eight uncompressed 64-bit columns, 64 bytes a row. `c0` counts up from 0 and `c1` to `c7` are random.

    The seed changes the bytes but not the size, so only a version check can tell two such files apart.
    """
    random = np.random.default_rng(seed)
    columns = {"c0": np.arange(rows)} | {f"c{i}": random.integers(0, 2**62, rows) for i in range(1, 8)}
    return encode(pa.table(columns), row_group_size=rows // groups, use_dictionary=False, compression="none")


def chunks(path: Path) -> list[list[slice]]:
    """Where each column chunk lies: `chunks(path)[row_group][column]`."""

    def span(chunk: Any) -> slice:
        start = chunk.dictionary_page_offset or chunk.data_page_offset
        return slice(start, start + chunk.total_compressed_size)

    meta = pq.read_metadata(path)
    groups = (meta.row_group(index) for index in range(meta.num_row_groups))
    return [[span(group.column(index)) for index in range(group.num_columns)] for group in groups]
