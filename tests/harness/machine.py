"""A system that a test may change: packages, /etc and users. None of it shows outside."""

import contextlib
import os
import tempfile
from pathlib import Path

from lab.mounts import PQFS
from lab.namespace import namespace

USER, OTHER = 61001, 61002

# /dev/fuse is open to all, as udev leaves it on a desktop and a container may not.
SET_UP = f"""
mkdir -p /run/mount
mount -n -t tmpfs scratch /run/mount
mount -t tmpfs -o mode=755 scratch "$1"
cd "$1"
for folder in /etc /usr /var/lib/dpkg /var/log /var/cache; do
    [ -d $folder ] || continue
    mkdir -p upper$folder work$folder
    mount -t overlay -o lowerdir=$folder,upperdir=$1/upper$folder,workdir=$1/work$folder overlay $folder
done
mknod -m 666 fuse c 10 229
mount --bind fuse /dev/fuse
touch pqfs
mount --bind "$2" pqfs
: >/etc/fuse.conf
echo "reader:x:{USER}:{USER}::$1/home:/bin/sh" >>/etc/passwd
install -d -o {USER} -g {USER} home home/mnt
mkdir mnt
"""


class Machine:
    """Paths are as commands see them inside. Any user can reach `pqfs` and `at`; `home` and `home/mnt` are USER's."""

    def __init__(self, scene, enter, folder):
        self.scene, self.enter = scene, enter
        self.pqfs, self.at, self.home = folder / "pqfs", folder / "mnt", folder / "home"

    def command(self, *argv, user=None):
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"] if user else []
        return [*self.enter, *become, *argv]

    def run(self, *argv, user=None, env=None, check=True, **more):
        """`Scene.run`, inside. Root keeps the scene's home and cache."""
        theirs = {"HOME": self.home, "XDG_CACHE_HOME": None} if user else {}
        return self.scene.run(*self.command(*argv, user=user), env=theirs | (env or {}), check=check, **more)

    def write(self, path, text, user=None):
        self.run("sh", "-c", 'mkdir -p "${1%/*}" && cat >"$1"', "sh", path, input=text, user=user)

    def digest(self, path, user=None):
        """The SHA-256 of a file, or the reason why this user cannot read it."""
        done = self.run("sha256sum", path, user=user, check=False)
        return done.stderr.rsplit(": ")[-1].strip() if done.returncode else done.stdout.split()[0]

    def mounts(self):
        """The pqfs mounts, as `{point: (source, options)}`."""
        rows = (line.split() for line in self.run("cat", "/proc/self/mounts").stdout.splitlines())
        return {Path(row[1]): (row[0], row[3].split(",")) for row in rows if row[2] == "fuse.pqfs"}


@contextlib.contextmanager
def machine(scene):
    # Only root can enter pytest's own folders.
    folder = Path(tempfile.mkdtemp(prefix="pqfs-machine-", dir="/tmp"))
    try:
        with namespace() as enter:
            scene.run(*enter, "sh", "-ec", SET_UP, "sh", folder, PQFS, check=True)
            yield Machine(scene, enter, folder)
    finally:
        os.rmdir(folder)
