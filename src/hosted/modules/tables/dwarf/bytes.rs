//! Letting `gimli` read from memory that may be unmapped.

use core::fmt;
use core::ops::Range;
use std::borrow::Cow;

use gimli::{Error, NativeEndian, Reader, ReaderOffsetId, Result};

use crate::hosted::modules::memory::Memory;

/// A range of the process's memory.
#[derive(Clone, Copy)]
pub(super) struct Bytes<'a> {
    memory: &'a Memory<'a>,
    address: usize,
    len: usize,
}

impl<'a> Bytes<'a> {
    pub(super) fn new(memory: &'a Memory<'a>, range: &Range<usize>) -> Self {
        Self { memory, address: range.start, len: range.len() }
    }

    fn ended(&self) -> Error {
        Error::UnexpectedEof(self.offset_id())
    }
}

impl fmt::Debug for Bytes<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes at {:#x}", self.len, self.address)
    }
}

impl Reader for Bytes<'_> {
    type Endian = NativeEndian;
    type Offset = usize;

    fn endian(&self) -> NativeEndian {
        NativeEndian::default()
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
        self.address - base.address
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.address as u64)
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        (id.0 as usize).checked_sub(self.address).filter(|&offset| offset <= self.len)
    }

    fn find(&self, byte: u8) -> Result<usize> {
        let mut rest = *self;
        while rest.read_u8()? != byte {}
        Ok(rest.offset_from(self) - 1)
    }

    #[inline]
    fn skip(&mut self, len: usize) -> Result<()> {
        self.len = self.len.checked_sub(len).ok_or_else(|| self.ended())?;
        self.address += len;
        Ok(())
    }

    #[inline]
    fn split(&mut self, len: usize) -> Result<Self> {
        let head = Self { len, ..*self };
        self.skip(len).map(|()| head)
    }

    #[inline]
    fn read_slice(&mut self, buffer: &mut [u8]) -> Result<()> {
        let head = self.split(buffer.len())?;
        self.memory.fill(head.address, buffer).ok_or_else(|| head.ended())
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
