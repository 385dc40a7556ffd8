//! The one retry layer: how long a call waits, when it asks again, and when it gives up.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::fault::{Class, Fault};
use super::{ErrorKind, Origin};

/// Most faults are one bad connection or one busy node, so the first retry comes about a round trip later.
const FIRST_PAUSE: Duration = Duration::from_millis(40);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Enough to get past a bad node or to meet the other replica; a server that is wrong this often is always wrong.
const WRONG_REPLIES: u32 = 6;

/// Until when the origin has asked not to hear about each key. It binds every call, a second try by the caller too.
#[derive(Default)]
pub(super) struct Pauses(Mutex<HashMap<String, Instant>>);

impl Pauses {
    fn begin(&self, key: &str, pause: Duration) {
        let (mut pauses, now) = (self.0.lock(), Instant::now());
        pauses.retain(|_, until| *until > now);
        pauses.insert(key.to_owned(), now + pause);
    }

    async fn wait(&self, key: &str) {
        let until = self.0.lock().get(key).copied();
        if let Some(until) = until.filter(|until| *until > Instant::now()) {
            sleep_until(until).await;
        }
    }
}

/// The state of one stat, listing or read since it last made progress.
pub(super) struct Call<'a> {
    origin: &'a Origin,
    key: &'a str,
    streak: Streak,
}

/// The failures since the last progress.
#[derive(Clone, Copy, Default)]
pub(super) struct Streak {
    since: Option<Instant>,
    failures: u32,
    wrong_replies: u32,
    renewed: bool,
}

impl<'a> Call<'a> {
    pub(super) fn new(origin: &'a Origin, key: &'a str) -> Self {
        Self::resume(origin, key, Streak::default())
    }

    pub(super) fn resume(origin: &'a Origin, key: &'a str, streak: Streak) -> Self {
        Self { origin, key, streak }
    }

    pub(super) fn streak(&self) -> Streak {
        self.streak
    }

    /// Makes attempts until one succeeds or the call gives up.
    pub(super) async fn run<T, F>(&mut self, attempt: impl Fn() -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let (timeout, mut last) = (self.origin.timeout, Fault::silent(self.origin.timeout));
        loop {
            self.origin.breaker.check()?;
            self.origin.pauses.wait(self.key).await;
            let since = self.since();
            let outcome = if since.elapsed() > timeout * 2 {
                // A whole timeout no longer fits before the call's end, so being cut short says nothing new.
                let outcome = timeout_at(since + timeout * 3, self.watch(attempt())).await;
                outcome.unwrap_or(Err(last))
            } else {
                self.watch(attempt()).await
            };
            match outcome {
                Ok(value) => return Ok(value),
                Err(fault) => {
                    last = fault.clone();
                    self.recover(fault).await?;
                }
            }
        }
    }

    /// Waits for one step of an attempt, tells the breaker how it went, and stops waiting if the breaker opens.
    pub(super) async fn watch<T>(&mut self, step: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let (breaker, since) = (&self.origin.breaker, self.since());
        let mut step = pin!(step);
        let outage = async {
            // Early enough for a probe to confirm an outage within the same timeout.
            sleep(self.origin.timeout / 3).await;
            breaker.suspect(since);
            std::future::pending().await
        };
        let outcome = tokio::select! {
            biased;
            outcome = &mut step => outcome,
            fault = breaker.opened() => return Err(fault),
            never = outage => never,
        };
        if !outcome.as_ref().is_err_and(|fault| fault.kind() == ErrorKind::Unreachable) {
            breaker.answered();
        }
        outcome
    }

    /// Waits until the next attempt is due, or hands the fault back if there will be none.
    pub(super) async fn recover(&mut self, fault: Fault) -> Result<(), Fault> {
        let (breaker, timeout, since) = (&self.origin.breaker, self.origin.timeout, self.since());
        let mut pause = backoff(self.streak.failures).min(timeout / 2);
        let mut limit = timeout * 3;
        self.streak.failures += 1;
        match fault.class {
            Class::Final(_) => return Err(fault),
            Class::Refused if self.streak.renewed => return Err(fault),
            Class::Refused => {
                self.streak.renewed = true;
                self.origin.store.renew().await;
                return Ok(());
            }
            Class::Garbled | Class::OtherTag => {
                self.streak.wrong_replies += 1;
                if self.streak.wrong_replies >= WRONG_REPLIES {
                    return Err(fault);
                }
                pause = backoff(0);
            }
            Class::NoRoute => {
                breaker.suspect(since);
                // The breaker decides first if the whole origin is gone; this limit is for a redirect's dead target.
                limit = limit.min(breaker.grace() * 2 + Duration::from_secs(1));
                pause = pause.min(breaker.grace() / 4);
            }
            Class::Lost | Class::Failing => breaker.suspect(since),
            Class::Throttled(asked) => {
                pause = pause.saturating_add(asked.unwrap_or_default());
                // Probes would ignore the request to slow down, so they wait until it looks like an outage.
                if since.elapsed() >= timeout {
                    breaker.suspect(since);
                }
            }
        }
        if since.elapsed().saturating_add(pause) >= limit {
            let is_pause = matches!(fault.class, Class::Throttled(Some(_)));
            return Err(if is_pause { fault.advise("a longer --timeout would wait for it") } else { fault });
        }
        if let Class::Throttled(Some(asked)) = fault.class {
            self.origin.pauses.begin(self.key, asked);
        }
        tracing::debug!("retrying in {pause:.0?}: {}", fault.cause);
        tokio::select! {
            () = sleep(pause) => Ok(()),
            fault = breaker.opened() => Err(fault),
        }
    }

    fn since(&mut self) -> Instant {
        *self.streak.since.get_or_insert_with(Instant::now)
    }
}

/// Doubles with each failure, less up to half at random so that parallel requests spread out.
fn backoff(failures: u32) -> Duration {
    (FIRST_PAUSE * (1 << failures.min(10))).min(LONGEST_PAUSE).mul_f64(0.5 + fastrand::f64() / 2.0)
}
