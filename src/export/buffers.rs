//! Reuses read buffers. Zeroing and faulting in a fresh one for each read took over a quarter of a splice's time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

/// Buffers come in multiples of this size, so that reads of about one size can share them.
const GRAIN: usize = 128 << 10;
/// No copying job reads more at once.
const LARGEST: usize = 2 << 20;
/// About as many as are in flight together.
const KEPT: usize = 24;

#[derive(Clone, Default)]
pub(crate) struct Buffers(Arc<Mutex<VecDeque<Vec<u8>>>>);

impl Buffers {
    /// A buffer of at least `length` bytes, which hold anything.
    pub(super) fn take(&self, length: usize) -> Vec<u8> {
        if !(GRAIN..=LARGEST).contains(&length) {
            return vec![0; length];
        }
        let (length, mut idle) = (length.next_multiple_of(GRAIN), self.0.lock());
        let found = idle.iter().rposition(|buffer| buffer.len() == length).and_then(|at| idle.remove(at));
        drop(idle);
        found.unwrap_or_else(|| vec![0; length])
    }

    /// A range of the buffer, which comes back when the last view of it is dropped.
    pub(super) fn lend(&self, buffer: Vec<u8>, range: Range<usize>) -> Bytes {
        Bytes::from_owner(Loan { buffer, home: self.clone() }).slice(range)
    }
}

struct Loan {
    buffer: Vec<u8>,
    home: Buffers,
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if (GRAIN..=LARGEST).contains(&self.buffer.len()) {
            let mut idle = self.home.0.lock();
            if idle.len() == KEPT {
                idle.pop_front();
            }
            idle.push_back(std::mem::take(&mut self.buffer));
        }
    }
}
