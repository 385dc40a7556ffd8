//! Reads the rows of one column chunk, front to back.

use std::ops::Range;

use parquet::column::page::PageReader;
use parquet::column::reader::{ColumnReader, get_column_reader};
use parquet::errors::ParquetError;
use parquet::schema::types::ColumnDescPtr;

use super::error::Result;
use super::input::Input;
use super::schema::{ChunkFeed, Column, Transfer};
use super::values::{Batch, Values};

/// Rows decoded at a time: enough to amortise the call, few enough that one batch for each of many inputs stays in
/// the processor's cache.
pub(super) const BATCH_ROWS: usize = 2048;

pub(super) struct Cursor {
    reader: ColumnReader,
    descriptor: ColumnDescPtr,
    /// The next row, counted from the start of the chunk.
    row: usize,
    batch: Batch,
    /// What is left of `batch`.
    rows: usize,
    levels: Range<usize>,
    values: Range<usize>,
}

impl Cursor {
    pub(super) fn new(descriptor: ColumnDescPtr, pages: Box<dyn PageReader>) -> Self {
        let batch = Batch::new(descriptor.physical_type());
        let reader = get_column_reader(descriptor.clone(), pages);
        Self { reader, descriptor, row: 0, batch, rows: 0, levels: 0..0, values: 0..0 }
    }

    pub(super) fn row(&self) -> usize {
        self.row
    }

    /// Appends `rows` to `out` as rows of `column`. They may not start before the cursor.
    pub(super) fn read(
        &mut self,
        rows: Range<usize>,
        (inputs, input): (&[Input], usize),
        (column, feed): (&Column, &ChunkFeed),
        out: &mut Batch,
    ) -> Result<()> {
        if self.row < rows.start {
            self.advance(self.rows.min(rows.start - self.row));
        }
        if self.row < rows.start {
            inputs[input].decode(|| self.skip(rows.start - self.row))?;
        }
        while self.row < rows.end {
            if self.rows == 0 {
                inputs[input].decode(|| self.refill())?;
            }
            let (levels, values) = self.advance(self.rows.min(rows.end - self.row));
            self.copy_levels(levels, column, feed, out);
            match &feed.transfer {
                Transfer::Verbatim | Transfer::Values => out.values.move_from(&mut self.batch.values, values),
                Transfer::Widen(from) => {
                    let widened = out.values.widen_from(&self.batch.values, values, from, &column.leaf);
                    widened.ok_or_else(|| column.inexact(input, inputs))?;
                }
                Transfer::Shape { .. } => {}
            }
        }
        Ok(())
    }

    fn copy_levels(&self, levels: Range<usize>, column: &Column, feed: &ChunkFeed, out: &mut Batch) {
        let Batch { definitions, repetitions, .. } = &self.batch;
        if let Transfer::Verbatim = feed.transfer {
            out.definitions.extend_from_slice(definitions.get(levels.clone()).unwrap_or_default());
            out.repetitions.extend_from_slice(repetitions.get(levels).unwrap_or_default());
            return;
        }
        let deepest = feed.levels.len() - 1;
        let lists = if let Transfer::Shape { lists } = feed.transfer { lists } else { i16::MAX };
        let (is_optional, is_repeated) = (column.descriptor.max_def_level() > 0, column.descriptor.max_rep_level() > 0);
        for at in levels {
            let repetition = repetitions.get(at).copied().unwrap_or(0);
            if repetition <= lists && is_optional {
                out.definitions.push(feed.levels[definitions.get(at).map_or(0, |level| deepest.min(*level as usize))]);
            }
            if repetition <= lists && is_repeated {
                out.repetitions.push(repetition);
            }
        }
    }

