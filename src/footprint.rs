//! Ways of keeping code out of a kernel's image, and off its sample path.

use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

/// Whether this is a chip whose RAM is counted in KiB: a Cortex-M, or one without atomics. Its
/// profiler has no pages, and smaller tables and buffers.
pub(crate) const IS_MICROCONTROLLER: bool =
    matches!(crate::arch::NATIVE, crate::format::Architecture::CortexM)
        || cfg!(not(target_has_atomic = "ptr"));

/// Code that is only reached through a pointer, which the call that turns its feature on sets. The
/// linker drops it from an image that has no such call.
pub(crate) struct LinkedOnDemand<T: 'static>(AtomicPtr<T>);

impl<T: Sync> LinkedOnDemand<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    #[inline]
    pub(crate) fn link(&self, code: &'static T) {
        self.0.store(ptr::from_ref(code).cast_mut(), Release);
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null, or the `&'static T` that `link` was given.
        unsafe { self.0.load(Acquire).as_ref() }
    }
}

/// `value`, of which the compiler then knows nothing. Unlike `black_box`, it stays in a register.
#[inline]
#[allow(unused_mut, reason = "not every architecture has inline assembly")]
pub(crate) fn opaque(mut value: usize) -> usize {
    #[cfg(all(
        not(miri),
        any(
            target_arch = "x86_64",
            target_arch = "x86",
            target_arch = "aarch64",
            target_arch = "riscv64",
            target_arch = "riscv32",
            target_arch = "arm",
            target_arch = "loongarch64"
        )
    ))]
    // SAFETY: there is no instruction.
    unsafe {
        core::arch::asm!("/* {} */", inout(reg) value, options(nomem, nostack, preserves_flags));
    }
    value
}

/// `0..end`, as a loop that the compiler cannot unroll.
#[inline]
pub(crate) fn not_unrolled(end: usize) -> impl Iterator<Item = usize> {
    NotUnrolled { next: 0, end }
}

/// Not `iter::from_fn`, which `opt-level=z` does not inline: callers would keep their bounds checks.
struct NotUnrolled {
    next: usize,
    end: usize,
}

impl Iterator for NotUnrolled {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let index = opaque(self.next);
        self.next = index.wrapping_add(1);
        if index < self.end { Some(index) } else { None }
    }
}
