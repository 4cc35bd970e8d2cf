//! Atomic changes on a target without compare-and-swap: a load and a store, with interrupts off.
//!
//! That is atomic on one core, but for an NMI between the two. A lock is then still right, since the
//! NMI has given it back before the store. Any other change that the NMI made to that word is lost.

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

pub(crate) use crate::arch::without_interrupts;
use crate::word::{LockGuard, Word};

/// The methods that such a target's atomics lack.
pub(crate) trait Changes<T: Copy + PartialEq> {
    fn change(&self, change: impl FnOnce(T) -> T) -> T;

    fn fetch_add(&self, amount: T, order: Ordering) -> T;

    #[inline]
    fn swap(&self, value: T, _: Ordering) -> T {
        self.change(|_| value)
    }

    #[inline]
    fn compare_exchange(&self, seen: T, new: T, _: Ordering, _: Ordering) -> Result<T, T> {
        let old = self.change(|old| if old == seen { new } else { old });
        if old == seen { Ok(old) } else { Err(old) }
    }
}

macro_rules! changes {
    ($($atomic:ty: $value:ty),*) => {$(
        impl Changes<$value> for $atomic {
            #[inline]
            fn change(&self, change: impl FnOnce($value) -> $value) -> $value {
                without_interrupts(|| {
                    let old = self.load(Ordering::Relaxed);
                    let new = change(old);
                    if new != old {
                        self.store(new, Ordering::Relaxed);
                    }
                    old
                })
            }

            #[inline]
            fn fetch_add(&self, amount: $value, _: Ordering) -> $value {
                self.change(|old| old.wrapping_add(amount))
            }
        }
    )*};
}

changes!(AtomicUsize: usize, AtomicU32: u32);

/// What a dump needs of `spin`, which does not compile here.
pub(crate) struct SpinMutex<T>(Word, UnsafeCell<T>);

// SAFETY: only the holder of the lock reaches the value.
unsafe impl<T: Send> Sync for SpinMutex<T> {}

impl<T> SpinMutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(Word::new(0), UnsafeCell::new(value))
    }

    pub(crate) fn try_lock(&self) -> Option<Locked<'_, T>> {
        let _held = self.0.try_lock()?;
        // SAFETY: the lock is held for as long as the reference lives.
        Some(Locked { value: unsafe { &mut *self.1.get() }, _held })
    }
}

pub(crate) struct Locked<'a, T> {
    value: &'a mut T,
    _held: LockGuard<'a>,
}

impl<T> Deref for Locked<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value
    }
}

impl<T> DerefMut for Locked<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value
    }
}