    /// Moves past `rows` of the batch, and returns their levels and values.
    fn advance(&mut self, rows: usize) -> (Range<usize>, Range<usize>) {
        let start = self.levels.start;
        let end = match self.batch.repetitions.get(start..) {
            _ if self.batch.repetitions.is_empty() => start + rows,
            rest => {
                let mut row_starts = rest.unwrap_or_default().iter().enumerate().filter(|(_, level)| **level == 0);
                row_starts.nth(rows).map_or(self.levels.end, |(at, _)| start + at)
            }
        };
        let present = match self.values.len() == self.levels.len() {
            true => end - start,
            false => {
                let defined = self.descriptor.max_def_level();
                self.batch.definitions[start..end].iter().filter(|level| **level == defined).count()
            }
        };
        let values = self.values.start..self.values.start + present;
        (self.row, self.rows) = (self.row + rows, self.rows - rows);
        (self.levels.start, self.values.start) = (end, values.end);
        (start..end, values)
    }

    fn refill(&mut self) -> Result<(), ParquetError> {
        use ColumnReader as R;
        self.batch.clear();
        let (defs, reps) = (Some(&mut self.batch.definitions), Some(&mut self.batch.repetitions));
        let (rows, values, levels) = match (&mut self.reader, &mut self.batch.values) {
            (R::BoolColumnReader(from), Values::Bool(to)) => from.read_records(BATCH_ROWS, defs, reps, to)?,
            (R::Int32ColumnReader(from), Values::Int32(to)) => from.read_records(BATCH_ROWS, defs, reps, to)?,
            (R::Int64ColumnReader(from), Values::Int64(to)) => from.read_records(BATCH_ROWS, defs, reps, to)?,
            (R::Int96ColumnReader(from), Values::Int96(to)) => from.read_records(BATCH_ROWS, defs, reps, to)?,
            (R::FloatColumnReader(from), Values::Float(to)) => from.read_records(BATCH_ROWS, defs, reps, to)?,
            (R::DoubleColumnReader(from), Values::Double(to)) => from.read_records(BATCH_ROWS, defs, reps, to)?,
            (R::ByteArrayColumnReader(from), Values::Bytes(to)) => from.read_records(BATCH_ROWS, defs, reps, to)?,
            (R::FixedLenByteArrayColumnReader(from), Values::Fixed(to)) => {
                from.read_records(BATCH_ROWS, defs, reps, to)?
            }
            _ => (0, 0, 0),
        };
        let within = |levels: &[i16], most| levels.iter().fold(true, |all, level| all & (0..=most).contains(level));
        if !within(&self.batch.definitions, self.descriptor.max_def_level())
            || !within(&self.batch.repetitions, self.descriptor.max_rep_level())
            || self.batch.repetitions.first().is_some_and(|level| *level != 0)
        {
            return Err(self.fault("has impossible levels"));
        }
        (self.rows, self.levels, self.values) = (rows, 0..levels, 0..values);
        if rows == 0 { Err(self.fault("has too few rows")) } else { Ok(()) }
    }

    fn skip(&mut self, rows: usize) -> Result<(), ParquetError> {
        let skipped = match &mut self.reader {
            ColumnReader::BoolColumnReader(reader) => reader.skip_records(rows)?,
            ColumnReader::Int32ColumnReader(reader) => reader.skip_records(rows)?,
            ColumnReader::Int64ColumnReader(reader) => reader.skip_records(rows)?,
            ColumnReader::Int96ColumnReader(reader) => reader.skip_records(rows)?,
            ColumnReader::FloatColumnReader(reader) => reader.skip_records(rows)?,
            ColumnReader::DoubleColumnReader(reader) => reader.skip_records(rows)?,
            ColumnReader::ByteArrayColumnReader(reader) => reader.skip_records(rows)?,
            ColumnReader::FixedLenByteArrayColumnReader(reader) => reader.skip_records(rows)?,
        };
        self.row += skipped;
        if skipped == rows { Ok(()) } else { Err(self.fault("has too few rows")) }
    }

    fn fault(&self, what: &str) -> ParquetError {
        ParquetError::General(format!("column {} {what}", self.descriptor.path()))
    }
}
