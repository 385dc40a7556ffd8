//! Version tokens for HTTP objects: how they are spelled, asked for and compared. The cache stores the spelling.

use std::time::{Duration, UNIX_EPOCH};

use reqwest::header::{HeaderMap, HeaderValue, IF_MATCH, IF_UNMODIFIED_SINCE};

use super::Reply;
use crate::origin::{Object, Version};

/// Real tags are under 100 bytes. A longer one than this counts as none.
const TAG_LIMIT: usize = 512;

/// What a version token says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Validator<'a> {
    /// `etag:TAG`, without quotes.
    Strong(&'a str),
    /// `weak:LENGTH:MODIFIED:TAG`, of which the time or the tag may be missing.
    Weak,
    /// `once:RANDOM`: the server gave nothing to go by.
    Missing,
    /// `generation:NUMBER`, which the store puts in the URL.
    Generation(&'a str),
    /// Checked by the store itself, or fixed by the URL.
    Foreign,
}

impl<'a> Validator<'a> {
    pub(super) fn of(version: &'a Version) -> Self {
        match version.as_str().split_once(':') {
            Some(("etag", tag)) => Self::Strong(tag),
            Some(("weak", _)) => Self::Weak,
            Some(("once", _)) => Self::Missing,
            Some(("generation", number)) => Self::Generation(number),
            _ => Self::Foreign,
        }
    }

    pub(super) fn add_condition(self, object: &Object, headers: &mut HeaderMap) {
        let (name, value) = match (self, u64::try_from(object.modified)) {
            (Self::Strong(tag), _) => (IF_MATCH, format!("\"{tag}\"")),
            // A weak tag never satisfies If-Match. The bound is the year 9999, where HTTP dates end.
            (Self::Weak, Ok(seconds @ 1..253_402_300_800)) => {
                (IF_UNMODIFIED_SINCE, httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(seconds)))
            }
            _ => return,
        };
        headers.extend(HeaderValue::try_from(value).ok().map(|value| (name, value)));
    }

    /// Whether the reply holds this version, or `None` if it does not say.
    pub(super) fn matches(self, object: &Object, reply: &Reply) -> Option<bool> {
        match self {
            Self::Strong(wanted) => tag(reply).map(|(tag, _)| tag == wanted),
            Self::Weak => Stamp::of(reply).version(object.len, false).map(|version| version == object.version),
            Self::Generation(wanted) => Some(reply.header("x-goog-generation").is_none_or(|sent| sent == wanted)),
            Self::Missing | Self::Foreign => Some(true),
        }
    }
}

/// The validators in a reply.
pub(super) struct Stamp {
    /// The tag, and whether it is weak.
    tag: Option<(String, bool)>,
    modified: Option<i64>,
}

impl Stamp {
    pub(super) fn of(reply: &Reply) -> Self {
        Self { tag: tag(reply).map(|(tag, weak)| (tag.to_owned(), weak)), modified: modified(reply) }
    }

    pub(super) fn modified(&self) -> i64 {
        self.modified.unwrap_or(0)
    }

    /// `trust_weak` is for object stores, whose tags are strong whatever a proxy has made of them.
    pub(super) fn version(&self, len: u64, trust_weak: bool) -> Option<Version> {
        match (&self.tag, self.modified) {
            (None, None) => None,
            (Some((tag, weak)), _) if trust_weak || !weak => Some(strong_version(tag)),
            (tag, _) => {
                let tag = tag.as_ref().map_or("", |(tag, _)| tag);
                Some(Version::new(&format!("weak:{len}:{}:{tag}", self.modified())))
            }
        }
    }
}

pub(super) fn unique_version() -> Version {
    Version::new(&format!("once:{:032x}", fastrand::u128(..)))
}

/// An object from a row of a listing, with the version that a request for it would give.
pub(in crate::origin) fn listed_object(len: Option<u64>, modified: i64, etag: &str) -> Option<Object> {
    Some(Object { len: len?, modified, version: strong_version(bare(etag)?.0), ranged: true })
}

fn modified(reply: &Reply) -> Option<i64> {
    let time = httpdate::parse_http_date(reply.header("last-modified")?).ok()?;
    time.duration_since(UNIX_EPOCH).ok()?.as_secs().try_into().ok()
}

fn strong_version(tag: &str) -> Version {
    Version::new(&format!("etag:{tag}"))
}

fn tag(reply: &Reply) -> Option<(&str, bool)> {
    bare(reply.header("etag")?)
}

/// A tag without its quotes, and whether it is weak.
fn bare(etag: &str) -> Option<(&str, bool)> {
    let strong = etag.trim().strip_prefix("W/");
    let tag = strong.unwrap_or(etag.trim()).trim_matches('"');
    (1..=TAG_LIMIT).contains(&tag.len()).then_some((tag, strong.is_some()))
}
