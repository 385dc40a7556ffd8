//! Open row groups of the inputs, and the window of those whose bytes are already on their way.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::column::page::PageReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::Watch;
use super::cursor::Cursor;
use super::error::{Error, Result};
use super::input::{Input, Reader};
use crate::layout::Layout;

/// Bytes requested ahead of use. They fill a link of 1 GB/s with 60 ms of latency, and wait in memory.
const AHEAD_BYTES: u64 = 64 << 20;
/// Row groups requested ahead of use. Each may hold a mirror open.
const AHEAD_GROUPS: usize = 64;

/// A row group that takes part in the export.
#[derive(Clone)]
pub(super) struct Part {
    pub(super) input: usize,
    pub(super) index: usize,
    pub(super) rows: usize,
    /// Whether the statistics show that every row passes the filter.
    pub(super) passes: bool,
    /// The input's leaf columns that will be read.
    pub(super) columns: Arc<[usize]>,
}

impl Part {
    pub(super) fn metadata<'a>(&self, inputs: &'a [Input]) -> &'a RowGroupMetaData {
        inputs[self.input].metadata.row_group(self.index)
    }

    /// The size of the chunks that will be read.
    pub(super) fn bytes(&self, inputs: &[Input]) -> Result<u64> {
        self.columns.iter().try_fold(0u64, |sum, column| {
            let pages = inputs[self.input].pages(self.index, *column)?;
            Ok(sum.saturating_add(pages.end - pages.start))
        })
    }
}

pub(super) struct Group<'a> {
    pub(super) part: Part,
    pub(super) input: &'a Input,
    pub(super) metadata: &'a RowGroupMetaData,
    reader: Box<dyn Reader>,
    /// Cursors that stopped where one row group of the output ended, each with its leaf column.
    parked: Mutex<HashMap<usize, Vec<Cursor>>>,
    watch: &'a dyn Watch,
    /// This group's share of the progress that is yet to be reported.
    unreported: AtomicU64,
}

impl<'a> Group<'a> {
    fn open(part: Part, inputs: &'a [Input], watch: &'a dyn Watch) -> Result<Self> {
        let (input, metadata) = (&inputs[part.input], part.metadata(inputs));
        let mut ranges = Vec::new();
        for &column in part.columns.iter() {
            ranges.push(input.pages(part.index, column)?);
            let extras = [Layout::column_index, Layout::offset_index, Layout::bloom];
            ranges.extend(extras.map(|locate| locate(&input.layout, part.index, column)));
        }
        let unreported = part.bytes(inputs)?.into();
        let reader = input.store.open(&ranges.into_iter().collect());
        Ok(Self { part, input, metadata, reader, parked: Mutex::default(), watch, unreported })
    }

    pub(super) fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if self.watch.is_cancelled() {
            return Err(Error::Interrupted);
        }
        let bytes = self.reader.read(range, self.watch)?;
        self.report(bytes.len() as u64);
        Ok(bytes)
    }

    fn report(&self, bytes: u64) {
        let before = self.unreported.update(Ordering::Relaxed, Ordering::Relaxed, |left| left.saturating_sub(bytes));
        self.watch.advance(bytes.min(before));
    }

    pub(super) fn pages(&self, column: usize) -> Result<Box<dyn PageReader>> {
        let chunk = self.metadata.column(column);
        let bytes = self.read(self.input.pages(self.part.index, column)?)?;
        self.input.decode(|| page_reader(bytes, chunk, self.part.rows))
    }

    /// A cursor at or before `row`: the nearest that was parked, or else a new one.
    pub(super) fn cursor(&self, column: usize, row: usize) -> Result<Cursor> {
        if let Some(parked) = self.parked.lock().get_mut(&column)
            && let Some(at) = (0..parked.len()).filter(|at| parked[*at].row() <= row).max_by_key(|at| parked[*at].row())
        {
            return Ok(parked.swap_remove(at));
        }
        Ok(Cursor::new(self.metadata.column(column).column_descr_ptr(), self.pages(column)?))
    }

    pub(super) fn park(&self, column: usize, cursor: Cursor) {
        if cursor.row() < self.part.rows {
            self.parked.lock().entry(column).or_default().push(cursor);
        }
    }

    /// The number that an error gives a row of this group: its place in the file, counted from 1.
    pub(super) fn row_number(&self, row: usize) -> u64 {
        let earlier = self.input.metadata.row_groups().iter().take(self.part.index);
        earlier.fold(row as u64 + 1, |sum, group| sum.saturating_add_signed(group.num_rows()))
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        self.report(u64::MAX);
    }
}

/// Reads the pages of `chunk` from `bytes`, which start with the first of them.
pub(super) fn page_reader(
    bytes: Bytes,
    chunk: &ColumnChunkMetaData,
    rows: usize,
) -> Result<Box<dyn PageReader>, ParquetError> {
    let moved = ColumnChunkMetaData::builder(chunk.column_descr_ptr())
        .set_compression_codec(chunk.compression_codec())
        .set_data_page_offset(0)
        .set_total_compressed_size(bytes.len() as i64)
        .build()?;
    Ok(Box::new(SerializedPageReader::new(Arc::new(bytes), &moved, rows, None)?))
}

/// Opens row groups ahead of their use, in the order in which they are expected to be taken.
pub(super) struct Window<'a> {
    inputs: &'a [Input],
    watch: &'a dyn Watch,
    expected: VecDeque<Part>,
    taken_early: HashSet<(usize, usize)>,
    ready: HashMap<(usize, usize), Group<'a>>,
    ready_bytes: u64,
}

impl<'a> Window<'a> {
    pub(super) fn new(inputs: &'a [Input], watch: &'a dyn Watch, expected: VecDeque<Part>) -> Self {
        Self { inputs, watch, expected, taken_early: HashSet::new(), ready: HashMap::new(), ready_bytes: 0 }
    }

    pub(super) fn take(&mut self, part: &Part) -> Result<Arc<Group<'a>>> {
        let group = match self.ready.remove(&(part.input, part.index)) {
            Some(group) => {
                self.ready_bytes = self.ready_bytes.saturating_sub(part.bytes(self.inputs)?);
                group
            }
            None => {
                self.taken_early.insert((part.input, part.index));
                Group::open(part.clone(), self.inputs, self.watch)?
            }
        };
        while self.ready_bytes < AHEAD_BYTES
            && self.ready.len() < AHEAD_GROUPS
            && let Some(next) = self.expected.pop_front()
        {
            if !self.taken_early.remove(&(next.input, next.index)) {
                self.ready_bytes = self.ready_bytes.saturating_add(next.bytes(self.inputs)?);
                self.ready.insert((next.input, next.index), Group::open(next, self.inputs, self.watch)?);
            }
        }
        Ok(Arc::new(group))
    }
}
