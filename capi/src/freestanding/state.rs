//! The one profiler, and how its kernel reaches physical memory.

use core::ffi::c_int;
use core::ops::Range;

use tickprof::{PageTables, Profiler};

use super::slot::Slot;
use crate::error::{Failure, status};

pub static PROFILER: Slot<&'static Profiler> = Slot::new();
pub static RAM: Slot<Ram> = Slot::new();
pub static CODE: Slot<[usize; 2]> = Slot::new();

/// Given if stacks are to be walked without frame pointers.
#[inline(always)]
pub fn code() -> Option<Range<usize>> {
    CODE.get().map(|&[start, end]| start..end)
}

/// Given if stacks are to be read through the page tables.
#[inline(always)]
pub fn ram() -> Option<Ram> {
    RAM.get().copied()
}

#[inline(always)]
pub fn profiler() -> Option<&'static Profiler> {
    PROFILER.get().copied()
}

/// Runs the body of a function that needs the profiler, and returns 0 or an error.
pub fn with_profiler(body: impl FnOnce(&'static Profiler) -> Result<(), Failure>) -> c_int {
    status(|| body(profiler().ok_or(Failure::NotInitialized)?))
}

/// Exports functions that make one call on the profiler, and return 0 or an error.
macro_rules! export {
    (|$profiler:ident| $($name:ident($($argument:ident: $type:ty),*) = $call:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> core::ffi::c_int {
            super::state::with_profiler(|$profiler| Ok($call?))
        }
    )*};
}
pub(super) use export;

/// How the kernel reaches physical memory. Only C can make one, and it vouches for the range.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Ram {
    start: usize,
    end: usize,
    pub offset: usize,
}

impl Ram {
    pub fn page_tables(self) -> PageTables {
        // SAFETY: the header asks this of a kernel that gives a range, and `init` accepts none from
        // an ordinary program.
        unsafe { PageTables::new(self.start..self.end, self.offset) }
    }

    /// Where the kernel reads it.
    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start.wrapping_add(self.offset)..self.end.wrapping_add(self.offset)
    }

    pub fn is_given(self) -> bool {
        self.end != 0
    }

    pub fn is_valid(self) -> bool {
        let is_absent = self.start | self.end | self.offset == 0;
        is_absent || (cfg!(target_os = "none") && self.start < self.end)
    }
}
