//! The note from which pandas restores a frame's index and its own column types.

use std::collections::HashMap;

use serde_json::Value;

use super::{holders, json_notes};
use crate::export::input::Input;
use crate::export::schema::Table;

pub(super) const KEY: &str = "pandas";

/// Keeps the description of each column on which the inputs agree; pandas infers the others. None unless every
/// input has the note.
pub(super) fn rewrite(inputs: &[Input], table: &Table) -> Option<Value> {
    let notes: Vec<Value> = json_notes(inputs, KEY).into_iter().collect::<Option<_>>()?;
    let described: Vec<_> = notes.iter().map(by_name).collect();
    let entry = |name: &str| {
        let mut entries = holders(inputs, table, name).map(|input| described[input].get(name).copied());
        let first = entries.next()??;
        let same_type = |entry: &Value| ["pandas_type", "numpy_type"].iter().all(|key| entry[key] == first[key]);
        entries.all(|entry| entry.is_some_and(same_type)).then(|| first.clone())
    };
    let kept = table.root.children.iter().filter(|column| !column.is_widened);
    let columns: Vec<Value> = kept.filter_map(|column| entry(&column.name)).collect();

    // A range index is stored as its bounds alone, which no longer fit the rows.
    let mut note = notes.first()?.clone();
    let index = &note["index_columns"];
    let is_kept = |level: &Value| level.is_string() && columns.iter().any(|entry| entry["field_name"] == *level);
    let index_holds = notes.iter().all(|other| other["index_columns"] == *index)
        && index.as_array().is_some_and(|levels| levels.iter().all(is_kept));
    if !index_holds {
        note["index_columns"] = Value::Array(Vec::new());
    }
    // Labels that are not text, such as tuples, cannot be parsed out of the names of added columns.
    if columns.len() < table.root.children.len() {
        note["column_indexes"] = Value::Array(Vec::new());
    }
    note["columns"] = columns.into();
    Some(note)
}

fn by_name(note: &Value) -> HashMap<&str, &Value> {
    let entries = note["columns"].as_array().into_iter().flatten();
    entries.filter_map(|entry| Some((entry["field_name"].as_str()?, entry))).collect()
}
