//! Locks between the processes that share a cache.

use std::fs::File;
use std::io;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};

fn one_byte(kind: libc::c_int, at: u64) -> libc::flock {
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: at as _, l_len: 1, l_pid: 0 }
}

/// Takes the OFD lock on one byte of a file. The kernel lets go of it when its holder dies.
pub(crate) fn take(file: &File, at: u64, patience: Duration) -> io::Result<()> {
    let (began, mut pause) = (Instant::now(), Duration::from_micros(50));
    loop {
        match fcntl(file, FcntlArg::F_OFD_SETLK(&one_byte(libc::F_WRLCK, at))) {
            Err(Errno::EAGAIN | Errno::EACCES | Errno::EINTR) if began.elapsed() < patience => {
                std::thread::sleep(pause)
            }
            Err(Errno::EAGAIN | Errno::EACCES) => {
                return Err(io::Error::new(io::ErrorKind::WouldBlock, "another process holds its lock"));
            }
            result => return Ok(result.map(drop)?),
        }
        pause = (pause * 2).min(Duration::from_millis(5));
    }
}

pub(crate) fn release(file: &File, at: u64) {
    // It cannot fail on an open file, and closing the file would release the lock anyway.
    let _ = fcntl(file, FcntlArg::F_OFD_SETLK(&one_byte(libc::F_UNLCK, at)));
}

/// Whether another open file holds the lock on that byte.
pub(crate) fn is_taken(file: &File, at: u64) -> bool {
    let mut lock = one_byte(libc::F_WRLCK, at);
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut lock)).is_err() || lock.l_type != libc::F_UNLCK as libc::c_short
}
