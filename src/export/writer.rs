//! Lays out the output: each row group's chunks and bloom filters, then the page indexes and the footer.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use nix::fcntl::{FallocateFlags, fallocate};
use parquet::errors::ParquetError;
use parquet::file::metadata::page_index::PageIndexBuilder;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaDataBuilder, ParquetMetaDataWriter, RowGroupMetaData,
    SortingColumn,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::writer::TrackedWrite;
use parquet::schema::types::SchemaDescPtr;

use super::Exported;

/// Few calls, yet little to give back when a filter leaves less than expected.
const ALLOCATION_STEP: u64 = 32 << 20;

/// A finished column chunk, whose offsets count from its own first byte.
pub(super) struct Chunk {
    pub(super) metadata: ColumnChunkMetaData,
    pub(super) rows: usize,
    pub(super) column_index: Option<ColumnIndexMetaData>,
    pub(super) offset_index: Option<OffsetIndexMetaData>,
    pub(super) bloom_filter: Option<Bytes>,
    pub(super) copied: bool,
}

/// The next bytes of the output.
#[derive(Default)]
pub(super) struct Piece {
    pub(super) bytes: Bytes,
    /// Chunks whose bytes have all been given by now.
    pub(super) chunks: Vec<Chunk>,
    /// Whether a page index or bloom filter of those chunks was not held.
    pub(super) lacks_index: bool,
    /// Ends the row group, whose rows are in this order.
    pub(super) order: Option<Vec<SortingColumn>>,
}

impl Piece {
    pub(super) fn of(bytes: Bytes, chunk: Chunk) -> Self {
        Self { bytes, chunks: vec![chunk], ..Self::default() }
    }
}

pub(super) struct Writer<'a> {
    file: &'a File,
    sink: TrackedWrite<&'a File>,
    schema: SchemaDescPtr,
    /// Some readers reject a file in which only some chunks have a page index, so none is added to plain inputs.
    indexed: bool,
    /// The size that the file is likely to reach, and how much of it has been allocated.
    expected: u64,
    allocated: u64,
    group_start: i64,
    chunks: Vec<Chunk>,
    groups: Vec<RowGroupMetaData>,
    column_indexes: Vec<(usize, usize, ColumnIndexMetaData)>,
    offset_indexes: Vec<(usize, usize, OffsetIndexMetaData)>,
    summary: Exported,
}

impl<'a> Writer<'a> {
    pub(super) fn new(file: &'a File, schema: SchemaDescPtr, indexed: bool, expected: u64) -> io::Result<Self> {
        let mut sink = TrackedWrite::new(file);
        sink.write_all(b"PAR1")?;
        Ok(Self {
            file,
            group_start: sink.bytes_written() as i64,
            sink,
            schema,
            indexed,
            expected,
            allocated: 0,
            chunks: Vec::new(),
            groups: Vec::new(),
            column_indexes: Vec::new(),
            offset_indexes: Vec::new(),
            summary: Exported::default(),
        })
    }

    pub(super) fn write(&mut self, piece: Piece) -> io::Result<()> {
        self.allocate((self.sink.bytes_written() + piece.bytes.len()) as u64);
        self.sink.write_all(&piece.bytes)?;
        self.chunks.extend(piece.chunks);
        self.summary.lacks_indexes |= piece.lacks_index;
        piece.order.map_or(Ok(()), |order| self.end_group(order).map_err(io_error))
    }

    /// Writing into allocated blocks takes a quarter less time on ext4. Where allocating fails, writing may not.
    fn allocate(&mut self, needed: u64) {
        if needed > self.allocated && needed < self.expected {
            let end = self.expected.min(needed + ALLOCATION_STEP);
            let (start, length) = (self.allocated as libc::off_t, (end - self.allocated) as libc::off_t);
            _ = fallocate(self.file, FallocateFlags::FALLOC_FL_KEEP_SIZE, start, length);
            self.allocated = end;
        }
    }

