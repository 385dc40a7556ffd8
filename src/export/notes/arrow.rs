//! The embedded Arrow schema, which holds what Parquet's types cannot: time zones, dictionaries, extension types.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};

use super::holders;
use crate::export::error::{Error, Result};
use crate::export::input::Input;
use crate::export::schema::{Node, Table};

/// The output's fields, with the details on which the inputs agree. None if no input has an Arrow schema.
pub(super) fn rewrite(inputs: &[Input], table: &Table) -> Result<Option<Fields>> {
    let mut decoded: HashMap<&str, HashMap<String, FieldRef>> = HashMap::new();
    let notes: Vec<Option<&str>> = inputs.iter().map(|input| input.note(ARROW_SCHEMA_META_KEY)).collect();
    for note in notes.iter().flatten() {
        decoded.entry(note).or_insert_with(|| decode(note).unwrap_or_default());
    }
    if decoded.values().all(HashMap::is_empty) {
        return Ok(None);
    }
    let schemas: Vec<_> = notes.iter().map(|note| decoded.get(note.as_ref()?)).collect();

    let Ok(plain) = parquet_to_arrow_schema(&table.schema, None) else { return Ok(None) };
    let fields = plain.fields().iter().zip(&table.root.children).map(|(field, node)| {
        let hint = |input: usize| Some(schemas[input]?.get(&node.name)?.as_ref());
        let types =
            holders(inputs, table, &node.name).filter_map(|input| Some((&inputs[input], hint(input)?.data_type())));
        check_units(&node.name, node, &types.collect::<Vec<_>>())?;
        let hints: Option<Vec<&Field>> = holders(inputs, table, &node.name).map(hint).collect();
        Ok(refine(field, node, &hints.unwrap_or_default()))
    });
    fields.collect::<Result<_>>().map(Some)
}

/// Parquet stores a duration as a bare integer, so only this schema shows that two files count in different units.
fn check_units(path: &str, node: &Node, types: &[(&Input, &DataType)]) -> Result<()> {
    let mut durations = types.iter().filter(|(_, hint)| matches!(hint, DataType::Duration(_)));
    if let Some(first) = durations.next()
        && let Some(other) = durations.find(|(_, hint)| *hint != first.1)
    {
        return Err(Error::Drift {
            column: path.to_owned(),
            types: [first, other].map(|(_, hint)| hint.to_string().to_lowercase()),
            files: [first, other].map(|(input, _)| input.name.clone()),
        });
    }
    node.children.iter().enumerate().try_for_each(|(at, child)| {
        let below = types.iter().filter_map(|&(input, hint)| {
            let field = match hint {
                DataType::Struct(fields) => fields.find(&child.name)?.1,
                DataType::Map(entries, _) => members(entries.data_type())?.get(at)?,
                _ => element(hint)?,
            };
            Some((input, field.data_type()))
        });
        check_units(&format!("{path}.{}", child.name), child, &below.collect::<Vec<_>>())
    })
}

fn decode(note: &str) -> Option<HashMap<String, FieldRef>> {
    let bytes = BASE64_STANDARD.decode(note).ok()?;
    let message = if bytes.starts_with(&[0xff; 4]) { bytes.get(8..)? } else { &bytes };
    let schema =
        arrow_ipc::convert::try_fb_to_schema(arrow_ipc::root_as_message(message).ok()?.header_as_schema()?).ok()?;
    Some(schema.fields().iter().map(|field| (field.name().clone(), field.clone())).collect())
}

/// `plain` is the field as Parquet's types alone give it, and `hints` are the inputs' own versions of it.
fn refine(plain: &Field, node: &Node, hints: &[&Field]) -> Field {
    let hints: Vec<&Field> = hints.iter().copied().filter(|hint| !hint.data_type().is_null()).collect();
    let Some(first) = hints.first() else { return plain.clone() };
    let agree = hints.iter().all(|hint| hint.data_type() == first.data_type());
    let child = |field: &FieldRef, node: &Node, pick: &dyn Fn(&DataType) -> Option<&FieldRef>| {
        let hints: Vec<&Field> = hints.iter().filter_map(|hint| Some(pick(hint.data_type())?.as_ref())).collect();
        Arc::new(refine(field, node, &hints))
    };
    let data_type = match (plain.data_type(), &node.children[..]) {
        (DataType::Struct(fields), nodes) => {
            let refined = fields
                .iter()
                .zip(nodes)
                .map(|(field, node)| child(field, node, &|hint| Some(members(hint)?.find(&node.name)?.1)));
            DataType::Struct(refined.collect())
        }
        (DataType::List(field), [node]) => {
            let field = child(field, node, &element);
            match first.data_type() {
                DataType::LargeList(_) => DataType::LargeList(field),
                DataType::FixedSizeList(_, size) if agree => DataType::FixedSizeList(field, *size),
                _ => DataType::List(field),
            }
        }
        (DataType::Map(entries, sorted), nodes) => {
            let fields = members(entries.data_type()).into_iter().flatten().zip(nodes).enumerate();
            let refined = fields
                .map(|(at, (field, node))| child(field, node, &|hint| members(element(hint)?.data_type())?.get(at)));
            DataType::Map(Arc::new(Field::clone(entries).with_data_type(DataType::Struct(refined.collect()))), *sorted)
        }
        (DataType::Timestamp(unit, Some(_)), _) if !agree => {
            let zone = |hint: &Field| match hint.data_type() {
                DataType::Timestamp(_, zone) => zone.clone(),
                _ => None,
            };
            let shared = zone(first).filter(|it| hints.iter().all(|hint| zone(hint).as_ref() == Some(it)));
            shared.map_or_else(|| plain.data_type().clone(), |zone| DataType::Timestamp(*unit, Some(zone)))
        }
        _ => match first.data_type() {
            // Each file's categories fit its own index type, but all of them together need not.
            DataType::Dictionary(_, values) if hints.len() > 1 && hints.iter().all(|hint| encodes(hint, values)) => {
                DataType::Dictionary(Box::new(DataType::Int32), values.clone())
            }
            hinted if agree && !node.is_widened && !hinted.is_nested() => hinted.clone(),
            _ => plain.data_type().clone(),
        },
    };
    // An extension type, or the values of an enum, hold only for the very type that they came with.
    let is_intact =
        agree && (first.data_type().equals_datatype(&data_type) || !data_type.is_nested() && !node.is_widened);
    let mut field = plain.clone().with_data_type(data_type);
    if is_intact && hints.iter().all(|hint| hint.metadata() == first.metadata()) {
        field = field.with_metadata(first.metadata().clone());
    }
    field.with_dict_is_ordered(hints.len() == 1 && first.dict_is_ordered() == Some(true))
}

fn encodes(hint: &Field, values: &DataType) -> bool {
    matches!(hint.data_type(), DataType::Dictionary(_, own) if **own == *values)
}

fn members(data_type: &DataType) -> Option<&Fields> {
    match data_type {
        DataType::Struct(fields) => Some(fields),
        _ => None,
    }
}

fn element(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView, Map};
    match data_type {
        List(it) | LargeList(it) | ListView(it) | LargeListView(it) | FixedSizeList(it, _) | Map(it, _) => Some(it),
        _ => None,
    }
}
