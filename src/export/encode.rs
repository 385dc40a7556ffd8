//! Encodes a column chunk anew, for rows that cannot be copied.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, PageType, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::{ColumnWriter, get_column_writer};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder};
use parquet::file::properties::WriterProperties;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

use super::error::Result;
use super::input::Input;
use super::rows::Rows;
use super::schema::{Column, Feed};
use super::values::{Batch, Values};
use super::writer::{Chunk, Piece};

/// Settings like those of the largest chunk that the rows come from: its writer's choices are the best guide.
pub(super) fn properties(column: &Column, rows: &Rows<'_>) -> WriterProperties {
    let chunks = rows.sources.iter().filter_map(|group| match &column.feeds[group.part.input] {
        Feed::Chunk(feed) => Some(group.metadata.column(feed.column)),
        _ => None,
    });
    let model = chunks.max_by_key(|chunk| chunk.num_values());
    let compression = match model.map(ColumnChunkMetaData::compression) {
        // The fastest level of zstd is about as small as the slow codecs, at a tenth of their cost.
        Some(Compression::ZSTD(_) | Compression::GZIP(_) | Compression::BROTLI(_)) => {
            Compression::ZSTD(ZstdLevel::default())
        }
        _ => Compression::SNAPPY,
    };
    let builder = WriterProperties::builder()
        .set_compression(compression)
        .set_dictionary_enabled(model.is_none_or(repeats_values));
    match model.and_then(ColumnChunkMetaData::bloom_filter_offset) {
        Some(_) => builder.set_bloom_filter_max_ndv(rows.count as u64).build(),
        None => builder.build(),
    }
}

/// Whether a dictionary served the chunk well: it had one, never outgrew it, and is not mostly dictionary.
fn repeats_values(chunk: &ColumnChunkMetaData) -> bool {
    let is_index = |encoding| matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
    let mut pages = chunk.page_encoding_stats().into_iter().flatten();
    let start = chunk.dictionary_page_offset().filter(|offset| *offset > 0);
    let dictionary = start.map_or(0, |start| chunk.data_page_offset().saturating_sub(start));
    chunk.encodings().any(is_index)
        && pages.all(|pages| pages.page_type == PageType::DICTIONARY_PAGE || is_index(pages.encoding))
        && dictionary < chunk.compressed_size() / 3 * 2
}

pub(super) fn encode(
    inputs: &[Input],
    column: &Column,
    rows: &Rows<'_>,
    properties: WriterProperties,
) -> Result<Piece> {
    let mut sink = TrackedWrite::new(Vec::new());
    let pages = Box::new(SerializedPageWriter::new(&mut sink));
    let mut writer = get_column_writer(column.descriptor.clone(), Arc::new(properties), pages);
    rows.read(inputs, column, |batch| Ok(write(&mut writer, batch).map(drop)?))?;
    let closed = writer.close()?;
    let mut bloom_filter = Vec::new();
    if let Some(filter) = closed.bloom_filter {
        filter.write(&mut bloom_filter)?;
    }
    let chunk = Chunk {
        metadata: closed.metadata,
        rows: rows.count,
        column_index: closed.column_index,
        offset_index: closed.offset_index,
        bloom_filter: (!bloom_filter.is_empty()).then(|| bloom_filter.into()),
        copied: false,
    };
    Ok(Piece::of(sink.into_inner()?.into(), chunk))
}

fn write(writer: &mut ColumnWriter<'_>, batch: &Batch) -> Result<usize, ParquetError> {
    use ColumnWriter as W;
    let [defs, reps] = [&batch.definitions, &batch.repetitions].map(|it| (!it.is_empty()).then_some(it.as_slice()));
    match (writer, &batch.values) {
        (W::BoolColumnWriter(to), Values::Bool(values)) => to.write_batch(values, defs, reps),
        (W::Int32ColumnWriter(to), Values::Int32(values)) => to.write_batch(values, defs, reps),
        (W::Int64ColumnWriter(to), Values::Int64(values)) => to.write_batch(values, defs, reps),
        (W::Int96ColumnWriter(to), Values::Int96(values)) => to.write_batch(values, defs, reps),
        (W::FloatColumnWriter(to), Values::Float(values)) => to.write_batch(values, defs, reps),
        (W::DoubleColumnWriter(to), Values::Double(values)) => to.write_batch(values, defs, reps),
        (W::ByteArrayColumnWriter(to), Values::Bytes(values)) => to.write_batch(values, defs, reps),
        (W::FixedLenByteArrayColumnWriter(to), Values::Fixed(values)) => to.write_batch(values, defs, reps),
        _ => Err(ParquetError::General("values of the wrong physical type".to_owned())),
    }
}

/// A chunk of one value, repeated, for an optional top-level column: a dictionary of one entry and a single run.
/// It takes no time for each row, which keeps a partitioned table as fast to splice as any other.
pub(super) fn constant(column: &Column, value: &Values, rows: usize) -> Result<Option<Piece>> {
    let (plain, statistics) = match value {
        Values::Int32(one) => {
            let value = one.first().copied();
            (
                one.iter().flat_map(|it| it.to_le_bytes()).collect(),
                Statistics::int32(value, value, None, Some(0), false),
            )
        }
        Values::Int64(one) => {
            let value = one.first().copied();
            (
                one.iter().flat_map(|it| it.to_le_bytes()).collect(),
                Statistics::int64(value, value, None, Some(0), false),
            )
        }
        Values::Bytes(one) => {
            let text = value.bytes(0).unwrap_or_default();
            let statistics = Statistics::byte_array(one.first().cloned(), one.first().cloned(), None, Some(0), false);
            ([&(text.len() as u32).to_le_bytes(), text].concat(), statistics)
        }
        _ => return Ok(None),
    };
    // Readers keep a run's length, doubled, in 32 bits.
    let Some(count) = u32::try_from(rows).ok().filter(|count| *count < 1 << 30) else { return Ok(None) };
    let run = varint(count << 1);
    let (defined, index_bits, index) = ([1], [1], [0]);
    let data = [&(run.len() as u32 + 1).to_le_bytes()[..], &run, &defined, &index_bits, &run, &index].concat();

    let mut sink = TrackedWrite::new(Vec::new());
    let mut pages = SerializedPageWriter::new(&mut sink);
    let mut write = |page: Page| {
        let size = page.buffer().len();
        pages.write_page(CompressedPage::new(page, size))
    };
    write(Page::DictionaryPage { buf: plain.into(), num_values: 1, encoding: Encoding::PLAIN, is_sorted: false })?;
    let page = write(Page::DataPage {
        buf: data.into(),
        num_values: count,
        encoding: Encoding::RLE_DICTIONARY,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    })?;
    let bytes = Bytes::from(sink.into_inner()?);

    let mut offsets = OffsetIndexBuilder::new();
    offsets.append_row_count(count.into());
    offsets.append_offset_and_size(page.offset as i64, page.compressed_size as i32);
    let metadata = ColumnChunkMetaData::builder(column.descriptor.clone())
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
        .set_num_values(count.into())
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(bytes.len() as i64)
        .set_dictionary_page_offset(Some(0))
        .set_data_page_offset(page.offset as i64)
        .set_statistics(statistics)
        .build()?;
    let offset_index = Some(offsets.build());
    let chunk = Chunk { metadata, rows, column_index: None, offset_index, bloom_filter: None, copied: false };
    Ok(Some(Piece::of(bytes, chunk)))
}

fn varint(mut number: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}
