# shellcheck shell=sh
# Sourced by the scripts, from the top of the checkout: says where the tools and the binary are.
#
# PQFS_TOOLS  the folder for the Python environment and the servers (default target/tools)
# PQFS        a binary to use instead of building target/release/pqfs

mkdir -p "${PQFS_TOOLS:=target/tools}"
PQFS_TOOLS=$(cd "$PQFS_TOOLS" && pwd)
PATH="$PQFS_TOOLS/venv/bin:$PATH:$PQFS_TOOLS/minio/bin:$PQFS_TOOLS/rclone/bin:$PQFS_TOOLS/bin:/usr/sbin:/sbin:${CARGO_HOME:-${HOME:-}/.cargo}/bin"
PYTHONPATH="$PWD/scripts"
export PQFS_TOOLS PATH PYTHONPATH

TARGET=${CARGO_TARGET_DIR:-$PWD/target}

build_pqfs() {
    if [ -z "${PQFS:-}" ]; then
        cargo build --release --locked
        export PQFS="$TARGET/release/pqfs"
    fi
}
