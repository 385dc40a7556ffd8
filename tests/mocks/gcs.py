"""Google Cloud Storage's JSON API, with what the emulator lacks: pages, tokens, generations and transcoding."""

import gzip
import itertools
import urllib.parse

from lab.faults import Reply
from mocks import Call, Mock, as_json, ranged


def refusal(status: int, reason: str) -> Reply:
    return as_json({"error": {"code": status, "errors": [{"reason": reason}]}}, status)


class Gcs(Mock):
    """One bucket, `lake`. It is public until `admits` is replaced."""

    source = "gs://lake"

    def __init__(self) -> None:
        super().__init__()
        self.env = {"STORAGE_EMULATOR_HOST": self.url, "NO_GCE_CHECK": "true"}
        self.admits = lambda call: True
        self.objects: dict[str, tuple[bytes, int, bool]] = {}
        self._generations = itertools.count(1_700_000_000_000_000)

    def put(self, key: str, data: bytes, compressed: bool = False) -> bytes:
        self.objects[key] = data, next(self._generations), compressed
        return data

    def delete(self, key: str) -> None:
        del self.objects[key]

    def answer(self, call: Call) -> Reply:
        if not self.admits(call):
            return refusal(401, "required")
        bucket, _, name = call.path.removeprefix("/download").removeprefix("/storage/v1/b/").partition("/o")
        key = urllib.parse.unquote(name[1:])
        if bucket != "lake" or "/" in name[1:] or (key and key not in self.objects):
            return refusal(404, "notFound")
        if not key:
            return self.listing(call.query)
        if call.query.get("alt") != "media":
            return as_json(self.item(key))
        data, generation, compressed = self.objects[key]
        if call.query.get("generation", str(generation)) != str(generation):
            return refusal(404, "notFound")
        headers = {"x-goog-generation": str(generation)}
        if compressed and "gzip" not in call.headers.get("Accept-Encoding", ""):
            return Reply(200, headers, gzip.decompress(data))
        return ranged(call, data, headers | ({"Content-Encoding": "gzip"} if compressed else {}))

    def item(self, key: str) -> dict[str, str]:
        data, generation, _ = self.objects[key]
        return {"name": key, "size": str(len(data)), "generation": str(generation), "updated": "2026-01-01T00:00:00.5Z"}

    def listing(self, query: dict[str, str]) -> Reply:
        prefix, rows = query.get("prefix", ""), set()
        for key in (key for key in list(self.objects) if key.startswith(prefix)):
            cut = key.find("/", len(prefix)) if "delimiter" in query else -1
            rows.add((key, False) if cut < 0 else (key[: cut + 1], True))
        start = int(query.get("pageToken", 0))
        end = start + int(query.get("maxResults", 1000))
        page = sorted(rows)[start:end]
        reply = {
            "kind": "storage#objects",
            "items": [self.item(name) for name, is_prefix in page if not is_prefix],
            "prefixes": [name for name, is_prefix in page if is_prefix],
            "nextPageToken": str(end) if end < len(rows) else None,
        }
        return as_json({name: value for name, value in reply.items() if value})
