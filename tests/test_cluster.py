"""A real Dask cluster with a mount and a cache on each node. `scripts/cluster spark` does the same for Spark."""

import pytest

from lab import cluster
from lab.origin import LINKS

pytestmark = pytest.mark.root


@pytest.mark.parametrize("table", cluster.TABLES)
def test_dask_workers_fetch_little_more_than_their_shares(origin, tmp_path, table):
    cluster.write_table(origin.root, table)
    origin.link = LINKS["cloud"]
    outcome = cluster.measure("dask", table, origin, tmp_path)
    assert outcome.is_right
    assert min(outcome.served[1:]) > outcome.needed / 10, "a worker took no part"
    assert outcome.needed <= outcome.fetched < cluster.LIMIT * outcome.needed
