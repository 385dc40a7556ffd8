//! The few system calls that no dependency wraps safely. All `unsafe` in the crate is here.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The most that Linux lets one extended attribute hold.
pub(crate) const XATTR_MAX: usize = 64 * 1024;

/// Asks the kernel to start writing a file's dirty pages, and does not wait for it.
pub(crate) fn start_writeback(file: &File) {
    // SAFETY: the call takes only an open descriptor and integers. It is a hint, so its result does not matter.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

/// Reads an extended attribute in one call.
pub(crate) fn get_xattr(path: &Path, name: &str) -> io::Result<Vec<u8>> {
    let (path, name) = (CString::new(path.as_os_str().as_bytes())?, CString::new(name)?);
    let mut value = vec![0u8; XATTR_MAX];
    // SAFETY: both strings end in NUL, and the kernel writes at most `value.len()` bytes to `value`.
    let len = unsafe { libc::getxattr(path.as_ptr(), name.as_ptr(), value.as_mut_ptr().cast(), value.len()) };
    value.truncate(usize::try_from(len).map_err(|_| io::Error::last_os_error())?);
    Ok(value)
}

/// Keeps glibc from holding on to an arena of freed network buffers for every thread.
pub(crate) fn limit_allocator() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` only sets numbers in the allocator, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 2);
        // Fixed thresholds: buffers up to one FUSE read are reused, and larger ones go back to the system when freed.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 << 20);
    }
}

/// Gives freed memory back to the system.
pub(crate) fn release_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` touches only memory that the allocator knows to be free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Forks, and returns the child's id in the parent. It must be called before any thread is started.
pub(crate) fn fork() -> io::Result<Option<nix::unistd::Pid>> {
    if std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() > 1) {
        return Err(io::Error::other("cannot go to the background once threads are running; use --foreground"));
    }
    // SAFETY: the process has one thread, so the child inherits no lock that another thread holds.
    Ok(match unsafe { nix::unistd::fork() }? {
        nix::unistd::ForkResult::Parent { child } => Some(child),
        nix::unistd::ForkResult::Child => None,
    })
}
