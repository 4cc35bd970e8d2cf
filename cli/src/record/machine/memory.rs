//! The pieces in which finding code and walking a stack read a CPU's memory.

use super::connection::Fault;
use super::interface::{AddressSpace, Content, Unread};
use super::ram::PAGE;

/// Code is told by aligned pieces of this size.
pub const CHUNK: u64 = 256;
pub type Chunk = [u8; CHUNK as usize];

/// `None` is memory that cannot be read.
pub trait Memory {
    /// The chunk of code that holds `address`.
    fn chunk(&mut self, address: u64, ahead: u64) -> Result<Option<Chunk>, Fault>;

    /// The page of code that holds `address`.
    fn page(&mut self, address: u64) -> Result<Option<Vec<u8>>, Fault>;

    /// A word of the stack.
    fn word(&mut self, address: u64, bytes: u64) -> Result<Option<u64>, Fault>;
}

pub struct GuestMemory<'a> {
    pub space: &'a mut dyn AddressSpace,
    /// A word of the stack was not at hand. None is given after it, or a walk could skip a frame.
    pub is_cut: bool,
}

impl Memory for GuestMemory<'_> {
    fn chunk(&mut self, address: u64, _: u64) -> Result<Option<Chunk>, Fault> {
        let mut chunk = [0; CHUNK as usize];
        Ok(self.space.read(address & !(CHUNK - 1), &mut chunk, Content::Code).ok().map(|()| chunk))
    }

    fn page(&mut self, address: u64) -> Result<Option<Vec<u8>>, Fault> {
        let mut page = vec![0; PAGE as usize];
        Ok(self.space.read(address & !(PAGE - 1), &mut page, Content::Code).ok().map(|()| page))
    }

    fn word(&mut self, address: u64, bytes: u64) -> Result<Option<u64>, Fault> {
        let (mut word, in_page) = ([0; 8], bytes.min(PAGE - address % PAGE));
        let (first, second) = word[..bytes as usize].split_at_mut(in_page as usize);
        let mut read = self.space.read(address, first, Content::Stack);
        if read.is_ok() && !second.is_empty() {
            read = self.space.read(address.wrapping_add(in_page), second, Content::Stack);
        }
        self.is_cut |= read == Err(Unread::Missed);
        Ok((read.is_ok() && !self.is_cut).then_some(u64::from_le_bytes(word)))
    }
}
