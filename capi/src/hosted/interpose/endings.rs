//! Completing the dump of a process that ends without its exit hooks.

use core::ffi::c_int;

use tickprof::hosted::__preload::before_exit;

use super::original::stand_in;
use crate::hosted::children::filter::around_leaving;

unsafe fn complete_and(exit: unsafe extern "C-unwind" fn(c_int) -> !, status: c_int) -> ! {
    before_exit();
    // SAFETY: this is the call that the program asked for.
    around_leaving(|| unsafe { exit(status) })
}

stand_in! {
    fn _exit(status: c_int) -> !, else libc::abort(), |exit| complete_and(exit, status);
    fn _Exit(status: c_int) -> !, else libc::abort(), |exit| complete_and(exit, status);
    fn quick_exit(status: c_int) -> !, else libc::abort(), |exit| complete_and(exit, status);
}
