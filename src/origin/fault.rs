//! Why one attempt failed, sorted by what the retry layer should do next.

use std::time::Duration;

use super::ErrorKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// Asking again will not help.
    Final(ErrorKind),
    /// A 401 or 403, which fresh credentials may cure.
    Refused,
    /// No connection could be made: nothing listens, the name is unknown, or the certificate is not trusted.
    NoRoute,
    /// Silence, or a connection that broke.
    Lost,
    /// A server error.
    Failing,
    /// The origin asked us to slow down, perhaps saying for how long.
    Throttled(Option<Duration>),
    /// A reply that does not fit the request.
    Garbled,
    /// Another version of the same length, which may be another replica's tag for the same bytes.
    OtherTag,
}

#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub(super) class: Class,
    /// The end of a sentence that starts with "cannot read URL:". It never holds a secret.
    pub(super) cause: String,
}

impl Fault {
    pub(super) fn new(class: Class, cause: impl Into<String>) -> Self {
        Self { class, cause: cause.into() }
    }

    pub(super) fn not_found(cause: impl Into<String>) -> Self {
        Self::new(Class::Final(ErrorKind::NotFound), cause)
    }

    pub(super) fn invalid(cause: impl Into<String>) -> Self {
        Self::new(Class::Final(ErrorKind::Invalid), cause)
    }

    pub(super) fn garbled(cause: impl Into<String>) -> Self {
        Self::new(Class::Garbled, cause)
    }

    pub(super) fn changed() -> Self {
        Self::new(Class::Final(ErrorKind::Changed), "it changed at the origin; open it again")
    }

    pub(super) fn silent(timeout: Duration) -> Self {
        Self::new(Class::Lost, format!("the origin was silent for {}", humantime::format_duration(timeout)))
    }

    /// Adds what to try.
    pub(super) fn advise(self, advice: &str) -> Self {
        Self::new(self.class, format!("{}; {advice}", self.cause))
    }

    /// What the fault means to the caller once no more attempts follow.
    pub(super) fn kind(&self) -> ErrorKind {
        match self.class {
            Class::Final(kind) => kind,
            Class::Refused => ErrorKind::Denied,
            Class::NoRoute | Class::Lost | Class::Failing | Class::Throttled(_) => ErrorKind::Unreachable,
            Class::Garbled => ErrorKind::Invalid,
            Class::OtherTag => ErrorKind::Changed,
        }
    }
}

impl From<super::Error> for Fault {
    fn from(error: super::Error) -> Self {
        Self::new(Class::Final(error.kind), error.to_string())
    }
}
