//! A repository on the Hugging Face Hub: `[datasets/|spaces/]OWNER/NAME[@REVISION]`.

use std::fmt;

use super::{decode, is_plain_name};
use crate::origin::Error;
use crate::origin::http::encode_component;

#[derive(Clone)]
pub(in crate::origin) struct Repository {
    /// `datasets`, `spaces` or `models`.
    pub(in crate::origin) kind: &'static str,
    /// `OWNER/NAME`.
    pub(in crate::origin) id: String,
    pub(in crate::origin) revision: String,
}

impl Repository {
    /// Splits what follows the scheme into the repository and the key.
    pub(super) fn parse(rest: &str) -> Result<(Self, &str), Error> {
        let bad = || Error::invalid("write a source on the Hub as hf://datasets/OWNER/NAME[@REVISION]/PATH");
        let named = |kind| Some((kind, rest.strip_prefix(kind)?.strip_prefix('/')?));
        let (kind, rest) = ["datasets", "spaces", "models"].into_iter().find_map(named).unwrap_or(("models", rest));
        let (owner, rest) = rest.split_once('/').ok_or_else(bad)?;
        let (name, rest) = rest.split_at(rest.find(['/', '@']).unwrap_or(rest.len()));
        let (revision, key) = rest.strip_prefix('@').map_or(("main", rest), split_revision);
        let revision = if revision == "~parquet" { "refs/convert/parquet".to_owned() } else { decode(revision)? };
        if !is_plain_name(owner) || !is_plain_name(name) || revision.trim_matches('.').is_empty() {
            return Err(bad());
        }
        Ok((Self { kind, id: format!("{owner}/{name}"), revision }, key))
    }
}

/// The Hub's own refs may be written with their slashes; any other revision ends at the first.
fn split_revision(text: &str) -> (&str, &str) {
    let slashes = if text.starts_with("refs/convert/") || text.starts_with("refs/pr/") { 2 } else { 0 };
    text.split_at(text.match_indices('/').nth(slashes).map_or(text.len(), |(at, _)| at))
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hf://{}/{}", self.kind, self.id)?;
        match self.revision.as_str() {
            "main" => Ok(()),
            "refs/convert/parquet" => f.write_str("@~parquet"),
            revision => write!(f, "@{}", encode_component(revision)),
        }
    }
}
