//! For servers with no validator: checksums of what has been handed out, so that one version never has two bodies.
//!
//! Such a body is always fetched from its first byte. It is let through block by block, and a block that an earlier
//! fetch has seen must be the same.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use crc_fast::{CrcAlgorithm, Digest};
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::origin::fault::Fault;
use crate::origin::store::Pieces;

/// A reader waits for at most this much more than it needs, and a gigabyte takes 128 KiB of checksums.
const BLOCK: u64 = 64 * 1024;

#[derive(Clone, Default)]
pub(super) struct Ledger(Arc<Mutex<Vec<u64>>>);

impl Ledger {
    /// Lets through the blocks of a body of `len` bytes that agree with every earlier one.
    pub(super) fn guard(&self, pieces: Pieces, len: u64) -> Pieces {
        stream::try_unfold((pieces, self.audit(len)), |(mut pieces, mut audit)| async {
            if audit.cleared.is_empty() {
                let Some(piece) = pieces.try_next().await? else { return Ok(None) };
                audit.take(piece)?;
            }
            Ok(Some((audit.cleared.pop_front().unwrap_or_default(), (pieces, audit))))
        })
        .boxed()
    }

    /// Records a whole body and returns its length, or `None` if that is over `limit`.
    pub(super) async fn measure(&self, mut pieces: Pieces, limit: u64) -> Result<Option<u64>, Fault> {
        let mut audit = self.audit(u64::MAX);
        while let Some(piece) = pieces.try_next().await? {
            audit.take(piece)?;
            audit.cleared.clear();
            if audit.at > limit {
                return Ok(None);
            }
        }
        if !audit.waiting.is_empty() {
            audit.close_block()?;
        }
        Ok(Some(audit.at))
    }

    fn audit(&self, len: u64) -> Audit {
        let digest = Digest::new(CrcAlgorithm::Crc64Nvme);
        Audit { ledger: self.clone(), len, at: 0, block: 0, digest, waiting: Vec::new(), cleared: VecDeque::new() }
    }
}

/// One pass over a body.
struct Audit {
    ledger: Ledger,
    len: u64,
    at: u64,
    block: usize,
    digest: Digest,
    waiting: Vec<Bytes>,
    cleared: VecDeque<Bytes>,
}

impl Audit {
    fn take(&mut self, mut piece: Bytes) -> Result<(), Fault> {
        while !piece.is_empty() && self.at < self.len {
            let room = (BLOCK - self.at % BLOCK).min(self.len - self.at);
            let part = piece.split_to(piece.len().min(room as usize));
            self.digest.update(&part);
            self.at += part.len() as u64;
            self.waiting.push(part);
            if self.at.is_multiple_of(BLOCK) || self.at == self.len {
                self.close_block()?;
            }
        }
        Ok(())
    }

    fn close_block(&mut self) -> Result<(), Fault> {
        let sum = self.digest.finalize_reset();
        let mut sums = self.ledger.0.lock();
        match sums.get(self.block) {
            Some(known) if *known != sum => return Err(Fault::changed()),
            Some(_) => {}
            None => sums.push(sum),
        }
        self.block += 1;
        self.cleared.extend(self.waiting.drain(..));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn pieces(body: &[u8], size: usize) -> Pieces {
        stream::iter(body.chunks(size).map(|piece| Ok(Bytes::copy_from_slice(piece))).collect::<Vec<_>>()).boxed()
    }

    /// How many bytes get through, and whether all went well.
    fn pass(ledger: &Ledger, body: &[u8], size: usize, len: u64) -> (usize, bool) {
        let mut guarded = ledger.guard(pieces(body, size), len);
        let mut passed = Vec::new();
        loop {
            match guarded.try_next().now_or_never().unwrap() {
                Ok(Some(piece)) => passed.extend(piece),
                outcome => {
                    assert_eq!(passed, body[..passed.len()]);
                    return (passed.len(), outcome.is_ok());
                }
            }
        }
    }

    #[test]
    fn a_body_that_differs_stops_before_the_difference() {
        let (ledger, mut body) = (Ledger::default(), vec![7; 200_000]);
        assert_eq!(pass(&ledger, &body[..150_000], 999, 200_000), (131_072, true));
        assert_eq!(pass(&ledger, &body, 70_000, 200_000), (200_000, true));
        body[199_999] = 8;
        assert_eq!(pass(&ledger, &body, 1000, 200_000), (196_608, false));
    }

    #[test]
    fn a_measured_body_is_recorded_to_its_last_byte() {
        let ledger = Ledger::default();
        assert_eq!(ledger.measure(pieces(b"abc", 2), 3).now_or_never().unwrap().unwrap(), Some(3));
        assert_eq!((pass(&ledger, b"abd", 1, 3), pass(&ledger, b"abc", 1, 3)), ((0, false), (3, true)));
        assert_eq!(Ledger::default().measure(pieces(b"abcd", 2), 3).now_or_never().unwrap().unwrap(), None);
    }
}
