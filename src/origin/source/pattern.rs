//! A web URL with braces in its path, which stands for many: `trips_{2019..2024}-{01..12}.parquet`, `{a,b}/t.parquet`.
//!
//! As in a shell, braces with neither a range nor a comma are plain text. They do not nest.

use url::Position;

use super::{Address, Members, Source, address, decode};
use crate::origin::Error;

/// Each file takes a request to stat, so a pattern this large is a slip of the keyboard.
const LIMIT: usize = 100_000;
/// Keeps the expansion to some tens of megabytes.
const LENGTH_LIMIT: usize = 4096;

#[derive(Clone)]
pub(in crate::origin) struct Pattern {
    /// Up to the last slash before the first braces, as written.
    folder: String,
    /// The rest of the path, as written.
    names: String,
    /// With its question mark, or empty.
    query: String,
    public_folder: String,
}

impl Pattern {
    /// `None` for a URL that stands only for itself.
    pub(super) fn parse(text: &str) -> Result<Option<Self>, Error> {
        let text = text.split('#').next().unwrap_or(text);
        let (path, query) = text.split_at(text.find('?').unwrap_or(text.len()));
        let Some(start) = path.match_indices('/').nth(2).map(|(at, _)| at) else { return Ok(None) };
        let Some((before, ..)) = next_braces(&path[start..]) else { return Ok(None) };
        let (folder, names) = path.split_at(start + before.rfind('/').unwrap_or(0) + 1);
        if text.len() > LENGTH_LIMIT {
            return Err(Error::invalid("a pattern may be at most 4096 bytes long; use --manifest"));
        }
        if names.ends_with('/') {
            return Err(Error::invalid("a pattern must name files, so it cannot end in a slash"));
        }
        parts(names)?;
        let public_folder = Address::parse(folder)?.home()[..Position::AfterPath].to_owned();
        Ok(Some(Self { folder: folder.to_owned(), names: names.to_owned(), query: query.to_owned(), public_folder }))
    }

    pub(super) fn public_url(&self) -> String {
        format!("{}{}{}", self.public_folder, self.names, address::public_query(self.query.trim_start_matches('?')))
    }

    pub(super) fn members(&self) -> Result<Members, Error> {
        let mut names = vec![String::new()];
        for choices in parts(&self.names)? {
            match choices.as_slice() {
                [only] => names.iter_mut().for_each(|name| name.push_str(only)),
                _ => {
                    names =
                        names.iter().flat_map(|name| choices.iter().map(move |end| format!("{name}{end}"))).collect()
                }
            }
        }
        let member = |name: String| {
            let path = decode(&name)?;
            if path.split('/').any(|part| matches!(part, "" | "." | "..")) {
                return Err(Error::invalid(format!("the pattern yields '{path}', which is not a file's name")));
            }
            Ok((path, Source::web(&format!("{}{name}{}", self.folder, self.query))?))
        };
        names.into_iter().map(member).collect()
    }
}

/// The text before the first braces that expand, inside them, and after them.
fn next_braces(text: &str) -> Option<(&str, &str, &str)> {
    let mut open = None;
    for (at, brace) in text.match_indices(['{', '}']) {
        if brace == "{" {
            open = Some(at);
        } else if let Some(open) = open.take() {
            let inside = &text[open + 1..at];
            if inside.contains(',') || inside.contains("..") {
                return Some((&text[..open], inside, &text[at + 1..]));
            }
        }
    }
    None
}

/// The choices for each stretch of the text.
fn parts(mut text: &str) -> Result<Vec<Vec<String>>, Error> {
    let (mut parts, mut count) = (Vec::new(), 1_usize);
    while let Some((before, inside, after)) = next_braces(text) {
        if before.matches('{').count() > before.matches('}').count() {
            return Err(Error::invalid("braces in a pattern cannot nest; list the URLs in a --manifest"));
        }
        let choices =
            if inside.contains(',') { inside.split(',').map(str::to_owned).collect() } else { range(inside)? };
        count = count.saturating_mul(choices.len());
        if count > LIMIT {
            return Err(Error::invalid(format!("the pattern names more than {LIMIT} files; narrow it")));
        }
        parts.extend([vec![before.to_owned()], choices]);
        text = after;
    }
    parts.push(vec![text.to_owned()]);
    Ok(parts)
}

/// `FIRST..LAST[..STEP]`, of numbers or single letters. A leading zero pads all numbers to one width.
fn range(inside: &str) -> Result<Vec<String>, Error> {
    let bad = || Error::invalid(format!("{{{inside}}} is not a range; write it like {{01..12}} or {{a..f}}"));
    let (first, last, step) = match inside.split("..").collect::<Vec<_>>()[..] {
        [first, last] => (first, last, 1),
        [first, last, step] => (first, last, step.parse().ok().filter(|step| *step > 0).ok_or_else(bad)?),
        _ => return Err(bad()),
    };
    let span = |a: u64, b: u64| (a.min(b)..=a.max(b)).step_by(step).map(move |n| if a <= b { n } else { a - (n - b) });
    if let (Ok(a), Ok(b)) = (first.parse(), last.parse()) {
        let padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
        let width = if padded { first.len().max(last.len()) } else { 0 };
        return Ok(span(a, b).take(LIMIT + 1).map(|n| format!("{n:0width$}")).collect());
    }
    match (first.as_bytes(), last.as_bytes()) {
        (&[a @ b'a'..=b'z'], &[b @ b'a'..=b'z']) | (&[a @ b'A'..=b'Z'], &[b @ b'A'..=b'Z']) => {
            Ok(span(a.into(), b.into()).map(|code| char::from(code as u8).to_string()).collect())
        }
        _ => Err(bad()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(path: &str) -> Result<Vec<String>, Error> {
        let pattern = Pattern::parse(&format!("http://host/d/{path}"))?.unwrap();
        Ok(pattern.members()?.into_keys().collect())
    }

    #[test]
    fn ranges_and_lists_multiply() {
        assert_eq!(names("t_{9..10}-{01..02}").unwrap(), ["t_10-01", "t_10-02", "t_9-01", "t_9-02"]);
        assert_eq!(names("k={a,b%20c}/{x}").unwrap(), ["k=a/{x}", "k=b c/{x}"]);
        assert_eq!(names("{7..1..4}{b..a}").unwrap(), ["3a", "3b", "7a", "7b"]);
    }

    #[test]
    fn other_braces_are_text() {
        for url in ["http://host/{guid}", "http://host/t?ids={1,2}", "http://host/%7B1..2%7D", "http://host/{1..2"] {
            assert!(Pattern::parse(url).unwrap().is_none(), "{url}");
        }
    }

    #[test]
    fn a_pattern_that_cannot_be_meant_is_refused() {
        let huge = ["{0..18446744073709551615}", "{1..999}{1..999}"];
        for path in ["{1..x}", "{1..2..0}", "{a,{b,c}}", "{1..2}/", "{..,a}/x", "{,a}"].iter().chain(&huge) {
            assert!(names(path).is_err(), "{path}");
        }
    }
}
