//! GeoParquet's note, without which readers take a geometry for plain bytes.

use serde_json::{Map, Value};

use super::{holders, json_notes};
use crate::export::error::{Error, Result};
use crate::export::input::Input;
use crate::export::schema::Table;

pub(super) const KEY: &str = "geo";

/// Describes the geometry columns that are in the output, across all inputs. None if there are none.
pub(super) fn rewrite(inputs: &[Input], table: &Table) -> Result<Option<Value>> {
    let notes = json_notes(inputs, KEY);
    let Some(mut note) = notes.iter().flatten().next().cloned() else { return Ok(None) };
    let mut columns = Map::new();
    for name in table.root.children.iter().map(|column| &column.name) {
        let entry = |input: usize| notes[input].as_ref().and_then(|note| note["columns"][name].as_object());
        let Some((first, entry_of_first)) = holders(inputs, table, name).find_map(|at| Some((at, entry(at)?))) else {
            continue;
        };
        let mut united = entry_of_first.clone();
        for input in holders(inputs, table, name) {
            let files = || [first, input].map(|at| inputs[at].name.clone());
            match entry(input) {
                Some(other) => unite(&mut united, other).map_err(|types| Error::Drift {
                    column: name.clone(),
                    types,
                    files: files(),
                })?,
                None => forget_contents(&mut united),
            }
        }
        united.retain(|key, value| key != "covering" || is_covered(value, table));
        columns.insert(name.clone(), united.into());
    }
    let Some(first) = columns.keys().next() else { return Ok(None) };
    if !note["primary_column"].as_str().is_some_and(|primary| columns.contains_key(primary)) {
        note["primary_column"] = first.as_str().into();
    }
    note["columns"] = columns.into();
    Ok(Some(note))
}

/// Drops the bounding boxes, which no longer fit once rows have been left out.
pub(super) fn forget_bounds(note: &mut Value) {
    let columns = note["columns"].as_object_mut().into_iter().flat_map(Map::values_mut);
    columns.filter_map(Value::as_object_mut).for_each(|column| _ = column.remove("bbox"));
}

fn forget_contents(column: &mut Map<String, Value>) {
    column.retain(|key, _| !matches!(key.as_str(), "bbox" | "covering" | "orientation"));
    column.insert("geometry_types".to_owned(), Value::Array(Vec::new()));
}

/// Fails, with a description of each side, if the same bytes would mean different places in the two.
fn unite(ours: &mut Map<String, Value>, theirs: &Map<String, Value>) -> Result<(), [String; 2]> {
    let meanings = [&*ours, theirs].map(meaning);
    if meanings[0] != meanings[1] {
        return Err(meanings);
    }
    let bbox = enclose(ours.get("bbox"), theirs.get("bbox"));
    // An empty list stands for any type.
    let listed = |column: &Map<_, Value>| column.get("geometry_types")?.as_array().filter(|it| !it.is_empty()).cloned();
    let types = listed(ours).zip(listed(theirs)).map_or_else(Vec::new, |(mut types, mut more)| {
        more.retain(|kind| !types.contains(kind));
        types.append(&mut more);
        types
    });
    ours.retain(|key, value| key == "crs" || theirs.get(key) == Some(value));
    ours.insert("geometry_types".to_owned(), types.into());
    ours.extend(bbox.map(|bbox| ("bbox".to_owned(), bbox)));
    Ok(())
}

fn meaning(column: &Map<String, Value>) -> String {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let crs = match column.get("crs") {
        None => "OGC:CRS84".to_owned(),
        Some(crs) if crs["id"].is_object() => format!("{}:{}", text(&crs["id"]["authority"]), text(&crs["id"]["code"])),
        Some(crs) => text(crs),
    };
    // GeoParquet always puts longitude first, which is all that tells these two apart.
    let crs = if crs == "EPSG:4326" { "OGC:CRS84" } else { &crs };
    let [encoding, edges] = [("encoding", "WKB"), ("edges", "planar")]
        .map(|(key, default)| column.get(key).map_or_else(|| default.to_owned(), text));
    format!("{edges} {encoding} geometry ({crs})").escape_debug().to_string()
}

/// The box around two boxes, unless one is absent or crosses the antimeridian.
fn enclose(a: Option<&Value>, b: Option<&Value>) -> Option<Value> {
    let corners = |bbox: &Value| {
        let numbers: Vec<f64> = bbox.as_array()?.iter().map(Value::as_f64).collect::<Option<_>>()?;
        (numbers.first()? <= numbers.get(numbers.len() / 2)?).then_some(numbers)
    };
    if a == b {
        return a.cloned();
    }
    let (a, b) = (corners(a?)?, corners(b?)?);
    let outer = |(at, (x, y)): (usize, (&f64, &f64))| if at < a.len() / 2 { x.min(*y) } else { x.max(*y) };
    (a.len() == b.len()).then(|| a.iter().zip(&b).enumerate().map(outer).collect())
}

/// Whether every column that a covering names is in the output.
fn is_covered(covering: &Value, table: &Table) -> bool {
    let mut paths = covering["bbox"].as_object().into_iter().flat_map(Map::values);
    paths.all(|path| table.columns.iter().any(|column| *path == Value::from(column.descriptor.path().parts())))
}
