//! Choosing the samples, and the frame of each, whose code is checked.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use crate::Frames;
use crate::format::CodeCheck;
use crate::random::{fold, scramble};

/// All of the first walks are checked, for the sake of short runs. After them, one in so many is.
const FIRST_WALKS: u32 = 64;
const ONE_IN: u32 = 16;

/// Two CPUs may count the same walk, which does no harm.
static WALKS: AtomicU32 = AtomicU32::new(0);

impl Frames<'_> {
    /// The number and the address of the frame that is to be checked after this walk, if any.
    #[inline(always)]
    pub(crate) fn frame_to_check(&self) -> Option<(usize, usize)> {
        // A counted stack is checked alike every time, or it would be kept several times.
        let walk = if self.is_counted { 0 } else { WALKS.load(Relaxed) };
        if !self.is_counted {
            WALKS.store(walk.wrapping_add(1), Relaxed);
        }
        let draw = scramble(fold(walk, self.pc));
        if self.pc == 0 || (walk >= FIRST_WALKS && !draw.is_multiple_of(ONE_IN)) {
            return None;
        }
        // The square of a fraction favours the inner frames, which get the time.
        let (fraction, callers) = (draw as usize >> 24, self.inner());
        match (fraction * fraction * CodeCheck::FRAMES.min(callers.len() + 2)) >> 16 {
            // A link is often junk, which would tell counted stacks apart.
            1 if self.link != 0 && !self.is_counted => Some((1, self.link)),
            0 | 1 => Some((0, self.pc)),
            frame => Some((frame, callers.get(frame - 2)?.get())),
        }
    }
}
