//! Turns the rows of an output row group into jobs, choosing for each column between copying and encoding.

use std::ops::Range;
use std::sync::Arc;

use parquet::file::metadata::SortingColumn;

use super::error::Result;
use super::group::Group;
use super::input::Input;
use super::pipeline::Jobs;
use super::rows::Rows;
use super::schema::{ChunkFeed, Column, Feed, Table, Transfer};
use super::writer::Piece;
use super::{copy, encode};

/// Bytes copied by one job: enough to amortise its system calls, few enough to stay in the processor's cache
/// between the read and the write.
const COPY_BYTES: u64 = 1 << 20;

pub(super) struct Emitter<'a> {
    pub(super) inputs: &'a [Input],
    pub(super) table: &'a Table,
    pub(super) jobs: Jobs<'a, Piece>,
}

/// Neighbouring chunks of one row group, which are read as one range.
struct Stretch<'a> {
    group: Arc<Group<'a>>,
    range: Range<u64>,
    chunks: Vec<(usize, &'a Column)>,
}

impl<'a> Emitter<'a> {
    /// Writes one row group. `rows` has an entry for each column of the table.
    pub(super) fn emit(&self, rows: impl IntoIterator<Item = Rows<'a>>, order: Vec<SortingColumn>) -> Result<()> {
        let mut open: Option<Stretch<'a>> = None;
        for (column, rows) in self.table.columns.iter().zip(rows) {
            let Some((group, source)) = copyable(column, &rows) else {
                self.copy(open.take())?;
                self.encode(column, rows)?;
                continue;
            };
            let pages = group.input.pages(group.part.index, source)?;
            match &mut open {
                Some(open) if Arc::ptr_eq(&open.group, group) && open.range.end == pages.start => {
                    open.range.end = pages.end;
                    open.chunks.push((source, column));
                }
                _ => {
                    let next = Stretch { group: group.clone(), range: pages, chunks: vec![(source, column)] };
                    self.copy(open.replace(next))?;
                }
            }
        }
        self.copy(open)?;
        self.jobs.ready(Piece { order: Some(order), ..Piece::default() })
    }

    fn copy(&self, stretch: Option<Stretch<'a>>) -> Result<()> {
        let Some(Stretch { group, mut range, chunks }) = stretch else { return Ok(()) };
        // The last job takes the remainder too, so that none is tiny.
        while range.end - range.start > COPY_BYTES * 3 / 2 {
            let (group, part) = (group.clone(), range.start..range.start + COPY_BYTES);
            range.start = part.end;
            self.jobs.submit(move || Ok(Piece { bytes: group.read(part)?, ..Piece::default() }))?;
        }
        self.jobs.submit(move || {
            let mut piece = Piece { bytes: group.read(range)?, ..Piece::default() };
            for (source, column) in chunks {
                let (chunk, lacks_index) = copy::describe(&group, source, column)?;
                piece.chunks.push(chunk);
                piece.lacks_index |= lacks_index;
            }
            Ok(piece)
        })
    }

    fn encode(&self, column: &'a Column, rows: Rows<'a>) -> Result<()> {
        if let Some(Feed::Constant(value)) = rows.only_source().map(|group| &column.feeds[group.part.input])
            && let Some(piece) = encode::constant(column, value, rows.count)?
        {
            return self.jobs.ready(piece);
        }
        let inputs = self.inputs;
        self.jobs.submit(move || encode::encode(inputs, column, &rows, encode::properties(column, &rows)))
    }
}

/// The chunk that holds exactly these rows, in the form that the column needs.
fn copyable<'a, 'b>(column: &Column, rows: &'b Rows<'a>) -> Option<(&'b Arc<Group<'a>>, usize)> {
    let group = rows.only_source().filter(|group| group.part.rows == rows.count)?;
    match column.feeds[group.part.input] {
        Feed::Chunk(ChunkFeed { column, transfer: Transfer::Verbatim, .. }) => Some((group, column)),
        _ => None,
    }
}
