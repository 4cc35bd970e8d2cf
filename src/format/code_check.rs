//! A checksum of the code at one of a sample's frames, which tells builds apart that have no build id.

use crate::footprint::not_unrolled;
use crate::random::fold;

/// Four bits that number a frame, among the PC, the link and the callers, and twelve of checksum.
/// 0 is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CodeCheck(pub u16);

const SUM_BITS: u32 = 12;
const WORDS: usize = 8;

impl CodeCheck {
    pub(crate) const FRAMES: usize = 1 << (u16::BITS - SUM_BITS);

    /// Where the 32 bytes that stand for `address` start: early enough to hold a call that ends there.
    #[inline]
    pub const fn start(address: u64) -> u64 {
        address.wrapping_sub(8) & !7
    }

    /// `read` gives the four bytes at an offset from the [`start`](Self::start).
    #[inline(always)]
    pub fn new(frame: usize, read: impl Fn(usize) -> Option<[u8; 4]>) -> Option<Self> {
        let mut sum = 0;
        for index in not_unrolled(WORDS) {
            sum = fold(sum, u32::from_le_bytes(read(4 * index)?) as usize);
        }
        Some(Self((frame as u16) << SUM_BITS | (sum >> (u32::BITS - SUM_BITS)) as u16))
    }

    #[cfg(feature = "decode")]
    pub fn frame(self) -> usize {
        usize::from(self.0 >> SUM_BITS)
    }
}
