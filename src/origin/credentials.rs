//! Keeps a credential fresh for as long as a mount runs. Each cloud says where to look for one.

pub(super) mod oauth;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use super::fault::{Class, Fault};
use super::{ErrorKind, Options};

/// Instance metadata services hand out the next credential five minutes before the last one ends.
const REFRESH_AHEAD: Duration = Duration::from_secs(4 * 60);
/// The least time between two searches that fail, or that refusals ask for.
const REST: Duration = Duration::from_secs(1);

/// A metadata service is one hop away. Elsewhere its address swallows packets, and every anonymous mount waits this long.
pub(super) const GLANCE: Duration = Duration::from_secs(1);
/// How long one gets when its credential is known to be needed. A new pod's takes some seconds to start.
const INSIST: Duration = Duration::from_secs(3);

/// The outcome of a search.
pub(super) struct Lease<T> {
    /// `None` if nothing was found, in which case requests go unsigned.
    pub(super) value: Option<T>,
    /// By the wall clock, which keeps running while the machine sleeps.
    expires: Option<SystemTime>,
    /// Where it came from, or else where the search looked.
    place: String,
    /// A metadata service did not answer, so there may be something after all.
    unheard: bool,
}

impl<T> Lease<T> {
    pub(super) fn found(value: T, expires: Option<SystemTime>, place: impl Into<String>) -> Self {
        Self { value: Some(value), expires, place: place.into(), unheard: false }
    }

    pub(super) fn nothing(places: &[impl AsRef<str>]) -> Self {
        let place = places.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
        Self { value: None, expires: None, place, unheard: false }
    }

    /// Notes how the request to a metadata service failed, if there was one.
    pub(super) fn after(self, fault: Option<Fault>) -> Self {
        Self { unheard: fault.is_some_and(|fault| fault.kind() == ErrorKind::Unreachable), ..self }
    }

    fn is_valid(&self) -> bool {
        self.expires.is_none_or(|expires| SystemTime::now() < expires)
    }
}

/// A place that is set up to give a credential did not. Unless it was out of reach, that is a refusal.
pub(super) fn failed(place: &str, fault: &Fault) -> Fault {
    let class = if fault.kind() == ErrorKind::Unreachable { fault.class } else { Class::Final(ErrorKind::Denied) };
    Fault::new(class, format!("no credentials came from {place}: {}", fault.cause))
}

type Outcome<T> = Result<Arc<Lease<T>>, Fault>;
/// It is told how long to wait for a metadata service.
type Search<T> = Arc<dyn Fn(Duration) -> BoxFuture<'static, Result<Lease<T>, Fault>> + Send + Sync>;

pub(super) struct Keeper<T> {
    /// `None` under `--anonymous`.
    search: Option<Search<T>>,
    limit: Duration,
    state: Arc<Mutex<State<T>>>,
}

struct State<T> {
    lease: Option<Arc<Lease<T>>>,
    refresh_at: Option<SystemTime>,
    running: Option<Shared<BoxFuture<'static, Outcome<T>>>>,
    failure: Option<(Instant, Fault)>,
    renewed: Option<Instant>,
    /// A search has insisted in vain. A public bucket refuses absent keys too, and must not cost that each time.
    insisted: bool,
}

