//! A word for each thread. The first use of a thread-local calls `malloc` here, which the hook for
//! allocations must not; a key's value lies in the thread's own descriptor.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;

/// The key plus one.
static KEY: AtomicUsize = AtomicUsize::new(0);

fn key() -> Option<libc::pthread_key_t> {
    let mut key = 0;
    // SAFETY: `key` is valid to write, and one that lost the race has been given to nobody.
    unsafe {
        if KEY.load(SeqCst) == 0
            && libc::pthread_key_create(&mut key, None) == 0
            && KEY.compare_exchange(0, key as usize + 1, SeqCst, SeqCst).is_err()
        {
            libc::pthread_key_delete(key);
        }
    }
    KEY.load(SeqCst).checked_sub(1).map(|key| key as libc::pthread_key_t)
}

pub fn get() -> usize {
    // SAFETY: it is a key.
    key().map_or(0, |key| unsafe { libc::pthread_getspecific(key) }.addr())
}

pub fn set(value: usize) {
    // SAFETY: it is a key, and its value is never read through.
    key()
        .map(|key| unsafe { libc::pthread_setspecific(key, core::ptr::without_provenance(value)) });
}
