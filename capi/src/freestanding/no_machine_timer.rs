//! Where there is no machine mode.

use core::ffi::{c_int, c_void};

use crate::error::Failure;

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_start_machine_timer(_: *const c_void) -> c_int {
    Failure::Invalid as c_int
}
