//! What the allocation hook knows of the calling thread. Reaching it must not allocate.

#[cfg(target_os = "macos")]
use super::macos::thread_word as word;

/// Where the first use of a thread-local without a destructor does not call the allocator.
#[cfg(not(target_os = "macos"))]
mod word {
    std::thread_local! {
        static WORD: core::cell::Cell<usize> = const { core::cell::Cell::new(0) };
    }

    #[inline]
    pub fn get() -> usize {
        WORD.get()
    }

    #[inline]
    pub fn set(value: usize) {
        WORD.set(value);
    }
}

#[derive(Clone, Copy)]
pub struct ThreadState {
    /// For choosing allocations; 0 until the first.
    pub random: u32,
    /// The thread is doing the profiler's work.
    pub is_own_work: bool,
    /// It has set a label or a phase, so the thread-local with those exists.
    pub has_context: bool,
}

impl ThreadState {
    #[inline]
    pub fn get() -> Self {
        let word = word::get();
        Self { random: (word >> 32) as u32, is_own_work: word & 1 != 0, has_context: word & 2 != 0 }
    }

    #[inline]
    pub fn set(self) {
        let flags = usize::from(self.has_context) << 1 | usize::from(self.is_own_work);
        word::set((self.random as usize) << 32 | flags);
    }
}

/// Runs work of the profiler's own, whose allocations and threads are not the program's.
pub fn unsampled<T>(work: impl FnOnce() -> T) -> T {
    let before = ThreadState::get();
    ThreadState { is_own_work: true, ..before }.set();
    let result = work();
    ThreadState { is_own_work: before.is_own_work, ..ThreadState::get() }.set();
    result
}
