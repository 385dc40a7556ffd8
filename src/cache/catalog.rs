//! The SQLite file that says what the cache holds without opening every sidecar.
//!
//! Nothing in it is precious: when it is deleted or damaged it starts afresh, and is filled from the sidecars.

use std::fs::OpenOptions;
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"PQFS");
const FORMAT: i32 = 1;

const SCHEMA: &str = "
CREATE TABLE mirrors (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, scope TEXT NOT NULL, key TEXT NOT NULL,
    version TEXT NOT NULL, len INTEGER NOT NULL, disk INTEGER NOT NULL, made INTEGER NOT NULL);
CREATE INDEX mirrors_by_key ON mirrors (scope, key);
CREATE TABLE extents (mirror INTEGER, start INTEGER, stop INTEGER, class INTEGER NOT NULL, used INTEGER NOT NULL,
    read INTEGER NOT NULL, PRIMARY KEY (mirror, start, stop)) WITHOUT ROWID;
CREATE INDEX extents_by_age ON extents (class, used);
CREATE TABLE listings (scope TEXT NOT NULL, prefix TEXT NOT NULL, saved INTEGER NOT NULL, body BLOB NOT NULL,
    UNIQUE (scope, prefix));
CREATE TABLE totals (disk INTEGER NOT NULL, complete INTEGER NOT NULL);
INSERT INTO totals VALUES (0, 0);
CREATE TRIGGER added AFTER INSERT ON mirrors BEGIN UPDATE totals SET disk = disk + new.disk; END;
CREATE TRIGGER changed AFTER UPDATE OF disk ON mirrors BEGIN UPDATE totals SET disk = disk + new.disk - old.disk; END;
CREATE TRIGGER removed AFTER DELETE ON mirrors BEGIN
    UPDATE totals SET disk = disk - old.disk;
    DELETE FROM extents WHERE mirror = old.id;
END;";

pub(super) type Result<T> = rusqlite::Result<T>;

/// Milliseconds since 1970, the catalog's unit of time.
pub(crate) fn millis(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

pub(super) struct Catalog {
    path: PathBuf,
    /// With the inode that it has open.
    connection: Mutex<Option<(Connection, u64)>>,
}

enum Fault {
    Damaged(String),
    Other(io::Error),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::{ConstraintViolation, DatabaseCorrupt, NotADatabase, Unknown};
        match error.sqlite_error_code() {
            // No code means a row of the wrong shape, and `Unknown` a missing table.
            None | Some(DatabaseCorrupt | NotADatabase | ConstraintViolation | Unknown) => {
                Self::Damaged(error.to_string())
            }
            Some(_) => Self::Other(io::Error::other(format!("its catalog: {error}"))),
        }
    }
}

impl Catalog {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, connection: Mutex::default() }
    }

    pub(super) fn read<T>(&self, mut query: impl FnMut(&Connection) -> Result<T>) -> io::Result<T> {
        self.with(|connection| query(connection))
    }

    /// Runs `change` in one transaction. It runs again if the catalog turns out to be damaged.
    pub(super) fn write<T>(&self, mut change: impl FnMut(&Connection) -> Result<T>) -> io::Result<T> {
        self.with(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let result = change(&transaction)?;
            transaction.commit()?;
            Ok(result)
        })
    }

    pub(super) fn disk_bytes(&self) -> u64 {
        self.path.metadata().map_or(0, |meta| meta.blocks() * 512)
    }

    fn with<T>(&self, mut action: impl FnMut(&mut Connection) -> Result<T>) -> io::Result<T> {
        let mut slot = self.connection.lock();
        let mut attempt = || {
            let inode = self.path.metadata().ok().map(|meta| meta.ino());
            let mut open = match slot.take().filter(|(_, open)| Some(*open) == inode) {
                Some(open) => open,
                None => self.connect()?,
            };
            let result = action(&mut open.0)?;
            *slot = Some(open);
            Ok(result)
        };
        let mut result = attempt();
        if let Err(Fault::Damaged(why)) = &result {
            tracing::warn!("rebuilding the cache's catalog, which is damaged: {why}");
            // The journal may well not exist, and a failure to remove the catalog shows in the second attempt.
            let _ = std::fs::remove_file(self.path.with_extension("sqlite-journal"));
            let _ = std::fs::remove_file(&self.path);
            result = attempt();
        }
        result.map_err(|fault| match fault {
            Fault::Damaged(why) => io::Error::other(format!("its catalog is damaged: {why}")),
            Fault::Other(error) => error,
        })
    }

    fn connect(&self) -> std::result::Result<(Connection, u64), Fault> {
        // SQLite would make the file readable by all; its journal takes the same mode. A read-only cache fails here
        // and can still be opened below.
        let _ = self.path.parent().map(super::make_folder);
        let _ = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&self.path);
        let inode = self.path.metadata().map_err(Fault::Other)?.ino();
        let mut connection = Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.busy_timeout(Duration::from_secs(5))?;
        connection.set_prepared_statement_cache_capacity(32);
        let marks = |connection: &Connection| {
            let sql = "SELECT * FROM pragma_application_id, pragma_user_version";
            connection.query_row(sql, [], |row| Ok((row.get::<_, i32>(0)?, row.get::<_, i32>(1)?)))
        };
        match marks(&connection)? {
            (APPLICATION_ID, FORMAT) | (0, 0) => {}
            (APPLICATION_ID, format) if format > FORMAT => {
                return Err(Fault::Other(io::Error::other("a newer pqfs wrote its catalog")));
            }
            _ => return Err(Fault::Damaged("it has no format version".into())),
        }
        // A rollback journal, since WAL maps a file and is unsafe on NFS.
        connection.execute_batch("PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = NORMAL")?;
        if marks(&connection)? == (0, 0) {
            connection.execute_batch("PRAGMA auto_vacuum = FULL")?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if marks(&transaction)? == (0, 0) {
                transaction.execute_batch(SCHEMA)?;
                transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
                transaction.pragma_update(None, "user_version", FORMAT)?;
            }
            transaction.commit()?;
        }
        Ok((connection, inode))
    }
}
