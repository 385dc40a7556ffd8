"""A pyiceberg FileIO that reads a table through a pqfs mount, although its metadata holds the origin's URLs.

Put this file where Python finds it, and give the catalog or the table these properties:

    py-io-impl   pqfs_iceberg.MountFileIO
    pqfs.source  s3://bucket/lake
    pqfs.mount   /mnt/lake
"""

import os

from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO


class MountFileIO(PyArrowFileIO):
    """Reads what lies under the source from the mount. Other files, and all writes, go to the origin as before."""

    def new_input(self, location: str) -> PyArrowFile:
        source = self.properties["pqfs.source"].rstrip("/") + "/"
        mount = os.path.realpath(self.properties["pqfs.mount"])
        if not location.startswith(source):
            return super().new_input(location)
        if not os.path.ismount(mount):
            raise FileNotFoundError(f"nothing is mounted at {mount}; run: pqfs mount {source} {mount}")
        file = super().new_input(f"{mount}/{location.removeprefix(source)}")
        # A file that was written in the last second may not show yet.
        return file if file.exists() else super().new_input(location)
