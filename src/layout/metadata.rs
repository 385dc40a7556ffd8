//! A footer in full, statistics included, as the `parquet` crate gives it.

use parquet::basic::{ConvertedType, Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader};
use parquet::schema::types::ColumnDescriptor;

use super::footer::list_field;
use super::thrift::{Cursor, Kind};

/// Call it only on a footer that has a [`super::Layout`], which bounds the memory that it takes.
pub(crate) fn parse_metadata(footer: &[u8]) -> Result<ParquetMetaData, ParquetError> {
    let options = ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false);
    let parse = |footer: &[u8]| ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options));
    parse(footer).or_else(|error| parse(&hide_private_fields(footer)).map_err(|_| error))
}

/// Whether a plain footer names an encryption algorithm, and so has encrypted columns.
pub(crate) fn has_encrypted_columns(footer: &[u8]) -> bool {
    let mut found = false;
    let walked = Cursor(footer).fields(|_, id, kind| {
        found |= (id, kind) == (8, Kind::STRUCT);
        Ok(false)
    });
    walked.is_ok() && found
}

/// Before Arrow 4, parquet-cpp compared the bytes of decimals in the wrong order, so their bounds prove nothing.
pub(crate) fn has_misordered_bounds(file: &FileMetaData, column: &ColumnDescriptor) -> bool {
    column.converted_type() == ConvertedType::DECIMAL
        && matches!(column.physical_type(), Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY)
        && file.created_by().is_some_and(|writer| writer.starts_with("parquet-cpp version"))
}

/// Dremio keeps a list of its own in the field that the format later gave to the bloom filter's length, and the
/// crate reads fields without looking at their types. Under a number that nobody uses, it passes the list over.
fn hide_private_fields(footer: &[u8]) -> Vec<u8> {
    let mut patched = footer.to_vec();
    let mut column_metadata = |cursor: &mut Cursor| {
        cursor.fields(|cursor, id, kind| {
            if (id, kind) == (15, Kind::LIST) {
                // The upper half of a field's header is how far its number is from the previous field's.
                patched[footer.len() - cursor.0.len() - 1] |= 0xf0;
            }
            Ok(false)
        })
    };
    let mut chunk = |cursor: &mut Cursor| {
        cursor.fields(|cursor, id, kind| match (id, kind) {
            (3, Kind::STRUCT) => column_metadata(cursor).map(|()| true),
            _ => Ok(false),
        })
    };
    // What is malformed stays so, and the crate says why.
    _ = list_field(&mut Cursor(footer), 4, |row_group| list_field(row_group, 1, &mut chunk));
    patched
}
