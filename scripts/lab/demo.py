"""Serves a sample table over a slowed loopback link, mounts it, and runs one DuckDB query twice."""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import duckdb

from lab.mounts import PQFS, Mount, environment, on_disk
from lab.origin import LINKS, S3, Origin

FILE = "trips.parquet"
ROWS = 3_000_000
SENSORS = ", ".join(f"(hash(i, {n}) % 1000000007)::INTEGER AS sensor_{n}" for n in range(12))
SAMPLE = f"""
    SELECT i AS id,
           ['Accra', 'Lima', 'Oslo', 'Seoul'][1 + (hash(i, 'city') % 4)::INTEGER] AS city,
           (hash(i, 'fare') % 9000 / 100)::DECIMAL(9, 2) AS fare,
           {SENSORS}
    FROM range({ROWS}) AS rows(i)
"""
QUERY = "SELECT city, count(*), sum(fare) FROM read_parquet(?) GROUP BY city ORDER BY city"


def query(path: Path) -> tuple[list[Any], float]:
    """Opens a new database each time, so that DuckDB itself remembers nothing."""
    with duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")
        db.execute("SELECT ?", [0])  # the first parameter loads Python modules, which is no part of the query
        began = time.perf_counter()
        return db.execute(QUERY, [str(path)]).fetchall(), time.perf_counter() - began


def megabytes(count: int) -> str:
    return f"{count / 1e6:.1f} MB"


def run(scratch: Path, link: str) -> None:
    served, at, cache = scratch / "origin", scratch / "lake", scratch / "cache"
    served.mkdir()
    print(f"Writing {FILE}: {ROWS:,} rows of 15 columns ...", flush=True)
    with duckdb.connect() as db:
        db.execute("SET enable_progress_bar = false")
        db.sql(SAMPLE).write_parquet(str(served / FILE))
    size = (served / FILE).stat().st_size
    expected, _ = query(served / FILE)

    with Origin(served, link) as origin:
        latency, speed = origin.link.first_byte * 1000, megabytes(int(origin.link.total))
        print(f"Serving its {megabytes(size)} as {S3} on loopback, slowed to {latency:.0f} ms and {speed}/s.")
        print(f"\n$ pqfs mount {S3} {at}")
        argv: list[str | Path] = [PQFS, "mount", S3, at, "--cache-dir", cache, "--foreground"]
        with Mount(argv, at, environment(origin.url, scratch), scratch / "log"):
            print("duckdb> " + QUERY.replace("read_parquet(?)", f"'{at / FILE}'") + "\n")
            for name in ("First run", "Second run"):
                origin.log.clear()
                rows, seconds = query(at / FILE)
                origin.settle()
                if rows != expected:
                    sys.exit(f"demo: the mount gave {rows}, but the file holds {expected}")
                fetched = f"{megabytes(origin.sent()):>7} of {megabytes(size)} ({origin.sent() / size:.0%})"
                print(f"{name + ':':<11} {seconds:5.2f} s, fetched {fetched}")
    print("\nBoth runs gave the same answer as the file itself:")
    for city, trips, fares in expected:
        print(f"  {city:<6} {trips:>9,} trips  {fares:>14,} in fares")
    print(f"\nThe cache took {megabytes(on_disk(cache))} on disk. Unmounted; removing the sample and the cache.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--link", choices=[name for name in LINKS if name != "none"], default="cloud")
    link = parser.parse_args().link
    with tempfile.TemporaryDirectory(prefix="pqfs-demo-") as scratch:
        try:
            run(Path(scratch).resolve(), link)
        except RuntimeError as error:
            sys.exit(f"demo: {error}")


if __name__ == "__main__":
    main()
