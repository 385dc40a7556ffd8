//! Stat and ranged reads over HTTP. Every reply is checked for status, range, length, encoding and version.
//!
//! A store passes in a closure that sends a GET for the object with the given headers.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use lru::LruCache;
use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderValue, RANGE};

use super::Reply;
use super::ledger::Ledger;
use super::validator::{self, Stamp, Validator};
use crate::origin::fault::{Class, Fault};
use crate::origin::store::Transfer;
use crate::origin::{Object, Version};

/// A file whose length the server does not state is read once just to count it.
const UNSTATED_LENGTH_LIMIT: u64 = 1 << 30;
/// An idle ledger takes about 200 bytes. A version whose ledger is gone counts as changed.
const LEDGERS: usize = 100_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::origin) enum Server {
    /// Has one tag for one version, and sends the stored bytes whatever `Content-Encoding` they are labelled with.
    ObjectStore,
    /// May be several replicas, and may compress on the fly.
    Web,
}

pub(in crate::origin) struct Downloads {
    server: Server,
    /// Set once the server has failed a condition that its own reply then met.
    misjudges_conditions: AtomicBool,
    ledgers: Mutex<LruCache<Version, Ledger>>,
}

impl Downloads {
    pub(in crate::origin) fn new(server: Server) -> Self {
        Self { server, misjudges_conditions: AtomicBool::new(false), ledgers: Mutex::new(LruCache::unbounded()) }
    }

    /// Describes an object from an object store's reply to HEAD, or with a probe where that says too little: only a
    /// reply with a body says why it refuses.
    pub(in crate::origin) async fn stat_from_head<F>(
        &self,
        head: Reply,
        get: impl Fn(HeaderMap) -> F,
    ) -> Result<Object, Fault>
    where
        F: Future<Output = Result<Reply, Fault>>,
    {
        match Self::describe(&head) {
            Some(object) => Ok(object),
            None if matches!(head.status(), 404 | 429 | 500 | 502..) => Err(head.fault().await),
            None => self.stat(get(Self::probe_headers()).await?, get).await,
        }
    }

    fn describe(head: &Reply) -> Option<Object> {
        let len = head.length().filter(|_| head.is_success())?;
        let stamp = Stamp::of(head);
        Some(Object { len, modified: stamp.modified(), version: stamp.version(len, true)?, ranged: true })
    }

    /// The headers of a request that tells a file's length and version, and whether ranges work.
    pub(in crate::origin) fn probe_headers() -> HeaderMap {
        range_header(&(0..1))
    }

    /// Describes an object from the reply to a probe.
    pub(in crate::origin) async fn stat<F>(&self, probe: Reply, get: impl Fn(HeaderMap) -> F) -> Result<Object, Fault>
    where
        F: Future<Output = Result<Reply, Fault>>,
    {
        // An empty file has no first byte, and a few servers keep the total to themselves.
        let ranged = probe.status() == 206;
        let unhelpful = probe.status() == 416 || (ranged && probe.content_range().and_then(|r| r.total).is_none());
        let reply = if unhelpful {
            probe.discard().await;
            get(HeaderMap::new()).await?
        } else {
            probe
        };
        let reply = reply.success().await?;
        self.check_encoding(&reply)?;
        let stated = match reply.content_range() {
            Some(range) => range.total,
            None if reply.status() == 206 => {
                return Err(Fault::garbled("the origin sent a part and did not say which"));
            }
            None => reply.length(),
        };
        let (stamp, ledger) = (Stamp::of(&reply), Ledger::default());
        let len = match stated {
            Some(len) => {
                if reply.status() == 206 {
                    reply.discard().await;
                }
                len
            }
            None => ledger.measure(reply.pieces(), UNSTATED_LENGTH_LIMIT).await?.ok_or_else(|| {
                Fault::invalid("the server does not state its length, and the limit for such a file is 1 GiB")
            })?,
        };
        let modified = stamp.modified();
        Ok(match stamp.version(len, self.server == Server::ObjectStore) {
            Some(version) => Object { len, modified, version, ranged: ranged && stated.is_some() },
            None => Object { len, modified, version: self.enrol(ledger), ranged: false },
        })
    }

