//! Three stages that overlap: one thread plans jobs, workers run them, and the caller takes the results in order.

use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread;

use parking_lot::Mutex;

use super::error::{Error, Result};

/// More workers than this only wait for the one that writes.
const MAX_WORKERS: usize = 16;
/// Results in flight for each worker: enough for the others to go on while one encodes a slow column.
const DEPTH: usize = 12;

type Job<'a, T> = (Box<dyn FnOnce() -> Result<T> + Send + 'a>, SyncSender<Result<T>>);

pub(super) struct Jobs<'a, T> {
    queue: Sender<Job<'a, T>>,
    order: SyncSender<Receiver<Result<T>>>,
}

impl<'a, T> Jobs<'a, T> {
    /// Waits while the pipeline is full. Fails once nobody takes the results any more.
    pub(super) fn submit(&self, job: impl FnOnce() -> Result<T> + Send + 'a) -> Result<()> {
        self.queue.send((Box::new(job), self.reserve()?)).map_err(|_| Error::Interrupted)
    }

    /// Queues a result that takes no work.
    pub(super) fn ready(&self, result: T) -> Result<()> {
        self.reserve()?.send(Ok(result)).map_err(|_| Error::Interrupted)
    }

    fn reserve(&self) -> Result<SyncSender<Result<T>>> {
        let (sender, receiver) = mpsc::sync_channel(1);
        self.order.send(receiver).map_err(|_| Error::Interrupted)?;
        Ok(sender)
    }
}

/// Returns the first error in the order of the results, or else that of `plan`.
pub(super) fn run<'a, T: Send>(
    plan: impl FnOnce(Jobs<'a, T>) -> Result<()> + Send,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let workers = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_WORKERS);
    let (queue, jobs) = mpsc::channel::<Job<'a, T>>();
    let (order, results) = mpsc::sync_channel(workers * DEPTH);
    let (jobs, abandoned) = (Mutex::new(jobs), AtomicBool::new(false));
    let lost = || Error::Encode("a thread failed".to_owned());
    let work = || {
        let next = || jobs.lock().recv().ok();
        while let Some((job, result)) = next() {
            if !abandoned.load(Ordering::Relaxed) {
                _ = result.send(job());
            }
        }
    };
    thread::scope(|scope| {
        let no_thread = |error| Error::Encode(format!("cannot start a thread: {error}"));
        let submitter = Jobs { queue, order };
        for _ in 0..workers {
            thread::Builder::new().spawn_scoped(scope, work).map_err(no_thread)?;
        }
        let planner = thread::Builder::new().spawn_scoped(scope, || plan(submitter)).map_err(no_thread)?;
        let taken = results.into_iter().try_for_each(|result| take(result.recv().map_err(|_| lost())??));
        abandoned.store(true, Ordering::Relaxed);
        let planned = planner.join().map_err(|_| lost());
        taken.and(planned?)
    })
}
