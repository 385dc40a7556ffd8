//! What a user names as a source. It prints without its secrets, in a form that parses again.
//!
//! Keys in object stores are taken literally, as the clouds' own tools take them. Web and `file://` URLs are
//! percent-decoded.

mod address;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

pub(super) use address::Address;

use super::Error;

const SCHEMES: &str = "use s3://, gs://, az://, hf://, http(s):// or file://";

/// What the way that a source is written says about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Folder,
    /// A file or a folder; only the origin knows.
    Unknown,
}

#[derive(Clone)]
pub(crate) struct Source {
    place: Place,
    root: String,
    shape: Shape,
}

/// The namespace that a source's keys live in.
#[derive(Clone)]
pub(super) enum Place {
    S3 { bucket: String },
    Web(Address),
    Local,
}

impl Source {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let is_scheme = |scheme: &str| scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        let Some((scheme, rest)) = text.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) else {
            return Err(not_a_url(text));
        };
        match scheme.to_ascii_lowercase().as_str() {
            "s3" | "s3a" | "s3n" => {
                let (bucket, key) = split_bucket(rest, "s3://BUCKET/PREFIX")?;
                Self::new(Place::S3 { bucket }, key)
            }
            "http" | "https" => {
                let address = Address::parse(text)?;
                let path = decode(address.path())?;
                Self::new(Place::Web(address), &path)
            }
            "file" => Self::new(Place::Local, &local_path(rest)?),
            other => Err(Error::invalid(format!("{other}:// is not a kind of source; {SCHEMES}"))),
        }
    }

    fn new(place: Place, path: &str) -> Result<Self, Error> {
        let root = path.trim_matches('/');
        if root.split('/').any(|part| matches!(part, "." | "..")) {
            return Err(Error::invalid("the source has . or .. in its path; write the path in full"));
        }
        let shape = if root.is_empty() || path.ends_with('/') { Shape::Folder } else { Shape::Unknown };
        Ok(Self { place, root: root.to_owned(), shape })
    }

    pub(super) fn place(&self) -> &Place {
        &self.place
    }

    pub(super) fn root(&self) -> &str {
        &self.root
    }

    pub(super) fn shape(&self) -> Shape {
        self.shape
    }
}

impl Place {
    /// A key as a source that holds no secret.
    pub(super) fn url(&self, key: &str) -> String {
        match self {
            Self::S3 { bucket } => format!("s3://{bucket}/{key}"),
            Self::Web(address) => address.public_url(key),
            Self::Local => path_url("file", key),
        }
    }
}

impl FromStr for Source {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.shape == Shape::Folder && !self.root.is_empty() { "/" } else { "" };
        f.write_str(&self.place.url(&format!("{}{slash}", self.root)))
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string(), f)
    }
}

pub(super) fn path_url(scheme: &str, key: &str) -> String {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b' ').add(b'?').add(b'#');
    format!("{scheme}:///{}", utf8_percent_encode(key, ESCAPED))
}

fn not_a_url(text: &str) -> Error {
    // What follows a question mark or precedes an at sign may be a secret in a mistyped URL.
    let shown = text.split('?').next().unwrap_or("").rsplit('@').next().unwrap_or("");
    let path = std::path::absolute(shown).unwrap_or_else(|_| "/PATH".into());
    Error::invalid(format!("'{shown}' is not a URL; {SCHEMES} (for a local path, file://{})", path.display()))
}

fn split_bucket<'a>(rest: &'a str, form: &str) -> Result<(String, &'a str), Error> {
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    let plain = bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._$".contains(c));
    if !plain || bucket.len() > 255 || !bucket.contains(|c: char| c.is_ascii_alphanumeric()) {
        return Err(Error::invalid(format!(
            "the source has no valid bucket name; write {form}, and give a server's address with --endpoint"
        )));
    }
    Ok((bucket.to_owned(), key))
}

/// The absolute path in what follows `file://`, without the `.` and `..` that `file://$PWD/../data` brings.
fn local_path(rest: &str) -> Result<String, Error> {
    let path = rest.strip_prefix("localhost").unwrap_or(rest);
    if !path.starts_with('/') {
        return Err(Error::invalid("a local source needs an absolute path, with three slashes: file:///PATH"));
    }
    let path = decode(path)?;
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    Ok(parts.join("/") + if path.ends_with('/') { "/" } else { "" })
}

fn decode(path: &str) -> Result<String, Error> {
    let path = percent_decode_str(path).decode_utf8();
    path.map(Into::into).map_err(|_| Error::invalid("the source's path is not UTF-8 once decoded; write % as %25"))
}
