//! Describes a column chunk whose pages are copied as they are: its metadata, page indexes and bloom filter.

use std::ops::Range;

use parquet::basic::{ColumnOrder, SortOrder, Type as Physical};
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::statistics::Statistics;

use super::error::{Error, Result};
use super::group::Group;
use super::schema::Column;
use super::writer::Chunk;
use crate::layout::{Layout, has_misordered_bounds};
use crate::origin::ErrorKind;
use crate::pager;

/// Leaf column `source` of `group` as a chunk of `column`, and whether an index had to be left behind because it
/// is not held. Indexes only speed up readers, so one that is damaged is dropped too.
pub(super) fn describe(group: &Group<'_>, source: usize, column: &Column) -> Result<(Chunk, bool)> {
    let (input, old) = (group.input, group.metadata.column(source));
    let pages = input.pages(group.part.index, source)?;
    let size = (pages.end - pages.start) as i64;
    let relative = |offset: i64| u64::try_from(offset).ok().filter(|at| pages.contains(at)).map(|at| at - pages.start);
    let data_offset = relative(old.data_page_offset()).unwrap_or(0) as i64;
    let has_dictionary = old.dictionary_page_offset().and_then(relative) == Some(0) && data_offset > 0;

    let mut metadata = ColumnChunkMetaData::builder(column.descriptor.clone())
        .set_compression_codec(old.compression_codec())
        .set_encodings_mask(*old.encodings_mask())
        .set_num_values(old.num_values())
        .set_total_compressed_size(size)
        .set_total_uncompressed_size(old.uncompressed_size())
        .set_dictionary_page_offset(has_dictionary.then_some(0))
        .set_data_page_offset(if has_dictionary { data_offset } else { 0 })
        .set_unencoded_byte_array_data_bytes(old.unencoded_byte_array_data_bytes())
        .set_repetition_level_histogram(old.repetition_level_histogram().cloned())
        .set_definition_level_histogram(old.definition_level_histogram().cloned());
    if let Some(statistics) = old.statistics() {
        let keep = has_sound_bounds(&input.metadata, source, statistics);
        metadata = metadata.set_statistics(if keep { statistics.clone() } else { without_bounds(statistics) });
    }
    if let Some(statistics) = old.geo_statistics() {
        metadata = metadata.set_geo_statistics(Box::new(statistics.clone()));
    }
    if let Some(statistics) = old.page_encoding_stats() {
        metadata = metadata.set_page_encoding_stats(statistics.clone());
    }

    let mut lacks_index = false;
    let mut read = |locate: fn(&Layout, usize, usize) -> Range<u64>| {
        let range = locate(&input.layout, group.part.index, source);
        match (!range.is_empty()).then(|| group.read(range)).transpose() {
            Err(Error::Read(pager::Error::Origin(why))) if why.kind == ErrorKind::Unreachable => {
                lacks_index = true;
                Ok(None)
            }
            read => read,
        }
    };
    let offset_index = read(Layout::offset_index)?
        .and_then(|bytes| rebase(input.decode(|| decode_offset_index(&bytes)).ok()?, &pages));
    let is_ordered = input.metadata.file_metadata().column_order(source) != ColumnOrder::UNKNOWN;
    let column_index = read(Layout::column_index)?
        .filter(|_| is_ordered)
        .and_then(|bytes| input.decode(|| decode_column_index(&bytes, old.column_type())).ok());
    // Where the footer gives no length, the range reaches to whatever comes next, and has to prove to be a filter.
    let bloom_filter = read(Layout::bloom)?
        .filter(|bytes| old.bloom_filter_length().is_some() || input.decode(|| Sbbf::from_bytes(bytes)).is_ok());
    let (metadata, rows) = (metadata.build()?, group.part.rows);
    Ok((Chunk { metadata, rows, column_index, offset_index, bloom_filter, copied: true }, lacks_index))
}

/// Whether minimum and maximum follow the order of the column's type. Old writers compared everything as signed,
/// and readers allow for that by the writer's name, which the output does not carry.
pub(super) fn has_sound_bounds(file: &ParquetMetaData, column: usize, statistics: &Statistics) -> bool {
    let file = file.file_metadata();
    let descriptor = file.schema_descr().column(column);
    match (file.column_order(column), descriptor.physical_type()) {
        _ if has_misordered_bounds(file, &descriptor) => false,
        (ColumnOrder::UNKNOWN, _) | (_, Physical::INT96) => false,
        (order, _) if order != ColumnOrder::UNDEFINED && !statistics.is_min_max_deprecated() => true,
        (_, Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => false,
        (_, physical) => physical == Physical::BOOLEAN || descriptor.sort_order() != SortOrder::UNSIGNED,
    }
}

fn without_bounds(statistics: &Statistics) -> Statistics {
    // With no bounds, the type of the statistics leaves no trace in the footer.
    Statistics::boolean(None, None, statistics.distinct_count_opt(), statistics.null_count_opt(), false)
}

/// Makes the offsets relative to the chunk, unless one of them lies outside it.
fn rebase(mut index: OffsetIndexMetaData, pages: &Range<u64>) -> Option<OffsetIndexMetaData> {
    for page in &mut index.page_locations {
        page.offset = (u64::try_from(page.offset).ok().filter(|at| pages.contains(at))? - pages.start) as i64;
    }
    Some(index)
}
