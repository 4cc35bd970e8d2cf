//! The pieces in which finding code and walking a stack read a CPU's memory.

use std::cell::{Cell, RefCell};

use tickprof_unwind::trap::Space;
use tickprof_unwind::{Arch, Memory};

use super::interface::{AddressSpace, Content, Unread};
use super::ram::PAGE;
use crate::symbols::Placement;

/// Code is told by aligned pieces of this size.
pub const CHUNK: u64 = 256;
pub type Chunk = [u8; CHUNK as usize];

/// One address space at one moment.
pub struct GuestMemory<'a> {
    pub space: RefCell<&'a mut dyn AddressSpace>,
    /// A word of the stack was not at hand. None is given after it, or a walk could skip a frame.
    pub is_cut: Cell<bool>,
    /// The instruction set that its CPU runs, if that is known.
    pub arch: Option<&'static Arch>,
    /// The kernel and the modules that have been found in it.
    pub proven: RefCell<Vec<Placement>>,
}

impl<'a> GuestMemory<'a> {
    pub fn new(space: &'a mut dyn AddressSpace) -> Self {
        let (is_cut, arch, proven) = Default::default();
        Self { space: RefCell::new(space), is_cut, arch, proven }
    }

    pub fn physical(&self, address: u64) -> Option<u64> {
        self.space.borrow_mut().physical(address)
    }

    pub fn is_slow(&self) -> bool {
        self.space.borrow().is_slow()
    }

    /// The aligned piece of code that holds `address`: a chunk, or a page.
    pub fn code<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (self.read(address & !(N as u64 - 1), &mut bytes) == N).then_some(bytes)
    }
}

/// Words are those of the stack, and all else is code.
impl Memory for GuestMemory<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let length = buffer.len().min((PAGE - address % PAGE) as usize);
        let read = self.space.borrow_mut().read(address, &mut buffer[..length], Content::Code);
        read.map_or(0, |()| length)
    }

    fn word(&self, address: u64, bytes: u64) -> Option<u64> {
        let (mut word, in_page) = ([0; 8], bytes.min(PAGE - address % PAGE));
        let (first, second) = word.get_mut(..bytes as usize)?.split_at_mut(in_page as usize);
        let mut space = self.space.borrow_mut();
        let mut read = space.read(address, first, Content::Stack);
        if read.is_ok() && !second.is_empty() {
            read = space.read(address.wrapping_add(in_page), second, Content::Stack);
        }
        self.is_cut.set(self.is_cut.get() || read == Err(Unread::Missed));
        (read.is_ok() && !self.is_cut.get()).then_some(u64::from_le_bytes(word))
    }
}

impl Space for GuestMemory<'_> {
    fn use_tables(&self, registers: [u64; 4]) {
        if self.space.borrow_mut().use_tables(registers) {
            self.proven.borrow_mut().clear();
        }
    }
}
