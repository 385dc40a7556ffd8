//! A cursor over Thrift's compact protocol that allocates nothing, so no count in a footer can cost memory.

/// The bytes are not a Thrift value of the expected shape.
#[derive(Debug)]
pub(super) struct Malformed;

type Result<T> = std::result::Result<T, Malformed>;

/// Parquet's own structures nest seven deep.
const MAX_DEPTH: u32 = 32;

/// The wire type of a value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Kind(u8);

impl Kind {
    pub(super) const I32: Self = Self(5);
    pub(super) const I64: Self = Self(6);
    pub(super) const BINARY: Self = Self(8);
    pub(super) const LIST: Self = Self(9);
    pub(super) const STRUCT: Self = Self(12);
}

pub(super) struct Cursor<'a>(pub(super) &'a [u8]);

impl<'a> Cursor<'a> {
    pub(super) fn integer(&mut self) -> Result<i64> {
        let zigzag = self.varint()?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    pub(super) fn binary(&mut self) -> Result<&'a [u8]> {
        let len = self.varint()?;
        self.take(len)
    }

    /// Hands each field of a struct to `visit`, which reads it and returns true, or returns false to pass it over.
    pub(super) fn fields(&mut self, visit: impl FnMut(&mut Self, i64, Kind) -> Result<bool>) -> Result<()> {
        self.fields_at(0, visit)
    }

    /// Calls `visit` at the start of each element of a list of structs.
    pub(super) fn structs(&mut self, mut visit: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let (count, kind) = self.list_header()?;
        if count > 0 && kind != Kind::STRUCT {
            return Err(Malformed);
        }
        (0..count).try_for_each(|_| visit(self))
    }

    fn fields_at(&mut self, depth: u32, mut visit: impl FnMut(&mut Self, i64, Kind) -> Result<bool>) -> Result<()> {
        let mut id = 0i64;
        loop {
            let head = self.byte()?;
            if head == 0 {
                return Ok(());
            }
            id = if head >> 4 == 0 { self.integer()? } else { id.saturating_add((head >> 4).into()) };
            let kind = Kind(head & 15);
            // A field keeps a boolean in its type, and has no value after it.
            if kind.0 > 2 && !visit(self, id, kind)? {
                self.skip(kind, depth)?;
            }
        }
    }

    /// Every value takes at least a byte, so the time this takes is bounded by the input and not by its counts.
    fn skip(&mut self, kind: Kind, depth: u32) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(Malformed);
        }
        match kind.0 {
            1..=3 => self.byte().map(drop),
            4..=6 => self.varint().map(drop),
            7 => self.take(8).map(drop),
            8 => self.binary().map(drop),
            9 | 10 => {
                let (count, kind) = self.list_header()?;
                (0..count).try_for_each(|_| self.skip(kind, depth + 1))
            }
            11 => {
                let count = self.varint()?;
                let kinds = if count == 0 { 0 } else { self.byte()? };
                (0..count).try_for_each(|_| {
                    self.skip(Kind(kinds >> 4), depth + 1)?;
                    self.skip(Kind(kinds & 15), depth + 1)
                })
            }
            12 => self.skip_struct(depth + 1),
            13 => self.take(16).map(drop),
            _ => Err(Malformed),
        }
    }

    fn skip_struct(&mut self, depth: u32) -> Result<()> {
        self.fields_at(depth, |_, _, _| Ok(false))
    }

    fn list_header(&mut self) -> Result<(u64, Kind)> {
        let head = self.byte()?;
        let count = if head >> 4 == 15 { self.varint()? } else { (head >> 4).into() };
        Ok((count, Kind(head & 15)))
    }

    fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed)
    }

    fn byte(&mut self) -> Result<u8> {
        let (&byte, rest) = self.0.split_first().ok_or(Malformed)?;
        self.0 = rest;
        Ok(byte)
    }

    fn take(&mut self, len: u64) -> Result<&'a [u8]> {
        let (taken, rest) = usize::try_from(len).ok().and_then(|len| self.0.split_at_checked(len)).ok_or(Malformed)?;
        self.0 = rest;
        Ok(taken)
    }
}
