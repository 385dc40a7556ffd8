"""Other people's emulators, on loopback: Azurite and gcp-storage-emulator."""

import base64
import contextlib
import datetime
import json
import os
import sys
import urllib.parse
import urllib.request
import uuid
from collections.abc import Iterator
from pathlib import Path

from azure.storage.blob import ContainerClient, generate_container_sas

from harness.servers import find, free_port, serving

ACCOUNT, ACCOUNT_KEY = "account", base64.b64encode(b"hush" * 16).decode()


@contextlib.contextmanager
def azurite(folder: Path) -> Iterator[str]:
    """Yields the account's endpoint."""
    port = free_port()
    argv = [find("azurite-blob"), "--blobHost", "127.0.0.1", "--blobPort", str(port), "--location", folder]
    argv += ["--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    env = {"PATH": os.environ["PATH"], "AZURITE_ACCOUNTS": f"{ACCOUNT}:{ACCOUNT_KEY}"}
    with serving(argv, port, folder / "server.log", env):
        yield f"http://127.0.0.1:{port}/{ACCOUNT}"


class Container:
    """A new, empty container in Azurite."""

    def __init__(self, endpoint: str, public: bool = False) -> None:
        self.endpoint, self.name = endpoint, f"c{uuid.uuid4().hex}"
        self.source = f"az://{self.name}"
        self.keyless = {"AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT, "AZURE_STORAGE_ENDPOINT": endpoint}
        self.env = self.keyless | {"AZURE_STORAGE_ACCOUNT_KEY": ACCOUNT_KEY}
        credential = {"account_name": ACCOUNT, "account_key": ACCOUNT_KEY}
        self.client = ContainerClient(endpoint, self.name, credential, use_env_settings=False)
        self.client.create_container(public_access="container" if public else None)

    def put(self, key: str, data: bytes, **metadata: str) -> bytes:
        self.client.upload_blob(key, data, overwrite=True, metadata=metadata)
        return data

    def delete(self, key: str) -> None:
        self.client.delete_blob(key)

    def sas(self) -> str:
        expiry = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(hours=1)
        return generate_container_sas(ACCOUNT, self.name, ACCOUNT_KEY, permission="rl", expiry=expiry)


class GcsBucket:
    source = "gs://lake"

    def __init__(self, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self.env = {"STORAGE_EMULATOR_HOST": f"127.0.0.1:{port}", "NO_GCE_CHECK": "true"}

    def put(self, key: str, data: bytes) -> bytes:
        upload = "/upload/storage/v1/b/lake/o?uploadType="
        if data:
            self._send("POST", f"{upload}media&name={urllib.parse.quote(key)}", data)
        else:  # the emulator cannot take a request without a body
            parts = f"--b\r\nContent-Type: application/json\r\n\r\n{json.dumps({'name': key})}\r\n--b\r\n\r\n\r\n--b--"
            self._send("POST", f"{upload}multipart", parts.encode(), "multipart/related; boundary=b")
        return data

    def delete(self, key: str) -> None:
        self._send("DELETE", f"/storage/v1/b/lake/o/{urllib.parse.quote(key, safe='')}", None)

    def _send(self, method: str, path: str, data: bytes | None, kind: str = "application/octet-stream") -> None:
        request = urllib.request.Request(self.url + path, data, {"Content-Type": kind}, method=method)
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()


@contextlib.contextmanager
def gcs_emulator(folder: Path) -> Iterator[GcsBucket]:
    port = free_port()
    code = f"from gcp_storage_emulator.server import *; create_server('127.0.0.1', {port}, True, 'lake').run()"
    with serving([sys.executable, "-c", code], port, folder / "emulator.log"):
        yield GcsBucket(port)