    pub(in crate::origin) async fn get<F>(
        &self,
        object: &Object,
        range: Range<u64>,
        get: impl Fn(HeaderMap) -> F,
    ) -> Result<Transfer, Fault>
    where
        F: Future<Output = Result<Reply, Fault>>,
    {
        let validator = Validator::of(&object.version);
        if validator == Validator::Missing {
            let ledger = self.ledgers.lock().get(&object.version).cloned().ok_or_else(Fault::changed)?;
            let transfer = self.accept(get(HeaderMap::new()).await?, object, 0).await?;
            return Ok(Transfer { span: transfer.span, pieces: ledger.guard(transfer.pieces, object.len) });
        }
        let plain = || if object.ranged || range.start > 0 { range_header(&range) } else { HeaderMap::new() };
        let mut headers = plain();
        if !self.misjudges_conditions.load(Ordering::Relaxed) {
            validator.add_condition(object, &mut headers);
        }
        let reply = get(headers).await?;
        if reply.status() != 412 {
            return self.accept(reply, object, range.start).await;
        }
        // Some servers fail a condition on their own tag, over its quotes or its weakness. The reply itself decides.
        reply.discard().await;
        let transfer = self.accept(get(plain()).await?, object, range.start).await?;
        self.misjudges_conditions.store(true, Ordering::Relaxed);
        Ok(transfer)
    }

    async fn accept(&self, reply: Reply, object: &Object, start: u64) -> Result<Transfer, Fault> {
        if matches!(reply.status(), 412 | 416) {
            return Err(Fault::changed());
        }
        let reply = reply.success().await?;
        self.check_encoding(&reply)?;
        let (span, total) = match reply.content_range() {
            Some(range) if range.span.start == start => (range.span, range.total),
            Some(range) => {
                return Err(Fault::garbled(format!("the origin sent byte {} for byte {start}", range.span.start)));
            }
            None if reply.status() == 206 => {
                return Err(Fault::garbled("the origin sent a part and did not say which"));
            }
            // This is how a store sends an object that it has inflated, under the stored object's tag.
            None if reply.length().is_none() && object.ranged => {
                return Err(Fault::garbled("the origin answered a range with a body of unknown length"));
            }
            None => (0..object.len, reply.length()),
        };
        let validator = Validator::of(&object.version);
        let same_length = total.is_none_or(|total| total == object.len);
        match validator.matches(object, &reply) {
            None => return Err(Fault::garbled("the reply does not say which version it holds")),
            Some(false) if same_length && self.server == Server::Web => {
                return Err(Fault::new(Class::OtherTag, Fault::changed().cause));
            }
            Some(true) if same_length => {}
            Some(_) => return Err(Fault::changed()),
        }
        let promised = span.end - span.start;
        // A body of another length than its range is not cut to size, since nothing says which end is the wrong one.
        if reply.length().map_or(reply.is_encoded(), |length| length != promised) {
            return Err(Fault::garbled("the length of the body does not fit its range"));
        }
        Ok(Transfer { span, pieces: reply.pieces() })
    }

    /// A coding is acceptable only as a label on the stored bytes.
    fn check_encoding(&self, reply: &Reply) -> Result<(), Fault> {
        let stored = || {
            self.server == Server::ObjectStore
                || [".gz", ".tgz"].iter().any(|suffix| reply.url().path().ends_with(suffix))
                || ["x-amz-request-id", "x-ms-blob-type"].iter().any(|name| reply.header(name).is_some())
        };
        if reply.is_encoded() && !stored() {
            let fault = Fault::garbled("the server compresses the body although asked not to");
            return Err(fault.advise("turn its compression off for these files"));
        }
        Ok(())
    }

    fn enrol(&self, ledger: Ledger) -> Version {
        let version = validator::unique_version();
        let mut ledgers = self.ledgers.lock();
        ledgers.put(version.clone(), ledger);
        if ledgers.len() > LEDGERS {
            ledgers.pop_lru();
        }
        version
    }
}

fn range_header(range: &Range<u64>) -> HeaderMap {
    let value = HeaderValue::try_from(format!("bytes={}-{}", range.start, range.end.saturating_sub(1)));
    value.into_iter().map(|value| (RANGE, value)).collect()
}
