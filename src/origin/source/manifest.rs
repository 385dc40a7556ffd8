//! A manifest: one URL a line, each shown under its last name, or under the path that follows it after a tab.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::{Members, Place, Shape, Source};
use crate::origin::Error;

/// A hundred thousand signed URLs, or a million plain ones.
const SIZE_LIMIT: u64 = 256 << 20;
const COUNT_LIMIT: usize = 1_000_000;

pub(super) fn read(path: &Path) -> Result<Members, Error> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(SIZE_LIMIT + 1).read_to_end(&mut bytes));
    let members = match read {
        Err(error) => Err(error.to_string()),
        Ok(len) if len as u64 > SIZE_LIMIT => Err("it is larger than the limit of 256 MiB".to_owned()),
        Ok(_) => text(bytes).and_then(|text| parse(&text)),
    };
    members.map_err(|why| Error::invalid(format!("cannot use the manifest {}: {why}", path.display())))
}

/// UTF-8, or the UTF-16 that PowerShell's `>` writes.
fn text(bytes: Vec<u8>) -> Result<String, String> {
    let wide = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] => wide(u16::from_le_bytes),
        [0xfe, 0xff, ..] => wide(u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    text.filter(|text| !text.contains('\0')).ok_or_else(|| "it is not UTF-8 text; save it as that".to_owned())
}

fn parse(text: &str) -> Result<Members, String> {
    let (mut members, mut lines) = (Members::new(), HashMap::new());
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        let Some((name, source)) = entry(line).map_err(|why| format!("line {number}: {why}"))? else { continue };
        let first = *lines.entry(name.clone()).or_insert(number);
        if members.get(&name).is_some_and(|known| known.to_string() != source.to_string()) {
            return Err(format!(
                "lines {first} and {number} are both named '{name}'; after one URL, put a tab and another name"
            ));
        }
        members.insert(name, source);
        if members.len() > COUNT_LIMIT {
            return Err(format!("it lists more than {COUNT_LIMIT} files"));
        }
    }
    for (name, number) in members.keys().filter_map(|name| lines.get_key_value(name)) {
        let mut folders = name.match_indices('/').map(|(at, _)| &name[..at]);
        if let Some((folder, line)) = folders.find_map(|folder| lines.get_key_value(folder)) {
            return Err(format!("'{folder}' is a file on line {line} and a folder on line {number}"));
        }
    }
    if members.is_empty() { Err("it lists no URL".to_owned()) } else { Ok(members) }
}

fn entry(line: &str) -> Result<Option<(String, Source)>, String> {
    let line = line.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}'));
    let comment = line.match_indices('#').find(|(at, _)| *at == 0 || line[..*at].ends_with(char::is_whitespace));
    let line = comment.map_or(line, |(at, _)| &line[..at]);
    if line.is_empty() {
        return Ok(None);
    }
    let (url, name) = line.split_once('\t').map_or((line, ""), |(url, name)| (url, unquote(name)));
    let source = Source::parse(unquote(url)).map_err(|error| error.to_string())?;
    if matches!(source.place, Place::Set(_)) || source.shape == Shape::Folder {
        return Err("it must name one file, and not a folder, a pattern or a manifest".to_owned());
    }
    let name = if name.is_empty() { source.root.rsplit('/').next().unwrap_or("") } else { name };
    let unfit = |part: &str| matches!(part, "" | "." | "..") || part.len() > 255 || part.contains(['\t', '\0']);
    if name.len() > 4096 || name.split('/').any(unfit) {
        return Err("no file can have its name; after the URL, put one tab and a relative path".to_owned());
    }
    Ok(Some((name.to_owned(), source)))
}

/// Spreadsheets and `jq` put quotes around text.
fn unquote(text: &str) -> &str {
    let text = text.trim();
    text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(bytes: impl Into<Vec<u8>>) -> Result<Vec<String>, String> {
        Ok(parse(&text(bytes.into())?)?.iter().map(|(name, source)| format!("{name} {source}")).collect())
    }

    #[test]
    fn it_reads_the_same_however_it_was_saved() {
        let plain = "http://h/a%20b?sig=1\ns3://b/x/c#1\nhttp://h/2/c\td=2/c\n";
        let expected = ["a b http://h/a%20b", "c#1 s3://b/x/c#1", "d=2/c http://h/2/c"];
        let untidy =
            "\u{feff}# trips\n\n  \"http://h/a%20b\" \ns3://b/x/c#1 # one\nhttp://h/a%20b\nhttp://h/2/c\td=2/c";
        for text in [plain, untidy, &plain.replace('\n', "\r\n"), &plain.replace('\n', "\r")] {
            assert_eq!(rows(text).unwrap(), expected);
        }
        assert_eq!(rows(untidy.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap(), expected);
    }

    #[test]
    fn a_fault_is_reported_with_its_line() {
        for (text, report) in [
            ("http://h/1/t?sig=hush\r\n\r\nhttp://h/2/t", "lines 1 and 3 are both named 't'"),
            ("http://h/a\nhttp://h/b\ta/b", "a file on line 1 and a folder on line 2"),
            ("http://h/a\nh/b?sig=hush", "line 2: 'h/b' is not a URL"),
            ("http://h/d/", "line 1: it must name one file"),
            ("http://h/a\t../a", "line 1: no file can have its name"),
            ("# nothing\n", "no URL"),
        ] {
            let message = rows(text).unwrap_err();
            assert!(message.contains(report) && !message.contains("hush"), "{message}");
        }
    }
}
