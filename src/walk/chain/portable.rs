//! The walk's inner loop.

use super::{Chain, Stop};
use crate::Frames;

impl Chain {
    /// Pushes callers while there is room for four, which so share one check.
    #[inline(always)]
    pub(in crate::walk) fn push_callers(
        &mut self,
        fp: &mut usize,
        record_below_fp: usize,
        frames: &mut Frames<'_>,
    ) -> Stop {
        while let Some(slots) = frames.free_slots(Some(4)).first_chunk::<4>() {
            for slot in slots {
                let words = self.read(fp.wrapping_sub(record_below_fp));
                let Some([caller_fp, return_address]) = words else { return Stop::NoRecord };
                if return_address == 0 {
                    return Stop::NoCaller;
                }
                slot.set(return_address);
                frames.advance(1);
                *fp = caller_fp;
            }
        }
        Stop::Early
    }
}
