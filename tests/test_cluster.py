"""A real Dask cluster with a mount and a cache on each node. `scripts/cluster spark` does the same for Spark."""

import statistics

import pytest

from lab import cluster
from lab.origin import LINKS

pytestmark = pytest.mark.root


@pytest.mark.parametrize("table", cluster.TABLES)
def test_dask_workers_fetch_little_more_than_their_shares(origin, tmp_path, table):
    cluster.write_table(origin.root, table)
    origin.link = LINKS["cloud"]
    ratios = []
    for run in range(3):  # the scheduler deals the files out differently each time
        (folder := tmp_path / f"run-{run}").mkdir()
        outcome = cluster.measure("dask", table, origin, folder)
        assert outcome.is_right
        assert min(outcome.served[1:]) > outcome.needed / 10, "a worker took no part"
        ratios.append(outcome.fetched / outcome.needed)
    assert 1 <= statistics.median(ratios) < cluster.LIMIT
