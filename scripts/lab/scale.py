"""Measures pqfs at the edges of its range, each at full size and at a tenth, and the rate of its hit path.

The link is not shaped, so the times are those of pqfs and of the Python origin. `peak` is the mount's resident memory.
"""

import argparse
import os
import random
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lab import datasets, mounts, tables
from lab.bench import MIB, Bench
from lab.origin import S3, Origin

ROOT = datasets.DATA.with_name(datasets.DATA.name + "-scale")


@contextmanager
def timed(label: str, bench: Bench, mount: mounts.Mount) -> Iterator[None]:
    bench.origin.log.clear()
    began = time.perf_counter()
    yield
    seconds = time.perf_counter() - began
    fetched = f"{bench.origin.sent() / 1e6:7.1f} MB in {len(bench.origin.log):6} requests"
    print(f"{label:<46}{seconds:8.3f} s  peak {mount.memory(peak=True) / MIB:4.0f} MiB {fetched}", flush=True)


def source(name: str, write: Callable[[Path], None]) -> str:
    datasets.ensure(name, write, ROOT)
    return f"{S3}/{name}"


def small_files(count: int) -> str:
    def write(folder: Path) -> None:
        for index in range(count):
            (folder / f"part-{index:06}.json").write_text(str(index))

    return source(f"files-{count}", write)


def folder(bench: Bench, tenths: int) -> None:
    count = 10_000 * tenths
    with bench.mount(source=small_files(count)) as mount:
        with timed(f"open the last of {count:,} files", bench, mount):
            assert (mount / f"part-{count - 1:06}.json").read_text() == str(count - 1)
        with timed(f"list {count:,} files", bench, mount):
            names = os.listdir(mount)
        with timed(f"stat {count:,} files", bench, mount):
            assert len({os.stat(mount / name).st_ino for name in names}) == count


def footer(bench: Bench, tenths: int) -> None:
    columns, groups = 500 * tenths, 100

    def write(folder: Path) -> None:
        table = pa.table({f"c{index}": np.arange(10 * groups) for index in range(columns)})
        pq.write_table(table, folder / "t.parquet", row_group_size=10)

    with bench.mount(source=source(f"columns-{columns}", write)) as mount:
        local = ROOT / f"columns-{columns}" / "t.parquet"
        began = time.perf_counter()
        wanted = (file := pq.ParquetFile(local)).read(["c7"])
        print(f"{'one column, from local disk':<46}{time.perf_counter() - began:8.3f} s")
        with timed(f"one of {columns:,} columns, {file.metadata.serialized_size / 1e6:.0f} MB footer", bench, mount):
            assert pq.ParquetFile(mount / "t.parquet").read(["c7"]) == wanted


def terabyte(bench: Bench, tenths: int) -> None:
    size = tenths * 10**11

    def write(folder: Path) -> None:
        with open(folder / "object", "wb") as file:
            file.truncate(size)

    for state in ("cold", "after a restart"):
        label = f"100 reads in {size / 1e9:,.0f} GB, {state}"
        with (
            bench.mount(source=source(f"sparse-{tenths}", write)) as mount,
            timed(label, bench, mount),
            open(mount / "object", "rb", buffering=0) as file,
        ):
            assert all(os.pread(file.fileno(), 4096, size // 100 * i) == bytes(4096) for i in range(100))
    print(f"{'':<46}the cache takes {mounts.on_disk(bench.scratch / 'cache') / 1e6:.1f} MB")


def open_files(bench: Bench, tenths: int) -> None:
    count, data = 100 * tenths, tables.numbers(rows=2000)

    def write(folder: Path) -> None:
        for index in range(count):
            (folder / f"{index}.parquet").write_bytes(data)

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with bench.mount(source=source(f"open-{count}", write), prefix=("prlimit", "--nofile=1024")) as mount:
        with timed(f"{count:,} open files, 1,024 descriptors", bench, mount), ExitStack() as stack:
            files = [stack.enter_context(open(mount / f"{index}.parquet", "rb")) for index in range(count)]
            assert all(ThreadPoolExecutor(16).map(lambda file: file.read() == data, files))
            descriptors = mount.descriptors()
        print(f"{'':<46}the mount had {descriptors} open")


def mirrors(bench: Bench, tenths: int) -> None:
    count = 10_000 * tenths
    with bench.mount(source=small_files(count)) as mount, timed(f"read {count:,} small files", bench, mount):
        for name in sorted(os.listdir(mount)):
            assert (mount / name).read_text() == str(int(name[5:11]))
    began = time.perf_counter()
    with bench.mount(source=f"{small_files(count)}/part-000000.json") as mount:
        assert (mount / "part-000000.json").read_text() == "0"
        seconds, memory = time.perf_counter() - began, mount.memory() / MIB
        print(f"{f'mount over {count:,} mirrors and read one':<46}{seconds:8.3f} s  idle {memory:4.0f} MiB")


def hits(bench: Bench) -> None:
    size = 64 * MIB

    def write(folder: Path) -> None:
        (folder / "object").write_bytes(random.Random(0).randbytes(size))

    def rate(path: Path, block: int) -> float:
        offsets = random.Random(0).choices(range(0, size - block, 4096), k=30_000 if block < MIB else 2000)
        with open(path, "rb", buffering=0) as file:
            buffer, began = [bytearray(block)], time.perf_counter()
            assert all(os.preadv(file.fileno(), buffer, offset) == block for offset in offsets)
            return len(offsets) / (time.perf_counter() - began)

    with bench.mount(source=source("hits", write)) as mount:
        assert (mount / "object").read_bytes() == (ROOT / "hits/object").read_bytes()
        time.sleep(2)
        for block in (4096, MIB):
            ours, local = (rate(path, block) for path in (mount / "object", ROOT / "hits/object"))
            print(f"{f'{block // 1024} KiB reads a second, one thread':<46}{ours:8,.0f}    local {local:,.0f}")


def main() -> None:
    cases = {case.__name__: case for case in (folder, footer, terabyte, open_files, mirrors)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=[*cases, "hits"], default=[*cases, "hits"])
    with Origin(ROOT) as origin:
        for name in parser.parse_args().cases:
            for tenths in (1, 10) if name in cases else (0,):
                with tempfile.TemporaryDirectory() as scratch:
                    bench = Bench(origin, Path(scratch))
                    cases[name](bench, tenths) if name in cases else hits(bench)


if __name__ == "__main__":
    main()
