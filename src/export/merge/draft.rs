//! The row group that a merge is putting together: for each column, which rows of which inputs it takes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::export::group::Group;
use crate::export::input::Input;
use crate::export::rows::{Rows, Run, Runs};
use crate::export::schema::Table;

/// The most that common writers put in a row group.
const MAX_ROWS: usize = 1 << 20;
const MAX_BYTES: u64 = 128 << 20;
/// Bounds the memory of the runs when the inputs interleave row by row.
const MAX_STRETCHES: usize = 1 << 18;
/// Bounds the small row groups that stay open only because the draft still refers to them.
const MAX_FINISHED: usize = 128;
/// From this size on, a draft ends where a source does, which lets the columns that nobody overwrote be copied.
const ENOUGH_ROWS: usize = 1 << 16;

/// Top-level columns that the same inputs have always take the same rows, so they share their runs.
pub(super) struct Families {
    /// For each family and input, whether the input has its columns.
    members: Vec<Vec<bool>>,
    of_column: HashMap<String, usize>,
}

impl Families {
    pub(super) fn new<'a>(inputs: &[Input], tables: impl Iterator<Item = &'a Table>) -> Self {
        let names: Vec<_> = inputs.iter().map(top_level_names).collect();
        let (mut members, mut of_column, mut known) = (Vec::new(), HashMap::new(), HashMap::new());
        for column in tables.flat_map(|table| &table.root.children) {
            let has: Vec<bool> = names.iter().map(|names| names.contains(column.name.as_str())).collect();
            let family = known.entry(has).or_insert_with_key(|has| {
                members.push(has.clone());
                members.len() - 1
            });
            of_column.insert(column.name.clone(), *family);
        }
        Self { members, of_column }
    }

    /// Spreads the rows of each family over the leaf columns of `table`.
    pub(super) fn spread<'a>(&self, table: &Table, rows: &[Rows<'a>]) -> Vec<Rows<'a>> {
        table.columns.iter().map(|column| rows[self.of_column[column.top()]].clone()).collect()
    }
}

fn top_level_names(input: &Input) -> HashSet<&str> {
    let stored = input.metadata.file_metadata().schema().get_fields().iter().map(|field| field.name());
    stored.chain(input.partition.iter().map(|(key, _)| key)).collect()
}

/// A source's share in a stretch of merged rows.
pub(super) struct Share {
    pub(super) input: usize,
    pub(super) source: u32,
    pub(super) first_row: usize,
}

#[derive(Default)]
pub(super) struct Draft<'a> {
    /// Each with the average size of its rows.
    sources: Vec<(Arc<Group<'a>>, u64)>,
    runs: Vec<Runs>,
    rows: usize,
    bytes: u64,
    stretches: usize,
    finished: usize,
}

impl<'a> Draft<'a> {
    /// The number of `group` among the sources. `hint` is its number the last time, perhaps in an earlier draft.
    pub(super) fn enlist(&mut self, group: &Arc<Group<'a>>, hint: u32) -> u32 {
        if self.sources.get(hint as usize).is_some_and(|(known, _)| Arc::ptr_eq(known, group)) {
            return hint;
        }
        let sizes = group.part.columns.iter().map(|column| group.metadata.column(*column).uncompressed_size());
        let bytes = sizes.fold(0, u64::saturating_add_signed);
        self.sources.push((group.clone(), bytes.div_ceil(group.part.rows as u64)));
        self.sources.len() as u32 - 1
    }

    /// Adds `rows` keys that each of `shares` has. The last share that has a column wins it.
    pub(super) fn push(&mut self, families: &Families, shares: &[Share], rows: usize) {
        self.runs.resize_with(families.members.len(), Runs::default);
        for (runs, has) in self.runs.iter_mut().zip(&families.members) {
            let winner = shares.iter().rfind(|share| has[share.input]);
            let start = winner.map_or(0, |share| share.first_row);
            runs.push(Run { source: winner.map(|share| share.source), rows: start..start + rows });
        }
        for share in shares {
            self.bytes = self.bytes.saturating_add(self.sources[share.source as usize].1.saturating_mul(rows as u64));
        }
        self.rows += rows;
        self.stretches += 1;
    }

    /// Whether to end the row group here, given how many sources the last stretch has used up.
    pub(super) fn should_end(&mut self, finished: usize) -> bool {
        self.finished += finished;
        finished > 0 && (self.rows >= ENOUGH_ROWS || self.finished == self.sources.len())
            || self.rows >= MAX_ROWS
            || self.bytes >= MAX_BYTES
            || self.stretches >= MAX_STRETCHES
            || self.finished >= MAX_FINISHED
    }

    /// The rows of each family; nothing if the draft is empty.
    pub(super) fn finish(self) -> Vec<Rows<'a>> {
        let sources: Arc<[_]> = self.sources.into_iter().map(|(group, _)| group).collect();
        let rows = |runs| Rows { sources: sources.clone(), runs: Arc::new(runs), count: self.rows };
        self.runs.into_iter().map(rows).collect()
    }
}
