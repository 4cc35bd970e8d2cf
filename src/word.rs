//! The atomic word that all of a profiler's memory is made of.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

#[cfg(not(all(loom, test)))]
pub(crate) use core::sync::atomic::{AtomicU32, AtomicUsize, fence};
#[cfg(all(loom, test))]
pub(crate) use loom::sync::atomic::{AtomicU32, AtomicUsize, fence};

#[cfg(not(target_has_atomic = "ptr"))]
use crate::one_core::{Changes, without_interrupts};

/// Runs `model` in every order that has at most this many `preemptions`.
#[cfg(all(loom, test))]
pub(crate) fn explore(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    builder.check(model);
}

/// Declares a function `const`, except under loom, whose atomics cannot be built that way.
macro_rules! const_fn {
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => {
        #[cfg(not(all(loom, test)))]
        $(#[$attribute])* $visibility const fn $($rest)*
        #[cfg(all(loom, test))]
        $(#[$attribute])* $visibility fn $($rest)*
    };
}
pub(crate) use const_fn;

/// An array of values that are not `Copy`, inside a [`const_fn`].
macro_rules! repeated {
    ($value:expr; $length:expr) => {{
        #[cfg(not(all(loom, test)))]
        let array = [const { $value }; $length];
        #[cfg(all(loom, test))]
        let array = core::array::from_fn::<_, { $length }, _>(|_| $value);
        array
    }};
}
pub(crate) use repeated;

/// One machine word, shared between interrupt handlers, threads and CPUs.
#[repr(transparent)]
#[derive(Debug, Default)]
pub(crate) struct Word(AtomicUsize);

impl Word {
    const_fn! {
        pub(crate) fn new(value: usize) -> Self {
            Self(AtomicUsize::new(value))
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    #[inline]
    pub(crate) fn set(&self, value: usize) {
        self.0.store(value, Relaxed);
    }

    /// Sets a word that is still zero. With a constant zero, no code is left of it.
    #[inline]
    pub(crate) fn set_if_nonzero(&self, value: usize) {
        if value != 0 {
            self.set(value);
        }
    }

    /// Reads the word, and sees all that was written before it was [`publish`](Self::publish)ed.
    #[inline]
    pub(crate) fn acquire(&self) -> usize {
        self.0.load(Acquire)
    }

    #[inline]
    pub(crate) fn publish(&self, value: usize) {
        self.0.store(value, Release);
    }

    /// Adds, wrapping, to a word that only the caller writes.
    #[inline]
    pub(crate) fn add_unshared(&self, amount: usize) {
        self.set(self.get().wrapping_add(amount));
    }

    /// Adds, wrapping, to a word that anyone may write. Returns the value before. It orders nothing.
    #[inline]
    pub(crate) fn add(&self, amount: usize) -> usize {
        self.0.fetch_add(amount, Relaxed)
    }

    /// It orders nothing.
    #[inline]
    pub(crate) fn swap(&self, value: usize) -> usize {
        self.0.swap(value, Relaxed)
    }

    /// Applies `change` atomically. Returns the value before, or `None` if `change` declined.
    #[inline]
    pub(crate) fn update(&self, mut change: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
        let mut seen = self.acquire();
        loop {
            match self.0.compare_exchange(seen, change(seen)?, AcqRel, Acquire) {
                Ok(before) => return Some(before),
                Err(current) => seen = current,
            }
        }
    }

    /// Like [`update`](Self::update), where two callers must never get the same value. Without
    /// compare-and-swap, it declines for an NMI that has interrupted another claim.
    #[inline]
    pub(crate) fn claim(&self, change: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
        #[cfg(target_has_atomic = "ptr")]
        return self.update(change);
        #[cfg(not(target_has_atomic = "ptr"))]
        without_interrupts(|| {
            static CLAIMING: Word = Word::new(0);
            let _claiming = CLAIMING.try_lock()?;
            self.update(change)
        })
    }

    /// Uses the word as a lock that nobody waits for.
    #[inline]
    pub(crate) fn try_lock(&self) -> Option<LockGuard<'_>> {
        if self.0.swap(1, Acquire) == 0 { Some(LockGuard(self)) } else { None }
    }
}

/// Keeps a [`Word`] locked.
pub(crate) struct LockGuard<'a>(&'a Word);

impl Drop for LockGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.publish(0);
    }
}

/// Retries `attempt` for about a millisecond. Control calls use this in place of waiting, since
/// they may have interrupted the very code that they would wait for.
pub(crate) fn retry_briefly<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    const ATTEMPTS: usize = if cfg!(all(loom, test)) { 2 } else { 1 << 15 };
    (0..ATTEMPTS).find_map(|_| {
        attempt().or_else(|| {
            core::hint::spin_loop();
            None
        })
    })
}

/// A 64-bit value on any word size. Where words have 32 bits, a reader may see it torn.
#[repr(C)]
pub(crate) struct SplitU64([Word; 2]);

impl SplitU64 {
    pub(crate) fn get(&self) -> u64 {
        self.0[0].get() as u64 | (self.0[1].get() as u64) << 32
    }

    #[inline]
    pub(crate) fn set(&self, value: u64) {
        self.0[0].set(value as usize);
        self.0[1].set(upper_word(value));
    }

    /// As [`Word::set_if_nonzero`].
    #[inline]
    pub(crate) fn set_if_nonzero(&self, value: u64) {
        if value != 0 {
            self.set(value);
        }
    }

    pub(crate) fn add(&self, amount: u64) {
        let (_, carry) = self.0[0].add(amount as usize).overflowing_add(amount as usize);
        self.0[1].add(upper_word(amount).wrapping_add(carry.into()));
    }
}

/// What a word has no room for.
fn upper_word(value: u64) -> usize {
    value.checked_shr(usize::BITS).unwrap_or(0) as usize
}

/// A structure that can be laid over any run of words.
///
/// # Safety
/// It is `repr(C)` and consists of nothing but [`Word`]s.
pub(crate) unsafe trait Overlay: Sized {
    const WORDS: usize = size_of::<Self>() / size_of::<Word>();

    /// The structure at the start of `words`, if it fits.
    #[inline]
    fn over(words: &[Word]) -> Option<&Self> {
        let words = words.get(..Self::WORDS)?;
        // SAFETY: by the trait's contract `Self` has the layout of exactly these words.
        Some(unsafe { &*words.as_ptr().cast::<Self>() })
    }
}

/// Whether wrapping counter `a` has not yet reached `b`.
#[inline]
pub(crate) fn precedes(a: usize, b: usize) -> bool {
    (a.wrapping_sub(b) as isize) < 0
}
