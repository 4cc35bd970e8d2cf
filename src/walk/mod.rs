//! Turning an interrupted stack into return addresses.

mod calls;
mod chain;
mod code_check;
mod frame_pointers;
mod frames;
mod reader;
mod scan;
mod stack_words;
mod user;

pub use frame_pointers::FramePointers;
pub use frames::Frames;
pub(crate) use frames::plausible_link;
pub use reader::{StackRange, StackReader};
pub use scan::StackScan;
pub use stack_words::StackWords;
pub use user::WithUserStack;
#[cfg(all(target_arch = "arm", target_os = "none", not(target_has_atomic = "64")))]
pub(crate) use {calls::CodeRange, stack_words::Keeper};

/// What most ports use: frame pointers in a range, and on a Cortex-M the words of both stacks.
#[cfg(not(all(target_arch = "arm", target_os = "none", not(target_has_atomic = "64"))))]
pub(crate) type UsualWalk = frame_pointers::Start<StackRange>;
#[cfg(all(target_arch = "arm", target_os = "none", not(target_has_atomic = "64")))]
pub(crate) type UsualWalk = crate::BothStacks;

/// Finds the callers of the interrupted code.
///
/// A walker runs on the sample path: it must not allocate, wait, panic or fault. A closure is a
/// walker, and so is a slice of return addresses, innermost first.
///
/// ```
/// # use tickprof::{Config, Frames, Sample, StaticProfiler};
/// # static PROFILER: StaticProfiler<64> = StaticProfiler::new();
/// # PROFILER.init(Config::new())?;
/// # let (pc, shadow_stack) = (0x1000, [0x3000, 0x2000]);
/// PROFILER.record_stack(Sample::new(pc), |frames: &mut Frames| {
///     for &address in shadow_stack.iter().rev() {
///         if !frames.push(address) {
///             break;
///         }
///     }
/// });
/// # Ok::<(), tickprof::Error>(())
/// ```
pub trait Walker {
    /// Pushes return addresses, innermost first, until the stack ends or `push` returns false.
    fn walk(&mut self, frames: &mut Frames<'_>);

    /// The most addresses that `walk` will push. Knowing it saves memory.
    #[inline]
    fn max_frames(&self) -> usize {
        usize::MAX
    }

    /// This walker, if it is of the kind that has the shortest path.
    #[doc(hidden)]
    #[inline]
    fn as_usual_walk(&self) -> Option<UsualWalk> {
        None
    }
}

impl<F: FnMut(&mut Frames<'_>)> Walker for F {
    #[inline]
    fn walk(&mut self, frames: &mut Frames<'_>) {
        self(frames);
    }
}

impl Walker for &[usize] {
    #[inline]
    fn walk(&mut self, frames: &mut Frames<'_>) {
        let _all_fitted = self.iter().all(|&address| frames.push(address));
    }

    #[inline]
    fn max_frames(&self) -> usize {
        self.len()
    }
}
