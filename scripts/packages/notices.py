"""Prints the licences of the crates in the binary, which must travel with it. scripts/package runs this."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

NOTICE = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)


def cargo(*arguments: str) -> str:
    return subprocess.run(["cargo", *arguments, "--locked"], check=True, stdout=subprocess.PIPE, text=True).stdout


def linked_crates() -> list[dict[str, Any]]:
    tree = cargo("tree", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    crates = json.loads(cargo("metadata", "--format-version=1", "--filter-platform=host-tuple"))["packages"]
    return [crate for crate in crates if crate["source"] and (crate["name"], f"v{crate['version']}") in linked]


def notices(crate: dict[str, Any]) -> set[str]:
    """A crate that bundles a C library has that library's licence one folder down."""
    folder = Path(crate["manifest_path"]).parent
    files = (path for depth in ("*", "*/*") for path in folder.glob(depth) if NOTICE.match(path.name))
    return {path.read_text("utf-8", "replace").strip() for path in files if path.is_file() and path.suffix != ".rs"}


def main() -> None:
    lines, users = ["pqfs is linked with these crates. The texts that they ship follow.\n"], defaultdict(list)
    for crate in linked_crates():
        name = f"{crate['name']} {crate['version']}"
        lines.append(f"{name}: {crate['license'] or 'see below'}")
        for text in sorted(notices(crate)):
            users[text].append(name)
    lines += [f"\n{'=' * 79}\n{', '.join(names)}\n\n{text}" for text, names in users.items()]
    sys.stdout.buffer.write("\n".join([*lines, ""]).encode())


if __name__ == "__main__":
    main()
