//! What stacks, code and tables are read through.

/// An address space, of which any part may be unreadable.
pub trait Memory {
    /// Fills `buffer` as far as it can, and returns how far that is.
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize;

    /// A little-endian number of up to 8 `bytes`.
    fn word(&self, address: u64, bytes: u64) -> Option<u64> {
        let mut word = [0; 8];
        let read = self.read(address, word.get_mut(..bytes as usize)?);
        (read as u64 == bytes).then_some(u64::from_le_bytes(word))
    }
}

impl<M: Memory + ?Sized> Memory for &M {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        (*self).read(address, buffer)
    }

    fn word(&self, address: u64, bytes: u64) -> Option<u64> {
        (*self).word(address, bytes)
    }
}

/// An address, and the bytes that lie there.
pub type Region<'a> = (u64, &'a [u8]);

#[inline]
fn rest_of((start, bytes): Region<'_>, address: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(address.checked_sub(start)?).ok()?..)
}

impl Memory for Region<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let rest = rest_of(*self, address).unwrap_or_default();
        let length = rest.len().min(buffer.len());
        buffer[..length].copy_from_slice(&rest[..length]);
        length
    }

    #[inline]
    fn word(&self, address: u64, bytes: u64) -> Option<u64> {
        let mut word = [0; 8];
        let found = rest_of(*self, address)?.get(..bytes as usize)?;
        word.get_mut(..found.len())?.copy_from_slice(found);
        Some(u64::from_le_bytes(word))
    }
}

/// A read ends with the region that it starts in.
impl Memory for Vec<Region<'_>> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.iter().map(|region| region.read(address, buffer)).find(|&read| read > 0).unwrap_or(0)
    }
}
