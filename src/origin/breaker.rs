//! Makes an outage cost one timeout, not one for each file.
//!
//! Calls only raise a suspicion. The verdict comes from probes of another key, so one bad key cannot open the breaker,
//! and any answer to any request acquits the origin.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::fault::{Class, Fault};
use super::store::{self, Store};
use super::{ErrorKind, Options};

/// Long enough for an ordinary retry to succeed, which spares the probe.
const FIRST_PROBE: Duration = Duration::from_millis(200);
const PROBE_EVERY: Duration = Duration::from_secs(1);
/// How long an origin that has worked may refuse connections, as it does while it restarts.
const RESTART: Duration = Duration::from_secs(2);
/// A command that never reaches its origin ends within this time with an error, which a warning would only repeat.
const FIRST_WARNING: Duration = Duration::from_millis(500);

pub(super) struct Breaker {
    store: Arc<dyn Store>,
    root: String,
    timeout: Duration,
    born: Instant,
    /// Microseconds from `born` to the latest answer, or 0 before the first.
    last_answer: AtomicU64,
    /// A key that has worked, for origins that fail on keys they do not have.
    witness: Mutex<Option<String>>,
    probing: AtomicBool,
    open: Mutex<Option<(SystemTime, Fault)>>,
    opening: Notify,
}

impl Breaker {
    pub(super) fn new(store: Arc<dyn Store>, root: &str, options: &Options) -> Arc<Self> {
        let offline = (SystemTime::now(), unreachable("it is not in the cache, and --offline is set"));
        Arc::new(Self {
            store,
            root: root.to_owned(),
            timeout: options.patience(),
            born: Instant::now(),
            last_answer: AtomicU64::new(0),
            witness: Mutex::new(None),
            probing: AtomicBool::new(false),
            open: Mutex::new(options.offline.then_some(offline)),
            opening: Notify::new(),
        })
    }

    pub(super) fn outage(&self) -> Option<SystemTime> {
        self.open.lock().as_ref().map(|(since, _)| *since)
    }

    /// Fails while the breaker is open.
    pub(super) fn check(&self) -> Result<(), Fault> {
        self.open.lock().as_ref().map_or(Ok(()), |(_, fault)| Err(fault.clone()))
    }

    /// Ends once the breaker is open.
    pub(super) async fn opened(&self) -> Fault {
        loop {
            let opening = pin!(self.opening.notified());
            if let Err(fault) = self.check() {
                return fault;
            }
            opening.await;
        }
    }

    pub(super) fn answered(&self) {
        let now = u64::try_from(self.born.elapsed().as_micros()).unwrap_or(u64::MAX);
        self.last_answer.store(now.max(1), Ordering::Relaxed);
    }

    pub(super) fn witness(&self, key: &str) {
        key.clone_into(self.witness.lock().get_or_insert_default());
    }

    /// How long connections may be refused before that counts as an outage.
    pub(super) fn grace(&self) -> Duration {
        let has_worked = self.last_answer.load(Ordering::Relaxed) > 0;
        if has_worked { RESTART } else { FIRST_PROBE }.min(self.timeout)
    }

    /// Starts probing, unless that is under way. `since` is when the caller last made progress.
    pub(super) fn suspect(self: &Arc<Self>, since: Instant) {
        if !self.probing.swap(true, Ordering::AcqRel) {
            let seen = self.last_answer.load(Ordering::Relaxed);
            let since = since.max(self.born + Duration::from_micros(seen));
            tokio::spawn(investigate(Arc::downgrade(self), seen, since));
        }
    }

    fn probe(&self) -> impl Future<Output = Result<(), Fault>> + use<> {
        let (store, absent) = (Arc::clone(&self.store), store::absent_key(&self.root));
        let witness = self.witness.lock().clone();
        async move {
            match (store.ping(&absent).await, witness) {
                (Err(fault), Some(key)) if fault.class == Class::Failing => store.ping(&key).await,
                (outcome, _) => outcome,
            }
        }
    }

    fn trip(&self, fault: &Fault) {
        let fault = unreachable(&format!("the origin is unreachable: {}", fault.cause));
        *self.open.lock() = Some((SystemTime::now(), fault));
        self.opening.notify_waiters();
    }

    fn warn(&self, fault: &Fault) {
        let url = self.store.url(&self.root);
        tracing::warn!("{url} is unreachable: {}; only what the cache holds can be read", fault.cause);
    }

    fn acquit(&self) {
        if self.open.lock().take().is_some() {
            tracing::info!("{} is reachable again", self.store.url(&self.root));
        }
        self.probing.store(false, Ordering::Release);
    }
}

/// Probes until the origin answers or is dropped. Probes overlap, so a silent one does not delay the recovery.
async fn investigate(breaker: Weak<Breaker>, seen: u64, since: Instant) {
    let Some(timeout) = breaker.upgrade().map(|breaker| breaker.timeout) else { return };
    let mut probes = FuturesUnordered::new();
    let mut next_probe = Instant::now() + FIRST_PROBE.min(timeout / 6);
    // However late the suspicion came, the first probe gets a fair time to answer.
    let mut verdict = Some((since + timeout).max(next_probe + timeout / 2));
    let mut last_fault = Fault::silent(timeout);
    let mut warning = None;
    loop {
        let wake = [verdict, warning].into_iter().flatten().fold(next_probe, Instant::min);
        let outcome: Option<Result<(), Fault>> = tokio::select! {
            Some(outcome) = probes.next() => Some(outcome),
            () = sleep_until(wake) => None,
        };
        let Some(breaker) = breaker.upgrade() else { return };
        match outcome {
            Some(Err(fault)) if fault.kind() == ErrorKind::Unreachable => {
                let allowed = if fault.class == Class::NoRoute { breaker.grace() } else { timeout };
                verdict = verdict.map(|verdict| verdict.min(since + allowed));
                last_fault = fault;
            }
            Some(_) => breaker.answered(),
            None => {}
        }
        if breaker.last_answer.load(Ordering::Relaxed) != seen {
            return breaker.acquit();
        }
        let now = Instant::now();
        if verdict.take_if(|verdict| *verdict <= now).is_some() {
            breaker.trip(&last_fault);
            warning = Some(if seen == 0 { now + FIRST_WARNING } else { now });
        }
        if warning.take_if(|warning| *warning <= now).is_some() {
            breaker.warn(&last_fault);
        }
        if next_probe <= now {
            probes.push(breaker.probe());
            next_probe = now + PROBE_EVERY;
        }
    }
}

fn unreachable(cause: &str) -> Fault {
    Fault::new(Class::Final(ErrorKind::Unreachable), cause)
}
