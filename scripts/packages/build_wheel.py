"""Packs the `bin` and `share` folders of a prefix as a wheel, and prints its path. scripts/package runs this.

The wheel has no Python in it: pip puts the binary itself on the PATH.
"""

import base64
import hashlib
import platform
import sys
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
LICENSES = ["LICENSE-APACHE", "LICENSE-MIT"]


def metadata(version: str, summary: str) -> str:
    fields = ["Metadata-Version: 2.4", "Name: pqfs", f"Version: {version}", f"Summary: {summary}"]
    fields += ["License-Expression: MIT OR Apache-2.0", *(f"License-File: {name}" for name in LICENSES)]
    fields += ["Classifier: Operating System :: POSIX :: Linux", "Classifier: Topic :: System :: Filesystems"]
    fields += ["Description-Content-Type: text/markdown"]
    return "\n".join([*fields, "", (CHECKOUT / "README.md").read_text(encoding="utf-8")])


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def build(prefix: Path, out: Path, version: str, glibc: str, summary: str) -> Path:
    version = version.replace("-", "")  # a dash would end the version in the file's name
    tag = f"py3-none-manylinux_{glibc.replace('.', '_')}_{platform.machine()}"
    data, info = f"pqfs-{version}.data", f"pqfs-{version}.dist-info"
    program = f"{data}/scripts/pqfs"

    files = {program: (prefix / "bin/pqfs").read_bytes()}
    for path in sorted((prefix / "share").rglob("*")):
        if path.is_file():
            files[f"{data}/data/{path.relative_to(prefix)}"] = path.read_bytes()
    files |= {f"{info}/licenses/{name}": (CHECKOUT / name).read_bytes() for name in LICENSES}
    files[f"{info}/METADATA"] = metadata(version, summary).encode()
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: pqfs\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    files[f"{info}/RECORD"] = "".join([*map(record_line, files, files.values()), f"{info}/RECORD,,\n"]).encode()

    wheel = out / f"pqfs-{version}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name == program else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel


if __name__ == "__main__":
    prefix, out, version, glibc, summary = sys.argv[1:]
    print(build(Path(prefix), Path(out), version, glibc, summary))
