//! Hive partition values, read from the `key=value` folders of a path.
//!
//! A path does not say what type a value has, and engines guess differently: `month=10` is above `'9'` as a number
//! and below it as text. A file is pruned only when it fails under every guess.

use std::cmp::Ordering;

use percent_encoding::percent_decode_str;

use super::Name;
use super::literal::{self, Literal, Moment};
use super::predicate::{Relation, Truth};
use super::prune::Outcomes;
use super::value::{DAY, Value};

/// Places to which partition values are compared; any 64-bit integer still fits beside them.
const SCALE: i32 = 38;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Partition(Vec<(String, Option<String>)>);

impl Partition {
    /// The last part of the path is the file's name. Of two folders with one key, the inner one counts.
    pub(crate) fn of(path: &str) -> Self {
        let decode = |text| percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), Into::into);
        let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders);
        let mut values: Vec<(String, Option<String>)> = Vec::new();
        for (key, value) in folders.split('/').filter_map(|folder| folder.split_once('=')) {
            let key = decode(key);
            if !key.is_empty() {
                values.retain(|(earlier, _)| *earlier != key);
                values.push((key, (value != "__HIVE_DEFAULT_PARTITION__").then(|| decode(value))));
            }
        }
        Self(values)
    }

    /// The keys and values in path order; `None` is null.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_deref()))
    }

    pub(super) fn get(&self, name: &Name) -> Option<Option<&str>> {
        self.iter().find(|(key, _)| name.parts() == [*key]).map(|(_, value)| value)
    }

    /// As [`Self::get`], for a name that is still as it was typed.
    pub(super) fn get_in_any_case(&self, name: &Name) -> Option<Option<&str>> {
        let folded = name.to_string().to_lowercase();
        let mut alike = self.iter().filter(|(key, _)| key.to_lowercase() == folded).map(|(_, value)| value);
        self.get(name).or_else(|| alike.next().filter(|_| alike.next().is_none()))
    }
}

/// DuckDB reads these values as null, and the other engines as text.
pub(super) fn may_be_null(value: &str) -> bool {
    value.is_empty() || value.eq_ignore_ascii_case("null")
}

/// How a partition value compares with a literal: the answer we give, and all that an engine might.
pub(super) fn compare(value: &str, relation: Relation, literal: &Literal) -> (Truth, Outcomes) {
    let Some(text) = literal.text() else { return (Truth::Null, Truth::Null.into()) };
    let truth = |order: Ordering| Truth::from(relation.holds(order));
    let as_text = truth(value.cmp(text));
    let as_number = literal::decimal(value, SCALE).zip(literal::decimal(text, SCALE)).map(|(a, b)| truth(a.order(&b)));
    let as_boolean = literal::boolean(value).zip(literal::boolean(text)).map(|(a, b)| truth(a.cmp(&b)));
    let mut possible = if may_be_null(value) { Truth::Null.into() } else { Outcomes::NONE };

    let exact = if let Literal::Text(_) = literal {
        possible = possible | as_text.into() | as_number.map_or(Outcomes::NONE, Outcomes::from);
        let as_moment = Moment::parse(value).zip(Moment::parse(text)).map(|(stored, typed)| {
            let stored: Value<'_> = stored.read(1, false).exact;
            let typed = typed.read(if value.contains(':') { 1 } else { DAY }, false);
            possible = possible | Outcomes::of(Some(&stored), Some(&stored), relation, &typed);
            truth(stored.order(&typed.exact))
        });
        // Leading zeros mark a code, such as a postcode, rather than a number.
        let is_code = value.len() > 1 && value.starts_with('0') && !value.starts_with("0.");
        as_number.filter(|_| !is_code).or(as_moment).or(as_boolean).unwrap_or(as_text)
    } else {
        as_number.or(as_boolean).unwrap_or(if relation == Relation::Equal { as_text } else { Truth::Null })
    };
    (exact, possible | exact.into())
}
