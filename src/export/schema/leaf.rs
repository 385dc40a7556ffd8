//! The types of leaf columns, and the narrowest type that holds the values of two others.

use std::fmt;

use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::schema::types::{PrimitiveTypeBuilder, Type};

/// A physical type with its annotations, exactly as a file states them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Leaf {
    pub(crate) physical: Physical,
    /// Of a fixed-length byte array; otherwise -1.
    pub(crate) length: i32,
    logical: Option<LogicalType>,
    converted: ConvertedType,
    pub(crate) meaning: Meaning,
}

/// What the values stand for, whichever generation of annotations says so. A `scale` is the number of decimal
/// places: 3 for a time in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Meaning {
    /// The type of a column whose writer saw nothing but nulls.
    Null,
    Integer {
        bits: i8,
        signed: bool,
    },
    Decimal {
        precision: i32,
        scale: i32,
    },
    Float {
        bits: i8,
    },
    Date,
    Time {
        scale: i32,
        utc: bool,
    },
    Timestamp {
        scale: i32,
        utc: bool,
    },
    Int96,
    Text,
    Binary,
    /// Compatible only with the very same type.
    Other,
}

/// The most digits that Arrow, and so most readers, can hold.
const MAX_PRECISION: i32 = 76;

impl Leaf {
    /// The type of a primitive node of a schema.
    pub(crate) fn of(node: &Type) -> Option<Self> {
        let &Type::PrimitiveType { physical_type: physical, type_length, scale, precision, ref basic_info } = node
        else {
            return None;
        };
        // An annotation newer than the `parquet` crate cannot be written back.
        let logical = basic_info.logical_type_ref().filter(|it| !matches!(it, LogicalType::_Unknown { .. })).cloned();
        let converted = basic_info.converted_type();
        let meaning = match &logical {
            Some(logical) => Meaning::of_logical(logical),
            None => Meaning::of_converted(converted, physical, precision, scale),
        };
        let length = if physical == Physical::FIXED_LEN_BYTE_ARRAY { type_length } else { -1 };
        Some(Self { physical, length, logical, converted, meaning })
    }

    /// The usual way to store values of a meaning.
    pub(crate) fn storing(meaning: Meaning) -> Option<Self> {
        let unit = |scale| match scale {
            3 => TimeUnit::MILLIS,
            6 => TimeUnit::MICROS,
            _ => TimeUnit::NANOS,
        };
        let integer = |wide| if wide { Physical::INT64 } else { Physical::INT32 };
        let mut length = -1;
        let (physical, logical) = match meaning {
            Meaning::Integer { bits: bits @ (32 | 64), signed: true } => (integer(bits > 32), None),
            Meaning::Integer { bits, signed } => (integer(bits > 32), Some(LogicalType::integer(bits, signed))),
            Meaning::Decimal { precision: precision @ ..=18, scale } => {
                (integer(precision > 9), Some(LogicalType::decimal(scale, precision)))
            }
            Meaning::Decimal { precision: precision @ ..=MAX_PRECISION, scale } => {
                length = ((f64::from(precision) * std::f64::consts::LOG2_10 + 1.0) / 8.0).ceil() as i32;
                (Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::decimal(scale, precision)))
            }
            Meaning::Float { bits: 32 } => (Physical::FLOAT, None),
            Meaning::Float { bits: 64 } => (Physical::DOUBLE, None),
            Meaning::Date => (Physical::INT32, Some(LogicalType::Date)),
            Meaning::Time { scale, utc } => (integer(scale > 3), Some(LogicalType::time(utc, unit(scale)))),
            Meaning::Timestamp { scale, utc } => (Physical::INT64, Some(LogicalType::timestamp(utc, unit(scale)))),
            Meaning::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Meaning::Binary => (Physical::BYTE_ARRAY, None),
            _ => return None,
        };
        Some(Self { physical, length, logical, converted: ConvertedType::NONE, meaning })
    }

    pub(crate) fn builder<'a>(&self, name: &'a str) -> PrimitiveTypeBuilder<'a> {
        let builder = Type::primitive_type_builder(name, self.physical)
            .with_length(self.length)
            .with_logical_type(self.logical.clone())
            .with_converted_type(self.converted);
        match self.meaning {
            Meaning::Decimal { precision, scale } => builder.with_precision(precision).with_scale(scale),
            _ => builder,
        }
    }

    /// A type for the values of both: one of the two where that will do, so that its chunks can be copied.
    pub(crate) fn widen(&self, other: &Self) -> Option<Self> {
        if self == other {
            return Some(self.clone());
        }
        let meaning = self.meaning.widen(other.meaning).or_else(|| other.meaning.widen(self.meaning))?;
        let fits = |leaf: &&Self| match meaning {
            Meaning::Text | Meaning::Binary if self.logical != other.logical => false,
            _ => leaf.meaning == meaning,
        };
        [self, other].into_iter().find(fits).cloned().or_else(|| Self::storing(meaning))
    }

    /// Whether a value of this type has the same bytes in the wider type `wide`.
    pub(crate) fn is_stored_like(&self, wide: &Self) -> bool {
        (self.physical, self.length, self.meaning.scale()) == (wide.physical, wide.length, wide.meaning.scale())
    }
}

