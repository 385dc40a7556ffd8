//! The children of a folder, from its index page. Only link targets count: the text beside them is shortened and
//! rounded.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use quick_xml::escape::unescape;
use url::Url;

use crate::origin::{Entry, Listed};

/// Whether `page`, where a request for `folder` ended, is a folder's index and not a home page or a login form.
pub(super) fn stands_for(page: &Url, folder: &Url) -> bool {
    folder_of(page) == folder.path() || (page.path().ends_with('/') && page.path() != "/")
}

/// The direct children that `html` links to, in byte order.
pub(super) fn children(html: &str, page: &Url) -> Vec<Listed> {
    let folder = percent_decode_str(folder_of(page)).decode_utf8_lossy();
    let mut found = BTreeMap::new();
    for (name, is_folder) in links(html).filter_map(|link| child(page, &folder, link)) {
        *found.entry(name).or_insert(false) |= is_folder;
    }
    let entry = |is_folder| if is_folder { Entry::Folder } else { Entry::File(None) };
    found.into_iter().map(|(name, is_folder)| Listed { name, entry: entry(is_folder) }).collect()
}

fn folder_of(page: &Url) -> &str {
    page.path().trim_end_matches(|c| c != '/')
}

fn child(page: &Url, folder: &str, link: &str) -> Option<(String, bool)> {
    let target = page.join(&unescape(link).unwrap_or(link.into())).ok()?;
    if target.host() != page.host() || target.port() != page.port() || target.path() == page.path() {
        return None;
    }
    let path = percent_decode_str(target.path()).decode_utf8().ok()?;
    let below = path.strip_prefix(folder)?;
    let name = below.strip_suffix('/').unwrap_or(below);
    let is_child = !matches!(name, "" | "." | "..") && !name.contains('/');
    is_child.then(|| (name.to_owned(), name.len() < below.len()))
}

/// The `href` of each `<a>` outside comments and scripts. No byte is looked at more than a few times.
fn links(mut html: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        loop {
            html = html.split_once('<')?.1;
            if let Some(comment) = html.strip_prefix("!--") {
                html = comment.split_once("-->")?.1;
                continue;
            }
            let name;
            (name, html) = html.split_at(html.find(|c: char| !c.is_ascii_alphanumeric())?);
            if name.eq_ignore_ascii_case("script") {
                let end = html.as_bytes().windows(8).position(|window| window.eq_ignore_ascii_case(b"</script"))?;
                html = html.get(end..)?;
            } else if name.eq_ignore_ascii_case("a")
                && let Some(link) = href(&mut html)
            {
                return Some(link);
            }
        }
    })
}

/// Consumes a tag's attributes and returns its `href`.
fn href<'a>(html: &mut &'a str) -> Option<&'a str> {
    let up_to = |text: &'a str, end: &dyn Fn(char) -> bool| text.split_at(text.find(end).unwrap_or(text.len()));
    let mut link = None;
    loop {
        *html = html.trim_start_matches(|c: char| c.is_whitespace() || c == '/');
        if html.is_empty() || html.starts_with('>') {
            return link;
        }
        let name;
        (name, *html) = up_to(html, &|c| c.is_whitespace() || "=>/".contains(c));
        let Some(rest) = html.trim_start().strip_prefix('=').map(str::trim_start) else { continue };
        let value;
        (value, *html) = match rest.split_at_checked(1) {
            Some((quote @ ("\"" | "'"), quoted)) => quoted.split_once(quote).unwrap_or(("", "")),
            _ => up_to(rest, &|c| c.is_whitespace() || c == '>'),
        };
        if name.eq_ignore_ascii_case("href") {
            link = link.or(Some(value));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(html: &str) -> Vec<String> {
        let page = Url::parse("http://host/pub/a%20b/?token=1").unwrap();
        let show = |row: Listed| row.name + if row.entry == Entry::Folder { "/" } else { "" };
        children(html, &page).into_iter().map(show).collect()
    }

    #[test]
    fn links_are_read_in_any_spelling() {
        let html = r#"<A class=x HREF=bare>b</A> <a title="a > b" href='./it&#39;s&amp;'>i</a> <a href = "d%3D1/">d</a>
            <a href="/pub/a b/rooted">r</a> <a href="http://host/pub/a%20b/full?download#x">f</a>
            <a href="100%2525">p</a> <a href="d=1">the icon</a> <a href="r&d">r</a>"#;
        assert_eq!(names(html), ["100%25", "bare", "d=1/", "full", "it's&", "r&d", "rooted"]);
    }

    #[test]
    fn only_direct_children_count() {
        let html = r##"<a href="../">up</a> <a href="?C=N;O=D">sort</a> <a href="#top">top</a> <a href="x/y">deep</a>
            <a href="//other/pub/a%20b/x">host</a> <a href="http://host:81/pub/a%20b/x">port</a> <a href="%2e%2e/">u</a>
            <a href="..%2Fx">slash</a> <a href="mailto:a@b">mail</a> <link href="style.css"> <a name="x">
            <!-- <a href="old"> --> <script>'<a href="js">'</SCRIPT> <a href="kept">k</a> <a href="cut"##;
        assert_eq!(names(html), ["kept"]);
    }
}
