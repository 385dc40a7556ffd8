"""A loopback origin with a shaped link, a request log and switchable faults.

One folder is served three ways:
    s3://data/KEY     path-style S3 (GET, HEAD, ListObjects v1 and v2), with any credentials
    URL/web/KEY       a plain web server with HTML index pages
    URL/go/KEY        the same, but each file redirects to a signed URL that `expire_redirects` revokes

Import `Origin`, or run `python -m lab.origin FOLDER [--port N] [--link cloud|wan|none]`.

The server's threads need the interpreter lock. A reader that keeps it while it waits for a mount (a page fault in an
`mmap`, say) must run in another process.
"""

import argparse
import contextlib
import socket
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import Any

from lab.faces import BUCKET, Handler, Listing
from lab.faults import Fault, Quirk, Reply, Request

__all__ = ["BUCKET", "LINKS", "S3", "Link", "Origin", "Reply", "Request"]

S3 = f"s3://{BUCKET}"


@dataclass(frozen=True)
class Link:
    first_byte: float  # seconds added to every request
    connect: float  # seconds added to a connection's first request
    per_connection: float  # bytes a second
    total: float  # bytes a second over all connections


LINKS = {
    "cloud": Link(0.030, 0.005, 80e6, 125e6),  # a 1 Gbit machine beside its bucket
    "wan": Link(0.080, 0.120, 12.5e6, 12.5e6),  # a laptop on 100 Mbit, far away
    "none": Link(0, 0, 1e12, 1e12),
}


class Origin(ThreadingHTTPServer):
    """Serves `root` inside a `with` block. Every attribute below may be changed while it runs.

    fault       called with each request; returns what to do to it, or None (see `lab.faults`)
    quirks      lasting habits of the server (see `lab.faults`)
    extra_keys  listed by the S3 face as empty objects, for names that no folder can hold (`d/`, `d//x`)
    page_size   the most keys in one page of an S3 listing
    link        the speed and latency
    log         every request so far
    """

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, root: Path, link: str = "none", port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.root = Path(root)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.web = f"{self.url}/web"
        self.fault: Callable[[Request], Fault] = lambda request: None
        self.quirks: set[Quirk] = set()
        self.extra_keys: list[str] = []
        self.page_size = 1000
        self.link = LINKS[link]
        self.log: list[Request] = []
        self.redirect_target = self.url
        self.signature = 0
        self.listings: dict[tuple[str, str], Listing] = {}  # kept for their later pages
        self.stopped = threading.Event()
        self.connections: set[socket.socket] = set()
        self._lock = threading.Lock()
        self._link_free = 0.0

    def __enter__(self) -> "Origin":
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exc: object) -> None:
        if not self.stopped.is_set():
            self.go_down()
        self.server_close()

    def go_down(self) -> None:
        """Cuts every connection and refuses new ones. The port stays reserved."""
        self.stopped.set()
        self.shutdown()
        self.socket.close()
        self.socket = socket.socket()
        self.server_bind()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def come_back(self) -> None:
        """Undoes `go_down`."""
        self.stopped.clear()
        self.server_activate()
        self.__enter__()

    def expire_redirects(self) -> None:
        """Makes every signed URL that `/go/` has handed out answer 403."""
        self.signature += 1

    def sent(self, key: str | None = None) -> int:
        """Object bytes sent since `log` was last cleared: of all keys, or of one."""
        return sum(request.sent for request in list(self.log) if key in (None, request.key))

    def distinct(self) -> int:
        """Like `sent`, but each byte counts once. On a busy machine, pqfs sends some slow requests a second time."""
        total, reached = 0, dict[str, int]()
        for key, start, end in sorted((entry.key, entry.start, entry.start + entry.sent) for entry in list(self.log)):
            total += max(0, end - max(start, reached.get(key, 0)))
            reached[key] = max(end, reached.get(key, 0))
        return total

    def asked(self) -> list[Request]:
        """The log without the probes by which pqfs opens connections and tests the link."""
        return [request for request in list(self.log) if not request.key.endswith(".pqfs-probe")]

    def settle(self, quiet: float = 0.4, limit: float = 40) -> None:
        """Waits until traffic stops, so that late prefetch counts too."""
        deadline, seen = time.monotonic() + limit, None
        while seen != (seen := (len(self.log), self.sent())) and time.monotonic() < deadline:
            time.sleep(quiet)

    def reserve(self, size: int) -> float:
        """Books `size` bytes on the shared link and returns when they will have passed."""
        with self._lock:
            # The 4 ms of credit make up for sleeps that overshoot.
            self._link_free = max(self._link_free, time.monotonic() - 0.004) + size / self.link.total
            return self._link_free

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients hang up on bodies that they no longer want; that is no error."""
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--port", type=int, default=9000)
    parser.add_argument("--link", choices=LINKS, default="cloud")
    options = parser.parse_args()
    origin = Origin(options.folder, options.link, options.port)
    print(f"{origin.web}/  and  {S3}/ with AWS_ENDPOINT_URL={origin.url}", flush=True)
    origin.serve_forever()


if __name__ == "__main__":
    main()
