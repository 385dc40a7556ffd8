//! Keys as byte strings that compare as the values do, so that one `memcmp` orders keys of any types.

use parquet::file::statistics::Statistics;

use crate::export::copy::has_sound_bounds;
use crate::export::cursor::BATCH_ROWS;
use crate::export::error::{Error, Result};
use crate::export::group::{Group, Part};
use crate::export::input::Input;
use crate::export::rows::ColumnReader;
use crate::export::schema::{Column, Feed, Leaf, Meaning, Transfer};
use crate::export::values::{Batch, Values};

/// The distinct keys of a row group, ascending.
pub(super) struct Keys {
    bytes: Vec<u8>,
    /// Where each key starts, and where the last one ends.
    offsets: Vec<usize>,
    /// The last row of each key; empty while no key has been repeated.
    rows: Vec<usize>,
}

impl Keys {
    /// Decodes the keys, and checks that none is null and that they ascend from `floor`.
    pub(super) fn read(inputs: &[Input], group: &Group<'_>, columns: &[&Column], floor: &[u8]) -> Result<Self> {
        let file = || group.input.name.clone();
        let open = |column| (ColumnReader::new(inputs, group, column), Batch::new(column.leaf.physical));
        let mut readers: Vec<_> = columns.iter().copied().map(open).collect();
        let mut keys = Self { bytes: Vec::new(), offsets: vec![0], rows: Vec::new() };
        for start in (0..group.part.rows).step_by(BATCH_ROWS) {
            let end = group.part.rows.min(start + BATCH_ROWS);
            for (column, (reader, batch)) in columns.iter().zip(&mut readers) {
                batch.clear();
                reader.read(start..end, batch)?;
                if let Some(at) = batch.definitions.iter().position(|level| *level == 0) {
                    let (key, row) = (column.top().to_owned(), group.row_number(start + at));
                    return Err(Error::NullKey { file: file(), key, row });
                }
            }
            for row in start..end {
                for (column, (_, batch)) in columns.iter().zip(&readers) {
                    let appended = append(&mut keys.bytes, &batch.values, row - start, &column.leaf);
                    appended.ok_or_else(|| group.input.damaged("a key does not fit its type"))?;
                }
                if !keys.commit(row, floor) {
                    return Err(Error::Unsorted { file: file(), row: group.row_number(row) });
                }
            }
        }
        Ok(keys)
    }

    /// Takes the bytes after the last key as the key of `row`. False if it is out of order.
    fn commit(&mut self, row: usize, floor: &[u8]) -> bool {
        let count = self.len();
        let (previous, key) = (if count == 0 { floor } else { self.last() }, &self.bytes[self.offsets[count]..]);
        let order = key.cmp(previous);
        if order.is_eq() && count > 0 {
            self.bytes.truncate(self.offsets[count]);
            self.rows.extend(self.rows.len()..count);
            self.rows[count - 1] = row;
        } else {
            self.offsets.push(self.bytes.len());
            if !self.is_unique() {
                self.rows.push(row);
            }
        }
        order.is_ge()
    }

    pub(super) fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub(super) fn is_unique(&self) -> bool {
        self.rows.is_empty()
    }

    pub(super) fn get(&self, at: usize) -> &[u8] {
        &self.bytes[self.offsets[at]..self.offsets[at + 1]]
    }

    pub(super) fn last(&self) -> &[u8] {
        self.get(self.len() - 1)
    }

    pub(super) fn row(&self, at: usize) -> usize {
        self.rows.get(at).copied().unwrap_or(at)
    }
}

/// A byte string that no key of the row group is below, from the footer alone: each column's minimum in turn, as far
/// as they are known.
pub(super) fn lower_bound(inputs: &[Input], part: &Part, columns: &[&Column]) -> Vec<u8> {
    let mut bound = Vec::new();
    for column in columns {
        if minimum(inputs, part, column).and_then(|value| append(&mut bound, &value, 0, &column.leaf)).is_none() {
            break;
        }
    }
    bound
}

fn minimum(inputs: &[Input], part: &Part, column: &Column) -> Option<Values> {
    let feed = match &column.feeds[part.input] {
        Feed::Nulls => return None,
        Feed::Constant(value) => return Some(value.clone()),
        Feed::Chunk(feed) => feed,
    };
    let statistics = part.metadata(inputs).column(feed.column).statistics()?;
    let value = match statistics {
        _ if !has_sound_bounds(&inputs[part.input].metadata, feed.column, statistics) => return None,
        Statistics::Boolean(it) => Values::Bool(vec![*it.min_opt()?]),
        Statistics::Int32(it) => Values::Int32(vec![*it.min_opt()?]),
        Statistics::Int64(it) => Values::Int64(vec![*it.min_opt()?]),
        Statistics::Float(it) => Values::Float(vec![*it.min_opt()?]),
        Statistics::Double(it) => Values::Double(vec![*it.min_opt()?]),
        Statistics::ByteArray(it) => Values::Bytes(vec![it.min_opt()?.clone()]),
        Statistics::FixedLenByteArray(it) => Values::Fixed(vec![it.min_opt()?.clone()]),
        Statistics::Int96(_) => return None,
    };
    let value = match &feed.transfer {
        Transfer::Verbatim | Transfer::Values => value,
        Transfer::Widen(from) => {
            let mut wide = Values::new(column.leaf.physical);
            wide.widen_from(&value, 0..1, from, &column.leaf).map(|()| wide)?
        }
        Transfer::Shape { .. } => return None,
    };
    let is_nan = matches!(column.leaf.meaning, Meaning::Float { .. }) && value.float(0)?.is_nan();
    (!is_nan).then_some(value)
}

/// Appends one value of a key. No value's bytes are a prefix of another's.
fn append(key: &mut Vec<u8>, values: &Values, at: usize, leaf: &Leaf) -> Option<()> {
    let signed = !matches!(leaf.meaning, Meaning::Integer { signed: false, .. });
    match (values, leaf.meaning) {
        (Values::Bool(values), _) => key.push((*values.get(at)?).into()),
        (Values::Int32(values), _) => key.extend((values.get(at)? ^ i32::from(signed) << 31).to_be_bytes()),
        (Values::Int64(values), _) => key.extend((values.get(at)? ^ i64::from(signed) << 63).to_be_bytes()),
        (_, Meaning::Float { .. }) => {
            // As in SQL, the two zeros are one key, and so are all NaNs, which come last.
            let number = values.float(at)? + 0.0;
            let bits = if number.is_nan() { i64::MAX } else { number.to_bits().cast_signed() };
            key.extend((bits ^ (bits >> 63 | i64::MIN)).to_be_bytes());
        }
        (_, Meaning::Decimal { .. } | Meaning::Int96) => {
            let mut bytes = values.integer(at, leaf)?.to_be_bytes();
            bytes[0] ^= 0x80;
            key.extend(bytes);
        }
        _ => {
            for piece in values.bytes(at)?.split_inclusive(|byte| *byte == 0) {
                key.extend_from_slice(piece);
                key.extend(piece.ends_with(&[0]).then_some(0xff));
            }
            key.extend([0, 0]);
        }
    }
    Some(())
}