    fn end_group(&mut self, order: Vec<SortingColumn>) -> Result<(), ParquetError> {
        let (ordinal, rows) = (self.groups.len(), self.chunks.first().map_or(0, |chunk| chunk.rows));
        let mut group = RowGroupMetaData::builder(self.schema.clone())
            .set_num_rows(rows as i64)
            .set_ordinal(ordinal.try_into()?)
            .set_file_offset(self.group_start)
            .set_sorting_columns(Some(order).filter(|order| !order.is_empty()));
        let (mut start, mut uncompressed) = (self.group_start, 0i64);
        for (column, chunk) in self.chunks.drain(..).enumerate() {
            let old = chunk.metadata;
            let (size, dictionary, data) =
                (old.compressed_size(), old.dictionary_page_offset(), old.data_page_offset());
            uncompressed = uncompressed.saturating_add(old.uncompressed_size());
            let mut new = old
                .into_builder()
                .set_dictionary_page_offset(dictionary.map(|offset| start + offset))
                .set_data_page_offset(start + data);
            if let Some(filter) = chunk.bloom_filter {
                new = new
                    .set_bloom_filter_offset(Some(self.sink.bytes_written() as i64))
                    .set_bloom_filter_length(Some(filter.len().try_into()?));
                self.sink.write_all(&filter)?;
            }
            if let Some(mut offsets) = chunk.offset_index.filter(|_| self.indexed) {
                offsets.page_locations.iter_mut().for_each(|page| page.offset += start);
                self.offset_indexes.push((ordinal, column, offsets));
                self.column_indexes.extend(chunk.column_index.map(|index| (ordinal, column, index)));
            }
            *if chunk.copied { &mut self.summary.copied_chunks } else { &mut self.summary.encoded_chunks } += 1;
            group = group.add_column_metadata(new.build()?);
            start += size;
        }
        self.groups.push(group.set_total_byte_size(uncompressed).build()?);
        self.group_start = self.sink.bytes_written() as i64;
        self.summary.rows = self
            .summary
            .rows
            .checked_add(rows as u64)
            .filter(|rows| *rows <= i64::MAX as u64)
            .ok_or(ParquetError::General("the inputs claim more rows than a file can hold".to_owned()))?;
        Ok(())
    }

    pub(super) fn rows(&self) -> u64 {
        self.summary.rows
    }

    pub(super) fn finish(mut self, notes: Vec<KeyValue>) -> io::Result<Exported> {
        let (groups, columns) = (self.groups.len(), self.schema.num_columns());
        let writer = concat!("pqfs version ", env!("CARGO_PKG_VERSION")).to_owned();
        let notes = Some(notes).filter(|notes| !notes.is_empty());
        let file = FileMetaData::new(1, self.summary.rows as i64, Some(writer), notes, self.schema, None);
        let mut metadata = ParquetMetaDataBuilder::new(file).set_row_groups(self.groups);
        if !self.offset_indexes.is_empty() {
            let mut indexes = PageIndexBuilder::try_new(groups, columns).map_err(io_error)?;
            for (group, column, index) in self.column_indexes {
                indexes.try_put_column_index(index, group, column).map_err(io_error)?;
            }
            for (group, column, index) in self.offset_indexes {
                indexes.try_put_offset_index(index, group, column).map_err(io_error)?;
            }
            metadata = metadata.set_page_index(Some(Arc::new(indexes.build())));
        }
        self.sink.flush()?;
        ParquetMetaDataWriter::new_with_tracked(self.sink, &metadata.build()).finish().map_err(io_error)?;
        let bytes = self.file.metadata()?.len();
        // Gives back what was allocated beyond the end.
        self.file.set_len(bytes)?;
        declare_type_order(self.file, bytes, columns)?;
        Ok(Exported { bytes, row_groups: groups as u64, ..self.summary })
    }
}

/// The `parquet` crate declares newer sort orders for floats and INT96, and has no setting for it. Copied statistics
/// do not promise what those orders do, and readers that predate them would ignore the statistics. So the list of
/// orders, which ends the footer at three bytes a column, is changed to the order that each type defines.
fn declare_type_order(file: &File, length: u64, columns: usize) -> io::Result<()> {
    const TYPE_DEFINED: [u8; 3] = [0x1c, 0, 0];
    let mut tail = vec![0; 3 * columns + 9];
    let start = length.saturating_sub(tail.len() as u64);
    file.read_exact_at(&mut tail, start)?;
    let (orders, rest) = tail.split_at(3 * columns);
    if !rest.ends_with(b"PAR1") || !orders.chunks(3).all(|order| matches!(order, [0x1c | 0x2c | 0x3c, 0, 0])) {
        return Err(io::Error::other("the footer was not written in full"));
    }
    file.write_all_at(&TYPE_DEFINED.repeat(columns), start)
}

fn io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}
