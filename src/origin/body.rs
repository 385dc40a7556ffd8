//! A range of one version of a file, as it arrives. When a transfer breaks, the next starts at the byte reached.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};

use super::fault::{Class, Fault};
use super::retry::{Call, Streak};
use super::store::{Pieces, Transfer};
use super::{Error, ErrorKind, Object, Origin};

pub(crate) struct Body(BoxStream<'static, Result<(u64, Bytes), Error>>);

impl Body {
    pub(super) fn new(origin: Arc<Origin>, key: &str, object: &Object, range: Range<u64>) -> Self {
        let (key, object) = (key.to_owned(), object.clone());
        let reader = Reader { origin, key, object, wanted: range, started: false, transfer: None };
        let pieces = stream::try_unfold(reader, |mut reader| async move {
            match reader.next().await {
                Ok(piece) => Ok(piece.map(|piece| (piece, reader))),
                Err(fault) => Err(reader.origin.explain("read", &reader.key, &fault)),
            }
        });
        Self(pieces.fuse().boxed())
    }

    /// The next piece and its offset. Pieces are contiguous and end with the range. The first starts with the range,
    /// or at 0 if the server sent the whole file. Cancelling a call loses nothing.
    pub(crate) async fn next(&mut self) -> Result<Option<(u64, Bytes)>, Error> {
        self.0.try_next().await
    }
}

struct Reader {
    origin: Arc<Origin>,
    key: String,
    object: Object,
    /// What has not been handed out yet.
    wanted: Range<u64>,
    started: bool,
    /// Its span shrinks as pieces arrive.
    transfer: Option<Transfer>,
}

impl Reader {
    async fn next(&mut self) -> Result<Option<(u64, Bytes)>, Fault> {
        if self.wanted.is_empty() {
            return Ok(None);
        }
        if self.wanted.end > self.object.len {
            return Err(Fault::invalid("the range goes past the end of the file"));
        }
        let mut streak = Streak::default();
        loop {
            let mut call = Call::resume(&self.origin, &self.key, streak);
            let mut transfer = match self.transfer.take() {
                Some(transfer) => transfer,
                None => {
                    let get = || self.origin.store.get(&self.key, &self.object, self.wanted.clone());
                    let transfer = call.run(get).await.map_err(gone_is_changed)?;
                    self.origin.breaker.witness(&self.key);
                    if !self.started {
                        self.wanted.start = transfer.span.start;
                    }
                    transfer
                }
            };
            let cut = || Err(Fault::new(Class::Lost, "the body ended early"));
            let piece = call.watch(transfer.pieces.next().map(|piece| piece.unwrap_or_else(cut))).await;
            let piece = match piece {
                Ok(piece) => piece,
                Err(fault) => {
                    drop(transfer);
                    call.recover(fault).await?;
                    streak = call.streak();
                    continue;
                }
            };
            streak = call.streak();
            let (offset, piece) = (self.wanted.start, trim(piece, &mut transfer.span, &self.wanted));
            self.wanted.start += piece.len() as u64;
            if transfer.span.is_empty() {
                release(transfer.pieces);
            } else if !self.wanted.is_empty() {
                self.transfer = Some(transfer);
            }
            if !piece.is_empty() {
                self.started = true;
                return Ok(Some((offset, piece)));
            }
        }
    }
}

/// The part of `piece`, which lies at the start of `span`, that is inside both ranges. Moves the span past the piece.
fn trim(mut piece: Bytes, span: &mut Range<u64>, wanted: &Range<u64>) -> Bytes {
    let at = span.start;
    let index = |offset: u64| usize::try_from(offset.saturating_sub(at)).unwrap_or(usize::MAX);
    span.start = at.saturating_add(piece.len() as u64);
    piece.truncate(index(span.end.min(wanted.end)));
    piece.advance(index(wanted.start).min(piece.len()));
    piece
}

/// Reads the end of a body whose bytes have all come, so that its connection goes back to the pool.
fn release(mut pieces: Pieces) {
    if pieces.next().now_or_never().is_none() {
        tokio::spawn(async move { tokio::time::timeout(Duration::from_secs(1), pieces.next()).await.is_ok() });
    }
}

fn gone_is_changed(fault: Fault) -> Fault {
    match fault.kind() {
        ErrorKind::NotFound => Fault::new(Class::Final(ErrorKind::Changed), "it is no longer at the origin"),
        _ => fault,
    }
}
