//! Stepping aside for the calls that only a process with one thread may make.

use core::ffi::{c_int, c_long};

use super::original::stand_in;
use crate::hosted::preload::without_threads;

/// Repeats `call` without the profiler's threads, if they may be why it has failed.
pub fn alone_if_need_be<T: Into<c_long> + Copy>(call: impl Fn() -> T) -> T {
    let errno = || {
        // SAFETY: the location is the calling thread's own.
        unsafe { libc::__errno_location() }
    };
    let result = call();
    // SAFETY: as above.
    unsafe {
        if result.into() != -1 || ![libc::EINVAL, libc::EUSERS].contains(&*errno()) {
            return result;
        }
        let first = (result, *errno());
        let (result, error) = without_threads(|| (call(), *errno())).unwrap_or(first);
        *errno() = error;
        result
    }
}

stand_in! {
    fn unshare(flags: c_int) -> c_int, else -1, |unshare| alone_if_need_be(|| unshare(flags));
    fn setns(file: c_int, kind: c_int) -> c_int, else -1, |setns| alone_if_need_be(|| setns(file, kind));
}