impl Meaning {
    fn of_logical(logical: &LogicalType) -> Self {
        let scale = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 3,
            TimeUnit::MICROS => 6,
            TimeUnit::NANOS => 9,
        };
        match logical {
            LogicalType::Unknown => Self::Null,
            LogicalType::Integer(it) => Self::Integer { bits: it.bit_width, signed: it.is_signed },
            LogicalType::Decimal(it) => Self::Decimal { precision: it.precision, scale: it.scale },
            LogicalType::Float16 => Self::Float { bits: 16 },
            LogicalType::Date => Self::Date,
            LogicalType::Time(it) => Self::Time { scale: scale(&it.unit), utc: it.is_adjusted_to_u_t_c },
            LogicalType::Timestamp(it) => Self::Timestamp { scale: scale(&it.unit), utc: it.is_adjusted_to_u_t_c },
            LogicalType::String | LogicalType::Enum | LogicalType::Json => Self::Text,
            _ => Self::Other,
        }
    }

    fn of_converted(converted: ConvertedType, physical: Physical, precision: i32, scale: i32) -> Self {
        use ConvertedType as C;
        match (converted, physical) {
            (C::INT_8, _) => Self::Integer { bits: 8, signed: true },
            (C::INT_16, _) => Self::Integer { bits: 16, signed: true },
            (C::INT_32 | C::NONE, Physical::INT32) => Self::Integer { bits: 32, signed: true },
            (C::INT_64 | C::NONE, Physical::INT64) => Self::Integer { bits: 64, signed: true },
            (C::UINT_8, _) => Self::Integer { bits: 8, signed: false },
            (C::UINT_16, _) => Self::Integer { bits: 16, signed: false },
            (C::UINT_32, _) => Self::Integer { bits: 32, signed: false },
            (C::UINT_64, _) => Self::Integer { bits: 64, signed: false },
            (C::DECIMAL, _) => Self::Decimal { precision, scale },
            (C::DATE, _) => Self::Date,
            (C::TIME_MILLIS, _) => Self::Time { scale: 3, utc: true },
            (C::TIME_MICROS, _) => Self::Time { scale: 6, utc: true },
            (C::TIMESTAMP_MILLIS, _) => Self::Timestamp { scale: 3, utc: true },
            (C::TIMESTAMP_MICROS, _) => Self::Timestamp { scale: 6, utc: true },
            (C::UTF8 | C::ENUM | C::JSON, _) => Self::Text,
            (C::NONE, Physical::FLOAT) => Self::Float { bits: 32 },
            (C::NONE, Physical::DOUBLE) => Self::Float { bits: 64 },
            (C::NONE, Physical::INT96) => Self::Int96,
            (C::NONE, Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => Self::Binary,
            _ => Self::Other,
        }
    }

    /// The decimal places of a type whose values are scaled integers.
    pub(crate) fn scale(self) -> i32 {
        match self {
            Self::Decimal { scale, .. } | Self::Time { scale, .. } | Self::Timestamp { scale, .. } => scale,
            Self::Int96 => 9,
            _ => 0,
        }
    }

    /// Digits before the decimal point.
    fn digits(self) -> Option<i32> {
        match self {
            Self::Integer { bits, signed } => {
                Some(1u128.checked_shl(u32::try_from(bits).ok()?.checked_sub(signed.into())?)?.ilog10() as i32 + 1)
            }
            Self::Decimal { precision, scale } => precision.checked_sub(scale),
            _ => None,
        }
    }

    /// Covers each pair in one order only. Where the result holds most values of a side but not all (64-bit
    /// integers in a double, far dates in nanoseconds), the conversion checks each value.
    fn widen(self, other: Self) -> Option<Self> {
        Some(match (self, other) {
            (Self::Integer { bits: a, signed }, Self::Integer { bits: b, signed: same }) if signed == same => {
                Self::Integer { bits: a.max(b), signed }
            }
            (Self::Integer { bits: a, signed: true }, Self::Integer { bits: b, signed: false }) => match b {
                ..=32 => Self::Integer { bits: a.max(b.saturating_mul(2)), signed: true },
                _ => Self::Decimal { precision: 20, scale: 0 },
            },
            (Self::Decimal { .. }, Self::Decimal { .. } | Self::Integer { .. }) => {
                let scale = self.scale().max(other.scale());
                Self::Decimal { precision: self.digits()?.max(other.digits()?).checked_add(scale)?, scale }
            }
            (Self::Float { bits: a }, Self::Float { bits: b }) => Self::Float { bits: a.max(b) },
            (Self::Float { bits: a }, Self::Integer { bits: b, .. }) => {
                Self::Float { bits: if b <= 16 { a.max(32) } else { 64 } }
            }
            (Self::Time { scale: a, utc }, Self::Time { scale: b, utc: same }) if utc == same => {
                Self::Time { scale: a.max(b), utc }
            }
            (Self::Timestamp { scale: a, utc }, Self::Timestamp { scale: b, utc: same }) if utc == same => {
                Self::Timestamp { scale: a.max(b), utc }
            }
            // Spark, which writes most INT96, has microseconds, and dates that nanoseconds cannot reach.
            (Self::Timestamp { scale, utc }, Self::Int96) => Self::Timestamp { scale: scale.max(6), utc },
            (Self::Date, Self::Date) | (Self::Text, Self::Text) | (Self::Binary, Self::Text) => self,
            _ => return None,
        })
    }
}

