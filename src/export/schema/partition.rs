//! Hive partition values as columns.

use std::collections::HashMap;

use chrono::NaiveDate;

use super::leaf::{Leaf, Meaning};
use crate::export::input::Input;
use crate::export::values::Values;

const INTEGER: Meaning = Meaning::Integer { bits: 64, signed: true };

/// The type of each key: integer or date if every value reads back the same from that, otherwise text.
pub(super) fn types(inputs: &[Input], padded_numbers: bool) -> HashMap<&str, Leaf> {
    let mut meanings: HashMap<&str, Option<Meaning>> = HashMap::new();
    for (key, text) in inputs.iter().flat_map(|input| input.partition.iter()) {
        let known = meanings.entry(key).or_default();
        let Some(text) = text else { continue };
        let integer = text.parse().ok().filter(|number: &i64| padded_numbers || number.to_string() == text);
        let meaning = integer.map(|_| INTEGER).or(date(text).map(|_| Meaning::Date));
        *known = Some(meaning.filter(|meaning| known.is_none_or(|known| known == *meaning)).unwrap_or(Meaning::Text));
    }
    let leaf = |meaning: Option<Meaning>| Leaf::storing(meaning.unwrap_or(Meaning::Text));
    meanings.into_iter().filter_map(|(key, meaning)| Some((key, leaf(meaning)?))).collect()
}

/// A partition value in the type that `types` chose for its key.
pub(super) fn value(text: &str, leaf: &Leaf) -> Values {
    match leaf.meaning {
        INTEGER => Values::Int64(text.parse().into_iter().collect()),
        Meaning::Date => Values::Int32(date(text).into_iter().collect()),
        _ => Values::Bytes(vec![text.into()]),
    }
}

fn date(text: &str) -> Option<i32> {
    let date = text.parse().ok().filter(|date: &NaiveDate| date.to_string() == text)?;
    i32::try_from((date - NaiveDate::default()).num_days()).ok()
}
