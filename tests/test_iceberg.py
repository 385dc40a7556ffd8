"""The recipes of docs/readers.md, on a table that pyiceberg wrote to a real S3 server, so that it names s3:// URLs."""

import json

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog

from harness import eventually
from harness.readers import duckdb_with, program
from lab.mounts import CHECKOUT

# The readers get no valid keys, so one that went around the mount would be refused.
PYICEBERG = f"""
    import json
    sys.path.insert(0, {str(CHECKOUT / "docs/examples")!r})
    from pyiceberg.catalog import load_catalog
    table = load_catalog("lake", **json.loads(path)).load_table("db.t")
"""
SCAN = """print(sum(table.scan(selected_fields=["n"]).to_arrow()["n"].to_pylist()))"""


def rows(*numbers):
    return pa.table({"n": numbers, "part": [f"a b/{n % 2}" for n in numbers]})


@pytest.fixture
def settings(scene, bucket):
    return {
        "uri": f"sqlite:///{scene.folder}/catalog.db",
        "warehouse": f"{bucket.source}/lake",
        "s3.endpoint": bucket.env["AWS_ENDPOINT_URL"],
        "s3.region": "us-east-1",
        "s3.access-key-id": bucket.env["AWS_ACCESS_KEY_ID"],
        "s3.secret-access-key": bucket.env["AWS_SECRET_ACCESS_KEY"],
    }


@pytest.fixture
def table(settings):
    """Partitioned by values that need escaping, and with dead files. Its live rows add up to 60."""
    catalog = SqlCatalog("lake", **settings)
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", rows(1).schema)
    with table.update_spec() as spec:
        spec.add_identity("part")
    table.append(rows(1, 2))
    table.overwrite(rows(10, 21, 29))
    return table


@pytest.fixture
def lake(mount, bucket, settings, table):
    with mount(settings["warehouse"], env=bucket.env, ttl="1h") as mounted:
        yield mounted


@pytest.fixture
def keyless(settings):
    return settings | {"s3.secret-access-key": "wrong"}


@pytest.fixture
def recipe(keyless, lake):
    return keyless | {
        "py-io-impl": "pqfs_iceberg.MountFileIO",
        "pqfs.source": keyless["warehouse"],
        "pqfs.mount": str(lake),
    }


def test_pyiceberg_goes_around_the_mount_by_itself(scene, keyless, lake):
    metadata = sorted((lake / "db/t/metadata").glob("*.metadata.json"))[-1]
    code = """
    import json
    from pyiceberg.table import StaticTable
    table = StaticTable.from_metadata(path, json.loads(sys.argv[2]))
    """
    refused = scene.python(program(code + SCAN), metadata, json.dumps(keyless), check=False)
    assert "ACCESS_DENIED" in refused.stderr or "SIGNATURE" in refused.stderr


def test_the_file_io_keeps_pyiceberg_on_the_mount_and_sees_new_snapshots(scene, table, recipe):
    def total():
        return scene.python(program(PYICEBERG + "    " + SCAN), json.dumps(recipe), check=False)

    assert total().stdout == "60\n", total().stderr
    table.append(rows(100))
    eventually(lambda: total().stdout == "160\n")


def test_the_file_io_keeps_polars_on_the_mount(scene, recipe):
    code = """    import polars
    print(polars.scan_iceberg(table, reader_override="pyiceberg").select("n").sum().collect().item())"""
    assert scene.python(program(PYICEBERG + code), json.dumps(recipe)).stdout == "60\n"


def test_the_file_io_still_writes_to_the_origin(scene, settings, table, recipe):
    code = """    import pyarrow
    table.append(pyarrow.table({"n": [5], "part": ["new"]}))
    """
    assert scene.python(program(PYICEBERG + code + SCAN), json.dumps(recipe | settings)).stdout == "65\n"
    assert sum(table.refresh().scan().to_arrow()["n"].to_pylist()) == 65


def test_the_file_io_refuses_to_work_without_the_mount(scene, recipe, lake):
    lake.stop()
    assert "nothing is mounted" in scene.python(program(PYICEBERG), json.dumps(recipe), check=False).stderr


def test_polars_goes_around_the_file_io_by_default(scene, recipe):
    code = """    import polars
    polars.scan_iceberg(table).select("n").sum().collect()"""
    assert "403" in scene.python(program(PYICEBERG + code), json.dumps(recipe), check=False).stderr


def test_duckdb_stays_on_the_mount_and_sees_new_snapshots(scene, table, lake):
    code = """db.sql("SET unsafe_enable_version_guessing = true")
    print(db.execute("SELECT sum(n) FROM iceberg_scan(?, allow_moved_paths = true)", [path]).fetchone()[0])"""
    query = program(duckdb_with("avro", "iceberg") + code)
    assert scene.python(query, lake / "db/t").stdout == "60\n"
    table.append(rows(100))
    eventually(lambda: scene.python(query, lake / "db/t").stdout == "160\n")


def test_duckdb_reads_the_version_that_the_catalog_names(scene, table, lake):
    version = table.metadata_location.rsplit("/")[-1].removesuffix(".metadata.json")
    table.append(rows(100))
    code = f"""scan = "iceberg_scan(?, allow_moved_paths = true, version = '{version}')"
    print(db.execute("SELECT sum(n) FROM " + scan, [path]).fetchone()[0])"""
    assert scene.python(program(duckdb_with("avro", "iceberg") + code), lake / "db/t").stdout == "60\n"
