//! A value that any thread or signal handler can reach through a static, until it is withdrawn.
//!
//! ```text
//! vacant ── claim ─▶ claimed ── publish ─▶ published ── withdraw ─▶ vacant
//! ```

use core::marker::PhantomData;
use core::ptr;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use core::time::Duration;
use std::sync::Arc;

use crate::hosted::internals::fold;
use crate::hosted::platform::Platform;

const CLAIMED: usize = 1;

/// A part of the count of users, in a cache line of its own.
#[repr(align(64))]
struct Users(AtomicUsize);

struct UseGuard<'a>(&'a AtomicUsize);

impl Drop for UseGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

pub struct Published<T> {
    /// Null, `CLAIMED`, or from an `Arc`.
    value: AtomicPtr<T>,
    /// How many calls may be using what `value` points to, or pointed to.
    users: [Users; 64],
    owned: PhantomData<Arc<T>>,
}

impl<T> Published<T> {
    pub const fn new() -> Self {
        let users = [const { Users(AtomicUsize::new(0)) }; 64];
        Self { value: AtomicPtr::new(ptr::null_mut()), users, owned: PhantomData }
    }

    /// Runs `work` on the value, if there is one. Safe in a signal handler.
    #[inline]
    pub fn with<R>(&self, work: impl FnOnce(&T) -> R) -> Option<R> {
        // SAFETY: the value lives for as long as its pointer is lent.
        self.lend(|value| work(unsafe { &*value }))
    }

    /// The value, for a caller that goes on to withdraw it.
    pub fn get(&self) -> Option<Arc<T>> {
        // SAFETY: the pointer came from an `Arc`, which lives for as long as it is lent.
        self.lend(|value| unsafe {
            Arc::increment_strong_count(value);
            Arc::from_raw(value)
        })
    }

    #[inline]
    fn lend<R>(&self, work: impl FnOnce(*const T) -> R) -> Option<R> {
        if self.value.load(Relaxed).is_null() {
            return None;
        }
        // A part that other threads are unlikely to use, chosen by where the caller's stack is.
        let on_the_stack = 0_u8;
        let part = fold(0, ptr::from_ref(&on_the_stack).addr() >> 12) >> 26;
        let users = &self.users[part as usize % self.users.len()].0;
        users.fetch_add(1, SeqCst);
        let _using = UseGuard(users);
        let value = self.value.load(SeqCst);
        // The `Arc` is dropped only after `withdraw` has seen no users, and this one was counted
        // before it read the pointer.
        (value.addr() > CLAIMED).then(|| work(value))
    }

    /// Publishes what `make` gives, and returns it. `None` if there is a value already.
    pub fn publish<E>(
        &self,
        make: impl FnOnce() -> Result<Arc<T>, E>,
    ) -> Option<Result<Arc<T>, E>> {
        let claimed = ptr::without_provenance_mut(CLAIMED);
        self.value.compare_exchange(ptr::null_mut(), claimed, SeqCst, SeqCst).ok()?;
        let made = make();
        let value = made.as_ref().map_or(ptr::null(), |value| Arc::into_raw(value.clone()));
        self.value.store(value.cast_mut(), SeqCst);
        Some(made)
    }

    /// Takes `value` away, if it is the one. It is leaked if somebody goes on using it.
    pub fn withdraw(&self, value: &Arc<T>, platform: &'static dyn Platform) {
        let (value, claimed) =
            (Arc::as_ptr(value).cast_mut(), ptr::without_provenance_mut(CLAIMED));
        let Ok(owned) = self.value.compare_exchange(value, claimed, SeqCst, SeqCst) else { return };
        let is_unused = |_| {
            self.users.iter().all(|users| users.0.load(SeqCst) == 0) || {
                platform.nap(Duration::from_micros(200));
                false
            }
        };
        if (0..1000).any(is_unused) {
            // SAFETY: it came from an `Arc`, and nobody can reach it through here any more.
            drop(unsafe { Arc::from_raw(owned) });
        }
        self.value.store(ptr::null_mut(), SeqCst);
    }

    /// Leaks the value, with whatever locks are held in it.
    ///
    /// # Safety
    /// This is a forked child that has one thread.
    pub unsafe fn forget(&self) {
        self.value.store(ptr::null_mut(), SeqCst);
        self.users.iter().for_each(|users| users.0.store(0, SeqCst));
    }
}
