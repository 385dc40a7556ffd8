//! Just enough XML for listings and error documents. Text is kept exactly, since keys may start or end with spaces.

use quick_xml::Reader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::Event;

use super::fault::Fault;

/// Listings nest five deep.
const DEPTH_LIMIT: usize = 32;

/// An element that has just ended.
pub(super) struct Element<'a> {
    /// The names from below the root down to the element, joined by slashes.
    pub(super) path: &'a str,
    pub(super) text: &'a str,
    /// It has `Encoded="true"`, Azure's mark on a name that XML cannot hold.
    pub(super) encoded: bool,
}

/// Visits each element below `root` as it ends. A document that has another root or breaks off is a fault.
pub(super) fn walk(document: &[u8], root: &str, mut visit: impl FnMut(Element<'_>)) -> Result<(), Fault> {
    let broken = || Fault::garbled("the reply is not a whole listing; check the endpoint");
    let mut reader = Reader::from_reader(document);
    reader.config_mut().expand_empty_elements = true;
    let (mut path, mut text, mut encoded) = (String::new(), String::new(), false);
    // For each open element, the length of the path before it.
    let mut open = Vec::new();
    loop {
        match reader.read_event().map_err(|_| broken())? {
            Event::Start(tag) => {
                let name = tag.local_name();
                if open.len() == DEPTH_LIMIT || (open.is_empty() && name.as_ref() != root.as_bytes()) {
                    return Err(broken());
                }
                open.push(path.len());
                if open.len() > 1 {
                    path.extend(["/", &String::from_utf8_lossy(name.as_ref())]);
                }
                encoded = tag.try_get_attribute("Encoded").ok().flatten().is_some_and(|flag| *flag.value == *b"true");
                text.clear();
            }
            Event::Text(part) => text += &String::from_utf8_lossy(&part),
            Event::CData(part) => text += &String::from_utf8_lossy(&part),
            Event::GeneralRef(name) => match name.resolve_char_ref() {
                Ok(Some(character)) => text.push(character),
                _ => text += resolve_predefined_entity(&String::from_utf8_lossy(&name)).unwrap_or("\u{fffd}"),
            },
            Event::End(_) => {
                let before = open.pop().ok_or_else(broken)?;
                if open.is_empty() {
                    return Ok(());
                }
                visit(Element { path: path.trim_start_matches('/'), text: &text, encoded });
                path.truncate(before);
                text.clear();
            }
            Event::Eof => return Err(broken()),
            _ => {}
        }
    }
}

/// The code in the error document of an object store or of STS.
pub(super) fn error_code(document: &[u8]) -> Option<String> {
    [("Error", "Code"), ("ErrorResponse", "Error/Code")].into_iter().find_map(|(root, path)| {
        let mut code = None;
        let visit = |element: Element<'_>| {
            if element.path == path {
                code = Some(element.text.to_owned());
            }
        };
        walk(document, root, visit).ok().and(code)
    })
}
