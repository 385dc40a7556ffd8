//! How long the kernel may believe a name, and how it is made to doubt them all.
//!
//! Taking single names back from the kernel can deadlock. Since Linux 6.16 it can be told, without a lock, to look all of
//! them up again. An older kernel is given names so briefly that a refresh can wait them out.

use std::sync::OnceLock;
use std::time::Duration;

use fuser::Notifier;

pub(super) const BRIEF: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Names(OnceLock<Notifier>);

impl Names {
    pub(super) fn connect(&self, notifier: Notifier) {
        if notifier.inc_epoch().is_ok() {
            _ = self.0.set(notifier);
        }
    }

    /// What to tell the kernel of a name that holds for `lifetime`.
    pub(super) fn lease(&self, lifetime: Duration) -> Duration {
        if self.0.get().is_some() { lifetime } else { lifetime.min(BRIEF) }
    }

    /// Returns how much longer the kernel may believe what it has been told so far.
    pub(super) fn recall(&self) -> Duration {
        if self.0.get().is_some_and(|notifier| notifier.inc_epoch().is_ok()) { Duration::ZERO } else { BRIEF }
    }
}
