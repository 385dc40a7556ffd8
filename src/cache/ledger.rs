//! The one small file in which processes agree on the cap and on how much of it is taken.
//!
//! Each process books what it is about to write in a slot of its own, and holds that slot's lock while it lives. So a
//! dead process is noticed, and its booking stays counted until the mirrors have been measured again.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::mirror::frame::{self, Unreadable};
use crate::mirror::lock;

const MAGIC: &[u8; 8] = b"PQFSLEDG";
const SLOTS: usize = 256;
const NO_CAP: u64 = u64::MAX;

/// The record's lock is held for microseconds, so a holder that takes longer has been stopped.
const PATIENCE: Duration = Duration::from_millis(500);

/// The bytes of the ledger whose locks have a meaning. Slot `n` has byte `Slots + n`.
#[derive(Clone, Copy)]
pub(super) enum Lock {
    Record = 0,
    /// Held while evicting and while changing pins.
    Eviction = 1,
    Reconciling = 2,
    Slots = 16,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Record {
    pub(super) cap: Option<u64>,
    /// What the catalog says that the cache takes.
    pub(super) settled: u64,
    /// What dead processes may have written. Anything but 0 calls for measuring the mirrors again.
    pub(super) orphaned: u64,
    /// The ledger is never synced, so it is doubted after a reboot.
    boot: String,
    slots: Vec<u64>,
}

impl Record {
    pub(super) fn taken(&self) -> u64 {
        self.slots.iter().chain([&self.settled, &self.orphaned]).fold(0, |sum, &bytes| sum.saturating_add(bytes))
    }

    fn encode(&self) -> Vec<u8> {
        let numbers =
            [self.cap.unwrap_or(NO_CAP), self.settled, self.orphaned].into_iter().chain(self.slots.iter().copied());
        let mut body: Vec<u8> = numbers.flat_map(u64::to_le_bytes).collect();
        frame::put_text(&mut body, &self.boot);
        frame::seal(MAGIC, &body)
    }

    fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        let mut body = frame::open(MAGIC, bytes)?;
        let mut read = || {
            let (cap, settled, orphaned) = (body.u64()?, body.u64()?, body.u64()?);
            let slots = (0..SLOTS).map(|_| body.u64()).collect::<Option<_>>()?;
            Some(Self {
                cap: Some(cap).filter(|&cap| cap != NO_CAP),
                settled,
                orphaned,
                slots,
                boot: body.text()?.into(),
            })
        };
        read().ok_or(Unreadable::Damaged)
    }
}

pub(super) struct Ledger {
    path: PathBuf,
    boot: String,
    file: Option<File>,
    slot: Option<usize>,
    /// As last seen. It stands in for a ledger that is deleted or damaged while we run.
    pub(super) record: Record,
}

impl Ledger {
    pub(super) fn new(path: PathBuf) -> Self {
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into();
        let record = std::fs::File::open(&path).ok().and_then(|file| read(&file).ok()?.ok()).unwrap_or_default();
        Self { path, boot, file: None, slot: None, record }
    }

    /// Changes the record under its lock. `change` also gets this process's booking.
    pub(super) fn update<T>(&mut self, change: impl FnOnce(&mut Record, &mut u64) -> T) -> io::Result<T> {
        let file = match self.file.take().filter(|file| file.metadata().is_ok_and(|meta| meta.nlink() > 0)) {
            Some(file) => file,
            None => {
                self.slot = None;
                open(&self.path)?
            }
        };
        let result = lock::take(&file, Lock::Record as u64, PATIENCE).and_then(|()| self.update_locked(&file, change));
        lock::release(&file, Lock::Record as u64);
        self.file = Some(file);
        result
    }

    fn update_locked<T>(&mut self, file: &File, change: impl FnOnce(&mut Record, &mut u64) -> T) -> io::Result<T> {
        let found = read(file)?;
        let mut record = match &found {
            Ok(record) => record.clone(),
            Err(Unreadable::Newer) => return Err(io::Error::other("a newer pqfs wrote its ledger")),
            Err(Unreadable::Damaged) => Record { boot: String::new(), slots: vec![0; SLOTS], ..self.record.clone() },
        };
        if record.boot != self.boot {
            record.orphaned = record.orphaned.max(1);
            record.boot.clone_from(&self.boot);
        }
        let byte = |slot: usize| Lock::Slots as u64 + slot as u64;
        for (slot, booked) in record.slots.iter_mut().enumerate() {
            if *booked > 0 && Some(slot) != self.slot && !lock::is_taken(file, byte(slot)) {
                record.orphaned = record.orphaned.saturating_add(std::mem::take(booked));
            }
        }
        let free =
            || (0..SLOTS).find(|&slot| record.slots[slot] == 0 && lock::take(file, byte(slot), Duration::ZERO).is_ok());
        self.slot = self.slot.or_else(free);
        let slot = self.slot.ok_or_else(|| io::Error::other(format!("{SLOTS} processes are using it already")))?;
        let mut booked = record.slots[slot];
        let result = change(&mut record, &mut booked);
        record.slots[slot] = booked;
        if found.as_ref() != Ok(&record) {
            file.write_all_at(&record.encode(), 0)?;
        }
        self.record = record;
        Ok(result)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.file.as_ref().map_or(Ok(()), File::sync_data)
    }
}

pub(super) fn is_one(path: &Path) -> bool {
    let mut magic = [0; 8];
    File::open(path).and_then(|file| file.read_exact_at(&mut magic, 0)).is_ok() && magic == *MAGIC
}

/// Takes one of the ledger's locks, against other threads too, until the returned file is dropped.
pub(super) fn exclusive(path: &Path, which: Lock, patience: Duration) -> io::Result<File> {
    let file = open(path)?;
    lock::take(&file, which as u64, patience)?;
    Ok(file)
}

fn open(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), super::make_folder)?;
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

fn read(file: &File) -> io::Result<Result<Record, Unreadable>> {
    let mut bytes = [0; 4096];
    let len = file.read_at(&mut bytes, 0)?;
    Ok(Record::decode(&bytes[..len]))
}
