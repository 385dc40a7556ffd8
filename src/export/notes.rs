//! The footer's key-value metadata. Notes that describe columns are rewritten to fit the output, or dropped.

mod arrow;
mod geo;
mod pandas;

use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema};
use parquet::file::metadata::KeyValue;
use serde_json::Value;

use super::error::Result;
use super::input::Input;
use super::schema::{Feed, Table};

pub(super) struct Notes {
    plain: Vec<KeyValue>,
    arrow: Option<arrow_schema::Fields>,
    geo: Option<Value>,
}

impl Notes {
    /// Fails on inputs whose notes contradict each other, before anything is fetched.
    pub(super) fn gather(inputs: &[Input], table: &Table) -> Result<Self> {
        let fields = table.schema.root_schema().get_fields();
        let same_schema = inputs.iter().all(|input| input.metadata.file_metadata().schema().get_fields() == fields);
        let first = inputs.first().and_then(|input| input.metadata.file_metadata().key_value_metadata());
        let holds = |note: &&KeyValue| {
            !matches!(note.key.as_str(), ARROW_SCHEMA_META_KEY | pandas::KEY | geo::KEY)
                && (same_schema || !describes_columns(&note.key))
                && inputs.iter().all(|input| input.note(&note.key) == note.value.as_deref())
        };
        let mut plain: Vec<KeyValue> = first.into_iter().flatten().filter(holds).cloned().collect();
        plain.extend(pandas::rewrite(inputs, table).map(|it| KeyValue::new(pandas::KEY.to_owned(), it.to_string())));
        Ok(Self { plain, arrow: arrow::rewrite(inputs, table)?, geo: geo::rewrite(inputs, table)? })
    }

    pub(super) fn finish(self, has_every_row: bool) -> Vec<KeyValue> {
        let mut notes = self.plain;
        if let Some(mut geo) = self.geo {
            if !has_every_row {
                geo::forget_bounds(&mut geo);
            }
            notes.push(KeyValue::new(geo::KEY.to_owned(), geo.to_string()));
        }
        if let Some(fields) = self.arrow {
            // Arrow's readers take the other notes from this schema when there is one.
            let copies = notes.iter().filter_map(|note| Some((note.key.clone(), note.value.clone()?)));
            let schema =
                arrow_schema::Schema::new_with_metadata(fields, copies.collect::<std::collections::HashMap<_, _>>());
            notes.push(KeyValue::new(ARROW_SCHEMA_META_KEY.to_owned(), encode_arrow_schema(&schema)));
        }
        notes
    }
}

/// Avro, Iceberg, Delta and others say "schema" in the key; the rest are the common ones that do not.
fn describes_columns(key: &str) -> bool {
    let key = key.to_lowercase();
    ["schema", "row.metadata", "descriptor", "huggingface"].iter().any(|word| key.contains(word)) || key == "r"
}

/// The inputs that store the top-level column `name`.
fn holders<'a>(inputs: &'a [Input], table: &'a Table, name: &'a str) -> impl Iterator<Item = usize> + 'a {
    let leaf = table.first_leaf(name);
    (0..inputs.len()).filter(move |input| leaf.is_some_and(|leaf| matches!(leaf.feeds[*input], Feed::Chunk(_))))
}

fn json_notes(inputs: &[Input], key: &str) -> Vec<Option<Value>> {
    inputs.iter().map(|input| serde_json::from_str(input.note(key)?).ok().filter(Value::is_object)).collect()
}