impl<T: Send + Sync + 'static> Keeper<T> {
    /// The first search runs with the first request.
    pub(super) fn new<F>(options: &Options, search: impl Fn(Duration) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Lease<T>, Fault>> + Send + 'static,
    {
        let search: Option<Search<T>> =
            if options.anonymous { None } else { Some(Arc::new(move |wait| search(wait).boxed())) };
        let lease = options.anonymous.then(|| Arc::new(Lease::nothing(&[""])));
        let state = State { lease, refresh_at: None, running: None, failure: None, renewed: None, insisted: false };
        Self { search, limit: options.patience() * 3, state: Arc::new(Mutex::new(state)) }
    }

    /// Waits only when there is no valid credential; one that is about to end is replaced in the background.
    pub(super) async fn get(&self) -> Outcome<T> {
        let running = {
            let mut state = self.state.lock();
            let failure = state.failure.as_ref().filter(|(at, _)| at.elapsed() < REST).map(|(_, fault)| fault.clone());
            if let Some(lease) = state.lease.clone().filter(|lease| lease.is_valid()) {
                if failure.is_none() && state.refresh_at.is_some_and(|at| at <= SystemTime::now()) {
                    drop(self.start(&mut state));
                }
                return Ok(lease);
            }
            failure.map_or(Ok(()), Err)?;
            self.start(&mut state)
        };
        running.await
    }

    /// Searches again after a refusal. Other requests go on with what there is meanwhile.
    pub(super) async fn renew(&self) {
        let running = {
            let mut state = self.state.lock();
            if state.running.is_none() && state.renewed.is_some_and(|at| at.elapsed() < REST) {
                return;
            }
            self.start(&mut state)
        };
        // The attempt that follows reports what is wrong.
        drop(running.await);
        self.state.lock().renewed = Some(Instant::now());
    }

    /// Adds to a refusal which credentials were sent, or where none were found.
    pub(super) fn advise(&self, fault: Fault) -> Fault {
        let state = self.state.lock();
        let Some(lease) = state.lease.as_ref().filter(|_| fault.class == Class::Refused) else { return fault };
        fault.advise(&match (&lease.value, &state.failure) {
            _ if self.search.is_none() => "it is not public, so leave out --anonymous".to_owned(),
            (_, Some((_, failure))) => failure.cause.clone(),
            (None, None) => format!("no credentials were found in {}", lease.place),
            (Some(_), None) => {
                format!("check the credentials from {}, or try --anonymous if it is public", lease.place)
            }
        })
    }

    /// Joins the search that is under way, or starts one. It is a task of its own, so it outlives a cancelled read.
    fn start(&self, state: &mut State<T>) -> Shared<BoxFuture<'static, Outcome<T>>> {
        let insists = state.lease.as_ref().is_some_and(|old| old.value.is_some() || old.unheard && !state.insisted);
        state.insisted |= insists;
        let begin = || {
            let (search, limit, shared) = (self.search.clone(), self.limit, Arc::clone(&self.state));
            let task = tokio::spawn(async move {
                let found = match search {
                    Some(search) if insists => tokio::time::timeout(limit, insist(search)).await,
                    Some(search) => tokio::time::timeout(limit, search(GLANCE)).await,
                    None => Ok(Ok(Lease::nothing(&[""]))),
                };
                let slow = || Fault::new(Class::Lost, "the search for credentials did not end");
                shared.lock().settle(found.unwrap_or_else(|_| Err(slow())))
            });
            task.map(|outcome| outcome.unwrap_or_else(|_| Err(Fault::invalid("the search for credentials broke off"))))
        };
        state.running.get_or_insert_with(|| begin().boxed().shared()).clone()
    }
}

async fn insist<T>(search: Search<T>) -> Result<Lease<T>, Fault> {
    let began = Instant::now();
    loop {
        let lease = search(INSIST.saturating_sub(began.elapsed()).max(GLANCE)).await?;
        if !lease.unheard || began.elapsed() >= INSIST {
            return Ok(lease);
        }
        tokio::time::sleep(GLANCE / 4).await;
    }
}

impl<T> State<T> {
    fn settle(&mut self, found: Result<Lease<T>, Fault>) -> Outcome<T> {
        self.running = None;
        let now = SystemTime::now();
        // Going on unsigned would turn the service's outage into a refusal, for held files too.
        let giver = self.lease.as_ref().filter(|old| old.value.is_some() && old.expires.is_some());
        let found = found.and_then(|lease| match giver {
            Some(old) if lease.unheard => Err(failed(&old.place, &Fault::new(Class::Lost, "it does not answer"))),
            _ => Ok(lease),
        });
        let mut lease = found.inspect_err(|fault| self.failure = Some((Instant::now(), fault.clone())))?;
        self.failure = None;
        // A metadata service that misses one request must not cost a credential that still works.
        let working = giver.filter(|old| old.is_valid()).cloned();
        if let (None, Some(old)) = (&lease.value, working) {
            self.refresh_at = Some(now + REST);
            return Ok(old);
        }
        if lease.value.is_none() && (self.insisted || !lease.unheard) {
            // Finding nothing is the slow search, and the refusal that often follows is no reason to repeat it.
            self.renewed = Some(Instant::now());
        }
        // One that seems to have ended already may be the work of a wrong clock, so the origin gets to judge it.
        let left = lease.expires.map(|expires| expires.duration_since(now).unwrap_or_default().max(REST * 2));
        lease.expires = left.and_then(|left| now.checked_add(left));
        self.refresh_at = left.and_then(|left| now.checked_add(left - REFRESH_AHEAD.min(left / 2)));
        Ok(Arc::clone(self.lease.insert(Arc::new(lease))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state() -> State<u8> {
        State { lease: None, refresh_at: None, running: None, failure: None, renewed: None, insisted: false }
    }

    #[test]
    fn a_credential_is_due_before_it_ends() {
        for (life, due) in [(3600, 3360), (60, 30)] {
            let (mut state, now) = (state(), SystemTime::now());
            assert!(state.settle(Ok(Lease::found(1, Some(now + Duration::from_secs(life)), "here"))).is_ok());
            assert!(state.refresh_at.unwrap().duration_since(now).unwrap().as_secs().abs_diff(due) < 10);
        }
    }

    #[test]
    fn a_failed_or_empty_search_leaves_a_working_credential() {
        let (mut state, expires) = (state(), SystemTime::now() + Duration::from_secs(100));
        assert!(state.settle(Ok(Lease::found(1, Some(expires), "here"))).is_ok());
        assert!(state.settle(Err(Fault::invalid("down"))).is_err());
        assert_eq!(state.settle(Ok(Lease::nothing(&["here"]))).ok().unwrap().value, Some(1));
    }
}
