"""The origin's faults are real and the servers work, so that the tests built on them prove something."""

import gzip
import http.client
import random
import urllib.parse

import pytest

from lab.faults import first_reads

DATA = random.Random(0).randbytes(10_000)


def get(url, **headers):
    parts = urllib.parse.urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=10)
    connection.request("GET", f"{parts.path}?{parts.query}", headers=headers | {"Connection": "close"})
    return connection.getresponse()


@pytest.fixture
def url(origin):
    (origin.root / "f").write_bytes(DATA)
    return f"{origin.web}/f"


@pytest.mark.parametrize(
    ("fault", "declared", "body"),
    [
        (None, "100-199", DATA[100:200]),
        ("shift", "99-198", DATA[99:199]),
        ("short", "100-149", DATA[100:150]),
        ("wide", "100-9999", DATA[100:]),
        ("overlong", "100-199", b"\xaa" * 4096 + DATA[100:200]),
        ("gzip", "100-199", DATA[100:200]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_range_faults(origin, url, fault, declared, body):
    origin.fault = first_reads(fault)
    reply = get(url, Range="bytes=100-199")
    assert reply.headers["Content-Range"] == f"bytes {declared}/10000"
    assert (gzip.decompress(reply.read()) if fault == "gzip" else reply.read()) == body


def test_broken_connections(origin, url):
    origin.fault = first_reads("drop", "cut")
    with pytest.raises(ConnectionError):
        get(url)
    with pytest.raises(http.client.IncompleteRead):
        get(url).read()
    origin.go_down()
    with pytest.raises(ConnectionRefusedError):
        get(url)
    origin.come_back()
    assert get(url).read() == DATA


def test_redirects_expire(origin, url):
    target = get(f"{origin.url}/go/f").headers["Location"]
    assert get(target).read() == DATA
    origin.expire_redirects()
    assert get(target).status == 403


def test_the_s3_server_checks_signatures(bucket):
    bucket.put("a b", DATA)
    signed = bucket.presign("a b")
    assert get(signed).read() == DATA
    assert get(signed.replace("a%20b", "other")).status == 403


def test_nginx_serves_ranges(tmp_path, origin, url):
    from harness import servers

    with servers.nginx(origin.root, tmp_path / "nginx") as served:
        assert get(f"{served}/f", Range="bytes=5-9").read() == DATA[5:10]