impl fmt::Display for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clock = |scale, utc| {
            let unit = ["ms", "us", "ns"].get(scale as usize / 3 - 1).unwrap_or(&"");
            format!("{unit}{}", if utc { ", UTC" } else { "" })
        };
        match self.meaning {
            Meaning::Integer { bits, signed } => write!(f, "{}int{bits}", if signed { "" } else { "u" }),
            Meaning::Decimal { precision, scale } => write!(f, "decimal({precision}, {scale})"),
            Meaning::Float { bits } => write!(f, "float{bits}"),
            Meaning::Date => f.write_str("date"),
            Meaning::Time { scale, utc } => write!(f, "time({})", clock(scale, utc)),
            Meaning::Timestamp { scale, utc } => write!(f, "timestamp({})", clock(scale, utc)),
            Meaning::Text => f.write_str("string"),
            Meaning::Binary if self.length < 0 => f.write_str("binary"),
            Meaning::Binary => write!(f, "binary({})", self.length),
            _ => match (&self.logical, self.converted) {
                (Some(logical), _) => write!(f, "{logical:?}"),
                (None, ConvertedType::NONE) => f.write_str(&self.physical.to_string().to_lowercase()),
                (None, converted) => f.write_str(&converted.to_string().to_lowercase()),
            },
        }
    }
}
