//! Reading code and unwind tables where they lie, though a library can be unloaded at any moment.

use core::cell::RefCell;
use std::sync::Arc;

/// Reads this process's memory, and cannot fault.
#[derive(Clone)]
pub struct Reader(Arc<ReadFunction>);

type ReadFunction = dyn Fn(usize, &mut [u8]) -> bool + Send + Sync;

impl Reader {
    pub fn new(read: impl Fn(usize, &mut [u8]) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(read))
    }

    /// Fills `buffer`, or returns false.
    pub fn read(&self, address: usize, buffer: &mut [u8]) -> bool {
        self.0(address, buffer)
    }

    pub fn memory(&self) -> Memory<'static> {
        self.memory_with(&[])
    }

    /// `permanent` is known to stay, and so is read without a system call.
    pub(super) fn memory_with<'a>(&self, permanent: &'a [u8]) -> Memory<'a> {
        Memory { reader: self.clone(), permanent, blocks: RefCell::new([None, None]) }
    }
}

/// A block never crosses a page, so it is readable whole or not at all.
const BLOCK: usize = 512;

/// An address, and the bytes there.
type Block = (usize, [u8; BLOCK]);

/// The process's memory, for one short job: what has been read is not read again.
pub struct Memory<'a> {
    reader: Reader,
    permanent: &'a [u8],
    /// The last two that were used, the latest first.
    blocks: RefCell<[Option<Block>; 2]>,
}

impl Memory<'_> {
    #[inline]
    pub(super) fn fill(&self, address: usize, buffer: &mut [u8]) -> Option<()> {
        let offset = address.wrapping_sub(self.permanent.as_ptr().addr());
        match self.permanent.get(offset..).and_then(|rest| rest.get(..buffer.len())) {
            Some(bytes) => buffer.copy_from_slice(bytes),
            None => self.fill_from_blocks(address, buffer)?,
        }
        Some(())
    }

    fn fill_from_blocks(&self, mut address: usize, mut buffer: &mut [u8]) -> Option<()> {
        let mut blocks = self.blocks.borrow_mut();
        while !buffer.is_empty() {
            let (start, offset) = (address - address % BLOCK, address % BLOCK);
            let is_wanted = |block: &Option<Block>| matches!(block, Some((at, _)) if *at == start);
            if !is_wanted(&blocks[0]) {
                blocks.swap(0, 1);
            }
            if !is_wanted(&blocks[0]) {
                let mut bytes = [0; BLOCK];
                blocks[0] = self.reader.read(start, &mut bytes).then_some((start, bytes));
            }
            let (part, rest) = buffer.split_at_mut(buffer.len().min(BLOCK - offset));
            part.copy_from_slice(&blocks[0].as_ref()?.1[offset..][..part.len()]);
            (address, buffer) = (address.checked_add(part.len())?, rest);
        }
        Some(())
    }

    pub fn bytes<const N: usize>(&self, address: usize) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(address, &mut bytes).map(|()| bytes)
    }

    pub fn word(&self, address: usize) -> Option<usize> {
        self.bytes(address).map(usize::from_ne_bytes)
    }
}
