//! Reading code and unwind tables where they lie, though a library can be unloaded at any moment.

use core::cell::RefCell;
use std::sync::Arc;

use tickprof_unwind::code::Text;
use tickprof_unwind::{Arch, Memory, arch};

#[cfg(target_arch = "x86_64")]
pub(super) const NATIVE: &Arch = arch::x86::X86_64;
#[cfg(target_arch = "aarch64")]
pub(super) const NATIVE: &Arch = arch::aarch64::AARCH64;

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

    pub fn memory(&self) -> CachedReader {
        CachedReader { reader: self.clone(), blocks: RefCell::new([None, None]) }
    }

    pub(super) fn text(&self) -> Text<CachedReader> {
        Text::new(NATIVE, self.memory())
    }
}

/// A block never crosses a page, so it is readable whole or not at all.
const BLOCK: usize = 512;

/// An address, and the bytes there.
type Block = (usize, [u8; BLOCK]);

/// The process's memory, for one short job: what has been read is not read again.
pub struct CachedReader {
    reader: Reader,
    /// The last two that were used, the latest first.
    blocks: RefCell<[Option<Block>; 2]>,
}

impl Memory for CachedReader {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let (mut blocks, mut done) = (self.blocks.borrow_mut(), 0);
        while let Some(at) = (address as usize).checked_add(done).filter(|_| done < buffer.len()) {
            let (start, offset) = (at - at % BLOCK, at % BLOCK);
            let is_wanted = |block: &Option<Block>| matches!(block, Some((at, _)) if *at == start);
            if !is_wanted(&blocks[0]) {
                blocks.swap(0, 1);
            }
            if !is_wanted(&blocks[0]) {
                let mut bytes = [0; BLOCK];
                blocks[0] = self.reader.read(start, &mut bytes).then_some((start, bytes));
            }
            let Some((_, bytes)) = &blocks[0] else { break };
            done += (0, &bytes[..]).read(offset as u64, &mut buffer[done..]);
        }
        done
    }
}

impl CachedReader {
    pub fn bytes<const N: usize>(&self, address: usize) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (self.read(address as u64, &mut bytes) == N).then_some(bytes)
    }

    #[cfg(target_os = "linux")]
    pub fn word(&self, address: usize) -> Option<usize> {
        self.bytes(address).map(usize::from_ne_bytes)
    }
}
