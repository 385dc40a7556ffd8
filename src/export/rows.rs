//! The rows of one column of an output row group, as runs of rows of the inputs.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;

use super::cursor::{BATCH_ROWS, Cursor};
use super::error::Result;
use super::group::Group;
use super::input::Input;
use super::schema::{Column, Feed};
use super::values::Batch;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Run {
    /// Which of the source row groups; none for nulls.
    pub(super) source: Option<u32>,
    pub(super) rows: Range<usize>,
}

/// The runs of any one source ascend.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Runs(Vec<Run>);

impl Runs {
    pub(super) fn whole(rows: usize) -> Self {
        Self(vec![Run { source: Some(0), rows: 0..rows }])
    }

    pub(super) fn push(&mut self, run: Run) {
        match self.0.last_mut() {
            Some(last) if last.source == run.source && (run.source.is_none() || last.rows.end == run.rows.start) => {
                last.rows.end += run.rows.len();
            }
            _ => self.0.push(run),
        }
    }

    /// The rows whose bit is set in `mask`.
    pub(super) fn filter(&self, mask: &BooleanBuffer) -> Self {
        let mut kept = Self::default();
        let mut at = 0;
        for run in &self.0 {
            for (start, end) in mask.slice(at, run.rows.len()).set_slices() {
                kept.push(Run { source: run.source, rows: run.rows.start + start..run.rows.start + end });
            }
            at += run.rows.len();
        }
        kept
    }
}

#[derive(Clone)]
pub(super) struct Rows<'a> {
    pub(super) sources: Arc<[Arc<Group<'a>>]>,
    pub(super) runs: Arc<Runs>,
    pub(super) count: usize,
}

impl<'a> Rows<'a> {
    pub(super) fn whole(group: Arc<Group<'a>>) -> Self {
        let count = group.part.rows;
        Self { sources: Arc::new([group]), runs: Arc::new(Runs::whole(count)), count }
    }

    pub(super) fn filter(&self, mask: &BooleanBuffer) -> Self {
        Self { sources: self.sources.clone(), runs: Arc::new(self.runs.filter(mask)), count: mask.count_set_bits() }
    }

    /// The source of all the rows, if they are one run.
    pub(super) fn only_source(&self) -> Option<&Arc<Group<'a>>> {
        let [run] = &self.runs.0[..] else { return None };
        self.sources.get(run.source? as usize)
    }

    /// Decodes the rows as values of `column`, and hands them to `sink` in batches.
    pub(super) fn read(
        &self,
        inputs: &[Input],
        column: &Column,
        mut sink: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<()> {
        let mut readers: Vec<_> = self.sources.iter().map(|group| ColumnReader::new(inputs, group, column)).collect();
        let mut batch = Batch::new(column.leaf.physical);
        let mut room = BATCH_ROWS;
        for run in &self.runs.0 {
            let mut start = run.rows.start;
            while start < run.rows.end {
                let end = run.rows.end.min(start + room);
                match run.source {
                    Some(source) => readers[source as usize].read(start..end, &mut batch)?,
                    None => fill(&mut batch, column, 0, end - start),
                }
                (room, start) = (room - (end - start), end);
                if room == 0 {
                    sink(&batch)?;
                    batch.clear();
                    room = BATCH_ROWS;
                }
            }
        }
        if room < BATCH_ROWS { sink(&batch) } else { Ok(()) }
    }
}

/// Reads rows of one source row group as rows of an output column.
pub(super) struct ColumnReader<'a> {
    inputs: &'a [Input],
    group: &'a Group<'a>,
    column: &'a Column,
    cursor: Option<Cursor>,
}

impl<'a> ColumnReader<'a> {
    pub(super) fn new(inputs: &'a [Input], group: &'a Group<'a>, column: &'a Column) -> Self {
        Self { inputs, group, column, cursor: None }
    }

    pub(super) fn read(&mut self, rows: Range<usize>, out: &mut Batch) -> Result<()> {
        let input = self.group.part.input;
        match &self.column.feeds[input] {
            Feed::Nulls => fill(out, self.column, 0, rows.len()),
            Feed::Constant(value) => {
                fill(out, self.column, self.column.descriptor.max_def_level(), rows.len());
                out.values.repeat(value, rows.len());
            }
            Feed::Chunk(feed) => {
                let cursor = match &mut self.cursor {
                    Some(cursor) => cursor,
                    none => none.insert(self.group.cursor(feed.column, rows.start)?),
                };
                let read = cursor.read(rows, (self.inputs, input), (self.column, feed), out);
                return read.inspect_err(|_| self.cursor = None);
            }
        }
        Ok(())
    }
}

impl Drop for ColumnReader<'_> {
    fn drop(&mut self) {
        if let (Some(cursor), Feed::Chunk(feed)) = (self.cursor.take(), &self.column.feeds[self.group.part.input]) {
            self.group.park(feed.column, cursor);
        }
    }
}

/// Appends the levels of `rows` rows that are each defined up to `level`.
fn fill(batch: &mut Batch, column: &Column, level: i16, rows: usize) {
    batch.definitions.extend(std::iter::repeat_n(level, rows));
    if column.descriptor.max_rep_level() > 0 {
        batch.repetitions.extend(std::iter::repeat_n(0, rows));
    }
}
