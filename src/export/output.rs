//! A file that appears whole or not at all.
//!
//! It is written without a name where the filesystem allows, so that not even `kill -9` leaves anything behind.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};
use tempfile::{Builder, TempPath};

use super::error::{Error, Result};

pub(crate) struct Output {
    path: PathBuf,
    replace: bool,
    file: File,
    /// Its name for now, on a filesystem that has no nameless files.
    temporary: Option<TempPath>,
}

impl Output {
    /// Fails at once if the file could not be put in place later.
    pub(crate) fn create(path: &Path, replace: bool) -> Result<Self> {
        let fail = |cause| Error::Write { path: path.to_owned(), cause };
        let is_folder = path.file_name().is_none() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
        if is_folder || fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return Err(fail(io::Error::other("it is not a regular file; name the file to create")));
        }
        let path = match fs::symlink_metadata(path) {
            Ok(_) if !replace => return Err(Error::Exists(path.to_owned())),
            // A link stays, and the file that it leads to is replaced.
            Ok(_) => fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()),
            Err(error) if error.kind() == ErrorKind::NotFound => path.to_owned(),
            Err(error) => return Err(fail(error)),
        };
        let nameless = File::options().read(true).write(true).custom_flags(libc::O_TMPFILE).open(folder(&path));
        let (file, temporary) = match nameless {
            Ok(file) if handle(&file).exists() => (file, None),
            _ => {
                let named = hidden().permissions(Permissions::from_mode(0o666)).tempfile_in(folder(&path));
                let (file, name) = named.map_err(|error| fail(error.kind().into()))?.into_parts();
                (file, Some(name))
            }
        };
        Ok(Self { path, replace, file, temporary })
    }

    pub(super) fn file(&self) -> &File {
        &self.file
    }

    pub(super) fn error(&self, cause: io::Error) -> Error {
        Error::Write { path: self.path.clone(), cause }
    }

    pub(super) fn publish(mut self) -> Result<()> {
        self.place().map_err(|cause| match cause.kind() {
            ErrorKind::AlreadyExists => Error::Exists(self.path.clone()),
            _ => self.error(cause),
        })
    }

    fn place(&mut self) -> io::Result<()> {
        let link = |to: &Path| {
            Ok(nix::unistd::linkat(AT_FDCWD, &handle(&self.file), AT_FDCWD, to, AtFlags::AT_SYMLINK_FOLLOW)?)
        };
        let old = fs::metadata(&self.path).ok().filter(|_| self.replace);
        if let Some(old) = &old {
            // Filesystems without modes refuse this, and have nothing to keep.
            _ = self.file.set_permissions(old.permissions());
        }
        // Like `cp`, a new file is left to the kernel to write out. But a power cut must not cost the old file and
        // the new one too, and network filesystems report a full disk only now.
        if old.is_some() || self.temporary.is_some() {
            self.file.sync_data()?;
        }
        match (self.temporary.take(), self.replace) {
            (None, false) => link(&self.path),
            (None, true) => Ok(hidden().make_in(folder(&self.path), link)?.into_temp_path().persist(&self.path)?),
            (Some(name), false) => Ok(name.persist_noclobber(&self.path)?),
            (Some(name), true) => Ok(name.persist(&self.path)?),
        }
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn handle(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Engines skip names that start with a dot.
fn hidden() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(".pqfs-export-");
    builder
}
