//! A static that is set while `init` runs.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

/// A value that `init` puts in place. Unlike a `Once`, reading never waits and a failed `init` can
/// take it back.
pub struct Slot<T> {
    is_set: AtomicBool,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: only `set` writes the value, and its caller vouches that nobody reads it then.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

impl<T> Slot<T> {
    pub const fn new() -> Self {
        Self { is_set: AtomicBool::new(false), value: UnsafeCell::new(MaybeUninit::uninit()) }
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: `set` wrote the value before it raised the flag.
        self.is_set.load(Acquire).then(|| unsafe { (*self.value.get()).assume_init_ref() })
    }

    /// # Safety
    /// No other `set` runs, the slot is empty, and nothing that `get` gave earlier is still in use.
    #[inline(always)]
    pub unsafe fn set(&self, value: T) -> &T {
        // SAFETY: the caller is the only writer, and there is no reader.
        let value = unsafe { (*self.value.get()).write(value) };
        self.is_set.store(true, Release);
        value
    }

    /// What `get` has given stays valid, until the next `set`.
    pub fn unset(&self) {
        self.is_set.store(false, Release);
    }
}
