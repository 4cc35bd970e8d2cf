//! Letting `gimli` read from memory that may be unmapped.

use std::borrow::Cow;
use std::fmt;

use gimli::{Error, Reader, ReaderOffsetId, Result, RunTimeEndian};

use super::Section;
use crate::Memory;

/// A part of a section.
#[derive(Clone, Copy)]
pub(super) struct Bytes<'a> {
    section: &'a Section,
    memory: &'a dyn Memory,
    endian: RunTimeEndian,
    offset: usize,
    len: usize,
}

impl<'a> Bytes<'a> {
    pub(super) fn new(section: &'a Section, memory: &'a dyn Memory, endian: RunTimeEndian) -> Self {
        Self { section, memory, endian, offset: 0, len: section.length }
    }

    fn ended(&self) -> Error {
        Error::UnexpectedEof(self.offset_id())
    }
}

impl fmt::Debug for Bytes<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes at offset {:#x}", self.len, self.offset)
    }
}

impl Reader for Bytes<'_> {
    type Endian = RunTimeEndian;
    type Offset = usize;

    fn endian(&self) -> RunTimeEndian {
        self.endian
    }

    fn len(&self) -> usize {
        self.len
    }

    fn empty(&mut self) {
        self.len = 0;
    }

    fn truncate(&mut self, len: usize) -> Result<()> {
        *self = self.split(len)?;
        Ok(())
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.offset - base.offset
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.offset as u64)
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        (id.0 as usize).checked_sub(self.offset).filter(|&offset| offset <= self.len)
    }

    fn find(&self, byte: u8) -> Result<usize> {
        let mut rest = *self;
        while rest.read_u8()? != byte {}
        Ok(rest.offset_from(self) - 1)
    }

    #[inline]
    fn skip(&mut self, len: usize) -> Result<()> {
        self.len = self.len.checked_sub(len).ok_or_else(|| self.ended())?;
        self.offset += len;
        Ok(())
    }

    #[inline]
    fn split(&mut self, len: usize) -> Result<Self> {
        let head = Self { len, ..*self };
        self.skip(len).map(|()| head)
    }

    // Inlined at each of `gimli`'s reads, it would make the preloaded library larger.
    #[inline(never)]
    fn read_slice(&mut self, buffer: &mut [u8]) -> Result<()> {
        let head = self.split(buffer.len())?;
        if let Some(content) = self.section.content.get(head.offset..self.offset) {
            buffer.copy_from_slice(content);
            return Ok(());
        }
        let read = self.memory.read(self.section.address.wrapping_add(head.offset as u64), buffer);
        if read == buffer.len() { Ok(()) } else { Err(head.ended()) }
    }

    // These three would have to allocate, and unwind tables need none of them.

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        Err(Error::Io)
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        Err(Error::Io)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Err(Error::Io)
    }
}
