"""The Hugging Face Hub, with one data set, and the second host that its large files are served from."""

import hashlib
import re
import urllib.parse

from lab.faults import Reply
from mocks import Call, Mock, as_json, ranged

REPO = "datasets/owner/set"


def is_large(key: str) -> bool:
    return key.endswith(".parquet")


def content_hash(key: str, data: bytes) -> str:
    return hashlib.sha256(data).hexdigest() if is_large(key) else hashlib.sha1(b"blob" + data).hexdigest()


class Cdn(Mock):
    """Serves content by its hash, under a tag of its own, to URLs with the current `signature`."""

    def __init__(self) -> None:
        super().__init__()
        self.blobs: dict[str, bytes] = {}
        self.signature = "hush0"

    def answer(self, call: Call) -> Reply:
        signed_range = call.query.get("range", call.headers["Range"])
        if call.query.get("Signature") != self.signature or signed_range != call.headers["Range"]:
            return Reply(403)
        return ranged(call, self.blobs[call.path[1:]], {"ETag": f'"xet{call.path[1:9]}"'})


class Hub(Mock):
    """Each `put` or `delete` is a commit. Setting `token` makes the data set private."""

    source = f"hf://{REPO}"

    def __init__(self, cdn: Cdn) -> None:
        super().__init__()
        self.cdn, self.env = cdn, {"HF_ENDPOINT": self.url}
        self.token: str | None = None
        self.page_size = 1000
        self.commits: dict[str, dict[str, bytes]] = {"0" * 40: {}}
        self.refs = {"main": "0" * 40}

    def put(self, key: str, data: bytes, ref: str = "main") -> bytes:
        self.cdn.blobs[content_hash(key, data)] = data
        self.commit(ref, self.commits.get(self.refs.get(ref), {}) | {key: data})
        return data

    def delete(self, key: str) -> None:
        self.commit("main", {name: data for name, data in self.commits[self.refs["main"]].items() if name != key})

    def commit(self, ref: str, files: dict[str, bytes]) -> None:
        name = f"{len(self.commits):040x}"
        self.commits[name] = files
        self.refs[ref] = name

    def answer(self, call: Call) -> Reply:
        if "/owner/old-name/" in call.path:
            query = urllib.parse.urlencode(call.query)
            return Reply(307, {"Location": f"{call.path.replace('old-name', 'set')}?{query}"})
        route = re.fullmatch(
            rf"(/api|/api/resolve-cache|)/{REPO}/(?:(tree|revision|resolve)/)?([^/]+)/?(.*)", call.path
        )
        if not route or (self.token and call.headers["Authorization"] != f"Bearer {self.token}"):
            return Reply(401, {"X-Error-Code": "RepoNotFound"})
        action, revision, key = route[2], urllib.parse.unquote(route[3]), urllib.parse.unquote(route[4])
        commit = self.refs.get(revision, revision)
        if commit not in self.commits:
            return Reply(404, {"X-Error-Code": "RevisionNotFound"})
        if action == "revision":
            return as_json({"id": "owner/set", "sha": commit})
        if action == "tree":
            return self.tree(call, self.commits[commit], key)
        if (data := self.commits[commit].get(key)) is None:
            return Reply(404, {"X-Error-Code": "EntryNotFound"})
        tag, headers = content_hash(key, data), {"X-Repo-Commit": commit}
        if is_large(key):
            query = {"Signature": self.cdn.signature} | (
                {"range": call.headers["Range"]} if call.headers["Range"] else {}
            )
            target = f"{self.cdn.url}/{tag}?{urllib.parse.urlencode(query)}"
            return Reply(
                302, headers | {"Location": target, "X-Linked-Etag": f'"{tag}"', "X-Linked-Size": str(len(data))}
            )
        # The Hub serves a small file itself: at once, or after a redirect within its own host.
        if action and len(key) % 2:
            target = f"/api/resolve-cache/{REPO}/{commit}/{route[4]}"
            return Reply(307, headers | {"Location": target, "X-Linked-Etag": f'"{tag}"'})
        return ranged(call, data, headers | {"ETag": f'"{tag}"'})

    def tree(self, call: Call, files: dict[str, bytes], folder: str) -> Reply:
        prefix, nodes = folder + "/" * bool(folder), {}
        for key, data in files.items():
            nodes[key] = {"type": "file", "path": key, "size": len(data), "oid": content_hash(key, data)}
            if is_large(key):
                nodes[key] |= {"oid": "f" * 40, "lfs": {"oid": content_hash(key, data), "size": len(data)}}
            while key := key.rpartition("/")[0]:
                nodes[key] = {"type": "directory", "path": key, "size": 0, "oid": "d" * 40}
        deep = call.query.get("recursive") == "true"
        rows = [n for key, n in nodes.items() if key.startswith(prefix) and (deep or "/" not in key[len(prefix) :])]
        if folder and not rows:
            return Reply(404, {"X-Error-Code": "EntryNotFound"})
        start = int(call.query.get("cursor", 0))
        end = start + self.page_size
        link = f'<{self.url}{call.path}?{urllib.parse.urlencode(call.query | {"cursor": end})}>; rel="next"'
        return as_json(rows[start:end], headers={"Link": link} if end < len(rows) else {})
