//! tickprof for C. `include/tickprof.h` declares and documents everything that is exported, and
//! states what each pointer must point at.

#![cfg_attr(target_os = "none", no_std)]

mod error;
mod freestanding;
#[cfg(not(target_os = "none"))]
mod hosted;
mod pointers;

/// The tests check that the optimizer has removed every path that leads here.
#[cfg(target_os = "none")]
#[panic_handler]
#[inline(never)]
fn panicked(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}
