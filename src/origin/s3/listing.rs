//! ListObjectsV2, with a fallback for stores that answer it as the first version.

use percent_encoding::percent_decode_str;

use crate::origin::fault::Fault;
use crate::origin::http::listed_object;
use crate::origin::store::Query;
use crate::origin::{Depth, Page, xml};

/// The request's parameters. A cursor is `token:` and a continuation token, or `after:` and a key.
pub(super) fn parameters<'a>(query: Query<'a>, limit: &'a str) -> Vec<(&'static str, &'a str)> {
    let mut all = vec![("list-type", "2"), ("encoding-type", "url"), ("max-keys", limit), ("prefix", query.prefix)];
    if query.depth == Depth::Folder {
        all.push(("delimiter", "/"));
    }
    match query.cursor.and_then(|cursor| cursor.split_once(':')) {
        Some(("token", token)) => all.push(("continuation-token", token)),
        Some((_, key)) => all.extend([("start-after", key), ("marker", key)]),
        None => {}
    }
    all
}

#[derive(Default)]
struct Row {
    key: String,
    len: Option<u64>,
    modified: i64,
    etag: String,
}

pub(super) fn parse(document: &[u8], query: Query<'_>) -> Result<Page, Fault> {
    let (mut rows, mut row) = (Vec::new(), Row::default());
    let (mut encoded, mut truncated, mut token, mut marker) = (false, None, None, None);
    xml::walk(document, "ListBucketResult", |xml::Element { path, text, .. }| match path {
        "Contents/Key" | "CommonPrefixes/Prefix" => text.clone_into(&mut row.key),
        "Contents/Size" => row.len = text.trim().parse().ok(),
        "Contents/ETag" => text.clone_into(&mut row.etag),
        "Contents/LastModified" => {
            row.modified = chrono::DateTime::parse_from_rfc3339(text.trim()).map_or(0, |time| time.timestamp());
        }
        "Contents" | "CommonPrefixes" => rows.push(std::mem::take(&mut row)),
        "EncodingType" => encoded = text.trim() == "url",
        "IsTruncated" => truncated = Some(text.trim().eq_ignore_ascii_case("true")),
        "NextContinuationToken" if !text.is_empty() => token = Some(format!("token:{text}")),
        "NextMarker" if !text.is_empty() => marker = Some(text.to_owned()),
        _ => {}
    })?;
    if encoded {
        for key in rows.iter_mut().map(|row| &mut row.key).chain(&mut marker) {
            *key = percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned();
        }
    }
    rows.sort_by(|a, b| a.key.cmp(&b.key));
    let next = if truncated.unwrap_or(token.is_some()) {
        let after = marker.as_ref().or(rows.last().map(|row| &row.key)).map(|key| format!("after:{key}"));
        Some(token.or(after).ok_or_else(|| Fault::garbled("the listing is cut short and does not say where"))?)
    } else {
        None
    };
    let entries = rows.iter().filter_map(|row| query.row(&row.key, listed_object(row.len, row.modified, &row.etag)));
    Ok(Page { entries: entries.collect(), next })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::origin::Entry;

    fn page(inside: &str) -> Result<Page, Fault> {
        let query = Query { prefix: "d/", depth: Depth::Folder, cursor: None, limit: 1000 };
        parse(format!("<?xml version=\"1.0\"?><ListBucketResult>{inside}</ListBucketResult>").as_bytes(), query)
    }

    fn file(key: &str) -> String {
        format!("<Contents><Key>{key}</Key><Size>3</Size><ETag>&quot;t&quot;</ETag></Contents>")
    }

    fn names(page: &Page) -> Vec<(&str, bool)> {
        page.entries.iter().map(|row| (row.name.as_str(), row.entry == Entry::Folder)).collect()
    }

    #[test]
    fn odd_keys_keep_their_spelling_and_their_siblings() {
        let keys = ["d/", "d/ a&amp;b ", "d/&#1;", "d/..", "d/a+%41", "elsewhere"].map(file).concat();
        let page = page(&(keys + "<CommonPrefixes><Prefix>d/sub/</Prefix></CommonPrefixes>")).unwrap();
        let expected = [("", true), ("\u{1}", false), (" a&b ", false), ("..", false), ("a+%41", false), ("sub", true)];
        assert_eq!(names(&page), expected);
    }

    #[test]
    fn keys_are_decoded_only_when_the_reply_says_so() {
        let page = page(&(file("d/a+b%2B%2541") + "<EncodingType>url</EncodingType>")).unwrap();
        assert_eq!(names(&page), [("a b+%41", false)]);
    }

    #[test]
    fn a_truncated_page_always_has_a_way_on() {
        let more = "<IsTruncated>true</IsTruncated>";
        let token = format!("{more}<NextContinuationToken>x</NextContinuationToken>");
        assert_eq!(page(&token).unwrap().next.unwrap(), "token:x");
        assert_eq!(page(&(file("d/a") + more)).unwrap().next.unwrap(), "after:d/a");
        assert!(page(more).is_err());
    }

    #[test]
    fn another_document_or_half_of_one_is_not_an_empty_folder() {
        let query = Query { prefix: "", depth: Depth::Flat, cursor: None, limit: 1 };
        for document in ["", "<html></html>", "<Error><Code>X</Code></Error>", "<ListBucketResult><Contents>"] {
            assert!(parse(document.as_bytes(), query).is_err(), "{document}");
        }
    }
}
