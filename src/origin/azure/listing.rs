//! List Blobs. Data Lake and Hadoop keep a folder as an empty blob with a mark in its metadata.

use std::time::UNIX_EPOCH;

use percent_encoding::percent_decode_str;

use crate::origin::fault::Fault;
use crate::origin::http::listed_object;
use crate::origin::store::Query;
use crate::origin::{Depth, Page, xml};

pub(super) fn parameters<'a>(query: Query<'a>, limit: &'a str) -> Vec<(&'static str, &'a str)> {
    let mut all = vec![("restype", "container"), ("comp", "list"), ("include", "metadata"), ("maxresults", limit)];
    all.extend((!query.prefix.is_empty()).then_some(("prefix", query.prefix)));
    all.extend((query.depth == Depth::Folder).then_some(("delimiter", "/")));
    all.extend(query.cursor.map(|marker| ("marker", marker)));
    all
}

#[derive(Default)]
struct Row {
    key: String,
    len: Option<u64>,
    modified: i64,
    etag: String,
    is_folder: bool,
}

pub(super) fn parse(document: &[u8], query: Query<'_>) -> Result<Page, Fault> {
    let (mut page, mut row) = (Page::default(), Row::default());
    xml::walk(document, "EnumerationResults", |xml::Element { path, text, encoded }| match path {
        "Blobs/Blob/Name" | "Blobs/BlobPrefix/Name" => {
            row.key = if encoded { percent_decode_str(text).decode_utf8_lossy().into_owned() } else { text.to_owned() };
        }
        "Blobs/Blob/Properties/Content-Length" => row.len = text.trim().parse().ok(),
        "Blobs/Blob/Properties/Etag" => text.clone_into(&mut row.etag),
        "Blobs/Blob/Properties/Last-Modified" => row.modified = seconds(text).unwrap_or(0),
        "Blobs/Blob/Properties/ResourceType" => row.is_folder |= text == "directory",
        "Blobs/Blob" | "Blobs/BlobPrefix" => {
            let Row { mut key, len, modified, etag, is_folder } = std::mem::take(&mut row);
            if is_folder && !key.ends_with('/') {
                key.push('/');
            }
            page.entries.extend(query.row(&key, listed_object(len, modified, &etag)));
        }
        "NextMarker" if !text.is_empty() => page.next = Some(text.to_owned()),
        _ if path.eq_ignore_ascii_case("Blobs/Blob/Metadata/hdi_isfolder") => {
            row.is_folder |= text.eq_ignore_ascii_case("true");
        }
        _ => {}
    })?;
    Ok(page)
}

fn seconds(date: &str) -> Option<i64> {
    httpdate::parse_http_date(date.trim()).ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs().try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::origin::Entry;

    #[test]
    fn marked_blobs_are_folders_and_encoded_names_are_decoded() {
        let document = r#"<EnumerationResults><Blobs>
            <Blob><Name>d/a</Name><Metadata><Hdi_isfolder>true</Hdi_isfolder></Metadata></Blob>
            <Blob><Name Encoded="true">d/%01</Name><Properties><Etag>0x1</Etag><Content-Length>2</Content-Length></Properties></Blob>
            <BlobPrefix><Name>d/%01/</Name></BlobPrefix></Blobs><NextMarker/></EnumerationResults>"#;
        let query = Query { prefix: "d/", depth: Depth::Folder, cursor: None, limit: 9 };
        let page = parse(format!("\u{feff}{document}").as_bytes(), query).unwrap();
        let rows: Vec<_> = page.entries.iter().map(|row| (row.name.as_str(), &row.entry)).collect();
        let file = Entry::File(listed_object(Some(2), 0, "\"0x1\""));
        assert_eq!(rows, [("a", &Entry::Folder), ("\u{1}", &file), ("%01", &Entry::Folder)]);
        assert_eq!(page.next, None);
    }
}
