//! What a user names as a source. It prints without its secrets, in a form that parses again.
//!
//! Keys in object stores are taken literally, as the clouds' own tools take them. Web and `file://` URLs are
//! percent-decoded.

mod address;
mod container;
mod manifest;
mod pattern;
mod repository;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

pub(super) use address::Address;
pub(super) use container::Container;
pub(super) use repository::Repository;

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
    Gcs { bucket: String },
    Azure(Container),
    Hub(Repository),
    Web(Address),
    Local,
    Set(Names),
}

/// A folder that is made up of files named one by one.
#[derive(Clone)]
pub(super) enum Names {
    Pattern(pattern::Pattern),
    Manifest(PathBuf),
}

/// The files of a set, by their paths inside it.
pub(super) type Members = BTreeMap<String, Source>;

impl Names {
    /// A source that holds no secret.
    pub(super) fn url(&self) -> String {
        match self {
            Self::Pattern(pattern) => pattern.public_url(),
            Self::Manifest(path) => path_url("manifest", path.to_string_lossy().trim_start_matches('/')),
        }
    }

    pub(super) fn members(&self) -> Result<Members, Error> {
        match self {
            Self::Pattern(pattern) => pattern.members(),
            Self::Manifest(path) => manifest::read(path),
        }
    }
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
            "gs" | "gcs" => {
                let (bucket, key) = split_bucket(rest, "gs://BUCKET/PREFIX")?;
                Self::new(Place::Gcs { bucket }, key)
            }
            "az" | "azure" | "abfs" | "abfss" | "wasb" | "wasbs" => {
                let (container, key) = Container::parse(rest)?;
                Self::new(Place::Azure(container), key)
            }
            "hf" => {
                let (repository, key) = Repository::parse(rest)?;
                Self::new(Place::Hub(repository), key)
            }
            "http" | "https" => match pattern::Pattern::parse(text)? {
                Some(pattern) => Self::new(Place::Set(Names::Pattern(pattern)), ""),
                None => Self::web(text),
            },
            "file" => Self::new(Place::Local, &local_path(rest)?),
            "manifest" => Self::from_manifest(&Path::new("/").join(local_path(rest)?)),
            other => Err(Error::invalid(format!("{other}:// is not a kind of source; {SCHEMES}"))),
        }
    }

    /// The folder of the URLs that a file lists. The file is read when the origin is connected.
    pub(crate) fn from_manifest(path: &Path) -> Result<Self, Error> {
        let absolute = std::path::absolute(path).ok().filter(|path| path.to_str().is_some());
        let absolute = absolute.ok_or_else(|| Error::invalid("the manifest's path is empty or not UTF-8"))?;
        // The source's own spelling resolves `..` without the disk's help, which is wrong after a link.
        let has_parents = absolute.components().any(|part| part == std::path::Component::ParentDir);
        let path = if has_parents { absolute.canonicalize().unwrap_or(absolute) } else { absolute };
        Self::new(Place::Set(Names::Manifest(path)), "")
    }

    fn web(url: &str) -> Result<Self, Error> {
        let address = Address::parse(url)?;
        let path = decode(address.path())?;
        Self::new(Place::Web(address), &path)
    }

    fn new(place: Place, path: &str) -> Result<Self, Error> {
        // Taken as part of a key, a signature would be shown wherever the source is.
        if path.split_once('?').is_some_and(|(_, query)| address::has_signature(query)) {
            return Err(Error::invalid(
                "only an http(s):// source can carry a signature; give credentials by variable",
            ));
        }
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

    pub(crate) fn root(&self) -> &str {
        &self.root
    }

    pub(crate) fn shape(&self) -> Shape {
        self.shape
    }

    /// Equal for sources that one origin can serve. `None` for one whose own spelling grants access or names its files.
    pub(crate) fn namespace(&self) -> Option<String> {
        match &self.place {
            Place::Set(_) => None,
            Place::Web(address) if address.home().query().is_some() || address.login().is_some() => None,
            Place::Web(address) if address.path().to_ascii_lowercase().contains("%2f") => None,
            Place::Web(address) => Some(address.scope()),
            place => Some(place.url("")),
        }
    }
}

impl Place {
    /// A key as a source that holds no secret.
    pub(super) fn url(&self, key: &str) -> String {
        match self {
            Self::S3 { bucket } => format!("s3://{bucket}/{key}"),
            Self::Gcs { bucket } => format!("gs://{bucket}/{key}"),
            Self::Azure(container) => format!("{container}/{key}"),
            Self::Hub(repository) => format!("{repository}/{key}"),
            Self::Set(names) => names.url(),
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
    if !is_plain_name(bucket) {
        return Err(Error::invalid(format!(
            "the source has no valid bucket name; write {form}, and give a server's address with --endpoint"
        )));
    }
    Ok((bucket.to_owned(), key))
}

/// Whether the name of a bucket, an account or a repository can go into a URL as it is.
fn is_plain_name(name: &str) -> bool {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-._$".contains(c));
    plain && name.len() <= 255 && name.contains(|c: char| c.is_ascii_alphanumeric())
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
